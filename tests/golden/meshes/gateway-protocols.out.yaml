# Made by 'make golden' from the input beside it. A part that repeats is written once.
edge.shop:
  listeners: {}
  clusters:
    BlackHoleCluster:
      type: STATIC
    outbound|80||api.shop.svc.cluster.local:
      alt_stat_name: outbound|80||api.shop.svc.cluster.local;
      circuit_breakers: &4a0e69
        thresholds:
        - max_connections: 4294967295
          max_pending_requests: 4294967295
          max_requests: 4294967295
          max_retries: 4294967295
      common_lb_config:
        healthy_panic_threshold: {}
      connect_timeout: 10s
      eds_cluster_config:
        eds_config:
          ads: {}
          initial_fetch_timeout: 0s
      lb_policy: LEAST_REQUEST
      metadata:
        filter_metadata:
          meshpass:
            alpn: istio-http/1.1,istio
      transport_socket_matches:
      - match:
          tlsMode: istio
        name: tlsMode-istio
        transport_socket:
          name: tls
          typed_config:
            '@type': envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
            common_tls_context: &cc9ac1
              alpn_protocols:
              - istio
              combined_validation_context:
                default_validation_context:
                  match_typed_subject_alt_names:
                  - matcher:
                      prefix: spiffe://cluster.local/
                    san_type: URI
                validation_context_sds_secret_config:
                  name: ROOTCA
                  sds_config: &a2d257
                    api_config_source:
                      api_type: GRPC
                      grpc_services:
                      - envoy_grpc:
                          cluster_name: sds-grpc
                    initial_fetch_timeout: 0s
              tls_certificate_sds_secret_configs:
              - name: default
                sds_config: *a2d257
              tls_params:
                tls_maximum_protocol_version: TLSv1_3
            sni: outbound_.80_._.api.shop.svc.cluster.local
      type: EDS
    outbound|81||api.shop.svc.cluster.local:
      alt_stat_name: outbound|81||api.shop.svc.cluster.local;
      circuit_breakers: *4a0e69
      common_lb_config:
        healthy_panic_threshold: {}
      connect_timeout: 10s
      eds_cluster_config:
        eds_config:
          ads: {}
          initial_fetch_timeout: 0s
      lb_policy: LEAST_REQUEST
      metadata:
        filter_metadata:
          meshpass:
            alpn: istio-http/1.1,istio
      transport_socket_matches:
      - match:
          tlsMode: istio
        name: tlsMode-istio
        transport_socket:
          name: tls
          typed_config:
            '@type': envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
            common_tls_context: *cc9ac1
            sni: outbound_.81_._.api.shop.svc.cluster.local
      type: EDS
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          '@type': envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          use_downstream_protocol_config:
            http2_protocol_options: {}
            http_protocol_options: {}
    outbound|82||api.shop.svc.cluster.local:
      alt_stat_name: outbound|82||api.shop.svc.cluster.local;
      circuit_breakers: *4a0e69
      common_lb_config:
        healthy_panic_threshold: {}
      connect_timeout: 10s
      eds_cluster_config:
        eds_config:
          ads: {}
          initial_fetch_timeout: 0s
      lb_policy: LEAST_REQUEST
      metadata:
        filter_metadata:
          meshpass:
            alpn: istio-http/1.1,istio
      transport_socket_matches:
      - match:
          tlsMode: istio
        name: tlsMode-istio
        transport_socket:
          name: tls
          typed_config:
            '@type': envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
            common_tls_context: *cc9ac1
            sni: outbound_.82_._.api.shop.svc.cluster.local
      type: EDS
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          '@type': envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options: {}
  endpoints:
    outbound|80||api.shop.svc.cluster.local: {}
    outbound|81||api.shop.svc.cluster.local: {}
    outbound|82||api.shop.svc.cluster.local: {}
