# Made by 'make golden' from the input beside it. A part that repeats is written once.
web.shop:
  listeners:
    127.0.0.1_80:
      address:
        socket_address:
          address: 127.0.0.1
          port_value: 80
      enable_reuse_port: false
      filter_chains:
      - filters:
        - name: envoy.filters.network.http_connection_manager
          typed_config:
            '@type': envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
            http_filters:
            - name: envoy.filters.http.grpc_web
              disabled: true
              typed_config:
                '@type': envoy.extensions.filters.http.grpc_web.v3.GrpcWeb
            - name: envoy.filters.http.set_filter_state
              typed_config:
                '@type': envoy.extensions.filters.http.set_filter_state.v3.Config
                on_request_headers:
                - format_string:
                    omit_empty_values: true
                    text_format_source:
                      inline_string: '%CLUSTER_METADATA(meshpass:alpn)%'
                  object_key: envoy.network.application_protocols
                  skip_if_empty: true
            - name: envoy.filters.http.fault
              typed_config:
                '@type': envoy.extensions.filters.http.fault.v3.HTTPFault
            - name: envoy.filters.http.cors
              typed_config:
                '@type': envoy.extensions.filters.http.cors.v3.Cors
            - name: envoy.filters.http.router
              typed_config:
                '@type': envoy.extensions.filters.http.router.v3.Router
            normalize_path: true
            path_with_escaped_slashes_action: KEEP_UNCHANGED
            proxy_100_continue: true
            rds:
              config_source:
                ads: {}
                initial_fetch_timeout: 0s
                resource_api_version: V3
              route_config_name: '80'
            stat_prefix: outbound_127.0.0.1_80
            stream_idle_timeout: 0s
            upgrade_configs:
            - upgrade_type: websocket
      traffic_direction: OUTBOUND
  routes:
    '80':
      ignore_port_in_host_matching: true
      max_direct_response_body_size_bytes: 1048576
      virtual_hosts:
      - name: api.shop.svc.cluster.local:80
        domains:
        - api.shop.svc.cluster.local
        - api.shop.svc.cluster.local.
        - api
        - api.shop
        - api.shop.svc
        - 10.96.0.1
        include_request_attempt_count: true
        routes:
        - match:
            case_sensitive: false
            headers:
            - name: x-user
              string_match:
                exact: ann
            - name: x-old
              invert_match: true
              present_match: true
            prefix: /v2
          name: canary
          route: &73f528
            cluster: outbound|80|v2|api.shop.svc.cluster.local
            retry_policy: &c22a0f
              host_selection_retry_max_attempts: '5'
              num_retries: 2
              retry_host_predicate:
              - name: previous
                typed_config:
                  '@type': envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
              retry_on: connect-failure,refused-stream,unavailable,cancelled,retriable-status-codes
            timeout: 0s
        - match:
            headers:
            - name: :method
              string_match:
                exact: POST
            query_parameters:
            - name: beta
              string_match:
                exact: '1'
            safe_regex:
              regex: /items/[0-9]+
          name: canary
          route: *73f528
        - match:
            prefix: /
          route:
            retry_policy: *c22a0f
            timeout: 0s
            weighted_clusters:
              clusters:
              - name: outbound|80|v1|api.shop.svc.cluster.local
                weight: 90
              - name: outbound|80|v2|api.shop.svc.cluster.local
                weight: 10
      - name: block_all
        domains:
        - '*'
        include_request_attempt_count: true
        routes:
        - match:
            prefix: /
          name: block_all
          direct_response:
            body:
              inline_string: 'The Host header names no service on this port.

                '
            status: 502
  clusters:
    outbound|80|v1|api.shop.svc.cluster.local:
      alt_stat_name: outbound|80|v1|api.shop.svc.cluster.local;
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
      transport_socket_matches:
      - match:
          tlsMode: istio
        name: tlsMode-istio
        transport_socket:
          name: tls
          typed_config:
            '@type': envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
            common_tls_context: &3b3b34
              alpn_protocols:
              - istio-http/1.1
              - istio
              combined_validation_context:
                default_validation_context:
                  match_typed_subject_alt_names:
                  - matcher:
                      exact: spiffe://cluster.local/ns/shop/sa/api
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
            sni: outbound_.80_.v1_.api.shop.svc.cluster.local
      type: EDS
    outbound|80|v2|api.shop.svc.cluster.local:
      alt_stat_name: outbound|80|v2|api.shop.svc.cluster.local;
      circuit_breakers: *4a0e69
      common_lb_config:
        healthy_panic_threshold: {}
      connect_timeout: 10s
      eds_cluster_config:
        eds_config:
          ads: {}
          initial_fetch_timeout: 0s
      lb_policy: LEAST_REQUEST
      transport_socket_matches:
      - match:
          tlsMode: istio
        name: tlsMode-istio
        transport_socket:
          name: tls
          typed_config:
            '@type': envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
            common_tls_context: *3b3b34
            sni: outbound_.80_.v2_.api.shop.svc.cluster.local
      type: EDS
    outbound|80||api.shop.svc.cluster.local:
      alt_stat_name: outbound|80||api.shop.svc.cluster.local;
      circuit_breakers: *4a0e69
      common_lb_config:
        healthy_panic_threshold: {}
      connect_timeout: 10s
      eds_cluster_config:
        eds_config:
          ads: {}
          initial_fetch_timeout: 0s
      lb_policy: LEAST_REQUEST
      transport_socket_matches:
      - match:
          tlsMode: istio
        name: tlsMode-istio
        transport_socket:
          name: tls
          typed_config:
            '@type': envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
            common_tls_context: *3b3b34
            sni: outbound_.80_._.api.shop.svc.cluster.local
      type: EDS
  endpoints:
    outbound|80|v1|api.shop.svc.cluster.local:
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              socket_address:
                address: 10.0.0.1
                port_value: 8080
        load_balancing_weight: 1
        locality:
          sub_zone: /mtls
        metadata:
          filter_metadata:
            envoy.transport_socket_match:
              tlsMode: istio
    outbound|80|v2|api.shop.svc.cluster.local:
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              socket_address:
                address: 10.0.0.2
                port_value: 8080
        load_balancing_weight: 1
        locality:
          sub_zone: /mtls
        metadata:
          filter_metadata:
            envoy.transport_socket_match:
              tlsMode: istio
    outbound|80||api.shop.svc.cluster.local:
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              socket_address:
                address: 10.0.0.1
                port_value: 8080
        - endpoint:
            address:
              socket_address:
                address: 10.0.0.2
                port_value: 8080
        load_balancing_weight: 2
        locality:
          sub_zone: /mtls
        metadata:
          filter_metadata:
            envoy.transport_socket_match:
              tlsMode: istio
