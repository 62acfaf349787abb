# Made by 'make golden' from the input beside it. A part that repeats is written once.
edge.shop:
  listeners:
    0.0.0.0_5432:
      address:
        socket_address:
          address: 0.0.0.0
          port_value: 5432
      enable_reuse_port: false
      filter_chains:
      - filter_chain_match: {}
        filters: &ba87d7
        - name: tcp-custom-match
          config_discovery: &df4785
            config_source:
              ads: {}
              initial_fetch_timeout: 0s
              resource_api_version: V3
            type_urls:
            - envoy.extensions.filters.network.rbac.v3.RBAC
        - name: tcp-custom
          config_discovery:
            config_source:
              ads: {}
              initial_fetch_timeout: 0s
              resource_api_version: V3
            type_urls:
            - envoy.extensions.filters.network.rbac.v3.RBAC
            - envoy.extensions.filters.network.ext_authz.v3.ExtAuthz
            - envoy.extensions.filters.network.set_filter_state.v3.Config
        - name: tcp-audit
          config_discovery: *df4785
        - name: tcp-deny
          config_discovery: *df4785
        - name: tcp-allow
          config_discovery: *df4785
        - name: tcp-next-deny
          config_discovery: *df4785
        - name: tcp-next-allow
          config_discovery: *df4785
        - name: envoy.filters.network.tcp_proxy
          typed_config:
            '@type': envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
            cluster: outbound|5432||db.shop.svc.cluster.local
            stat_prefix: outbound|5432||db.shop.svc.cluster.local
      listener_filters:
      - &b75559
        name: envoy.filters.listener.proxy_protocol
        typed_config:
          '@type': envoy.extensions.filters.listener.proxy_protocol.v3.ProxyProtocol
      listener_filters_timeout: 15s
      traffic_direction: OUTBOUND
    0.0.0.0_8443:
      address:
        socket_address:
          address: 0.0.0.0
          port_value: 8443
      enable_reuse_port: false
      filter_chains:
      - filter_chain_match:
          server_names:
          - db.example
        filters: *ba87d7
      listener_filters:
      - *b75559
      - name: envoy.filters.listener.tls_inspector
        typed_config:
          '@type': envoy.extensions.filters.listener.tls_inspector.v3.TlsInspector
      listener_filters_timeout: 15s
      traffic_direction: OUTBOUND
  filters:
    tcp-allow:
      typed_config:
        '@type': envoy.extensions.filters.network.rbac.v3.RBAC
        stat_prefix: tcp.
    tcp-audit:
      typed_config:
        '@type': envoy.extensions.filters.network.rbac.v3.RBAC
        stat_prefix: tcp.
    tcp-custom:
      typed_config:
        '@type': envoy.extensions.filters.network.rbac.v3.RBAC
        stat_prefix: tcp.
    tcp-custom-match:
      typed_config:
        '@type': envoy.extensions.filters.network.rbac.v3.RBAC
        stat_prefix: tcp.
    tcp-deny:
      typed_config:
        '@type': envoy.extensions.filters.network.rbac.v3.RBAC
        stat_prefix: tcp.
    tcp-next-allow:
      typed_config:
        '@type': envoy.extensions.filters.network.rbac.v3.RBAC
        stat_prefix: tcp.
    tcp-next-deny:
      typed_config:
        '@type': envoy.extensions.filters.network.rbac.v3.RBAC
        stat_prefix: tcp.
  clusters:
    BlackHoleCluster:
      type: STATIC
    outbound|5432||db.shop.svc.cluster.local:
      alt_stat_name: outbound|5432||db.shop.svc.cluster.local;
      circuit_breakers:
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
            common_tls_context:
              alpn_protocols:
              - istio
              combined_validation_context:
                default_validation_context:
                  match_typed_subject_alt_names:
                  - matcher:
                      exact: spiffe://cluster.local/ns/shop/sa/db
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
            sni: outbound_.5432_._.db.shop.svc.cluster.local
      type: EDS
  endpoints:
    outbound|5432||db.shop.svc.cluster.local:
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              socket_address:
                address: 10.0.0.3
                port_value: 5432
        load_balancing_weight: 1
        locality:
          sub_zone: /mtls
        metadata:
          filter_metadata:
            envoy.transport_socket_match:
              tlsMode: istio
