# Made by 'make golden' from the input beside it. A part that repeats is written once.
api.shop:
  listeners:
    10.0.0.1_8080:
      address:
        socket_address:
          address: 10.0.0.1
          port_value: 8080
      enable_reuse_port: false
      filter_chains:
      - filter_chain_match:
          application_protocols:
          - istio-http/1.0
          - istio-http/1.1
          - istio-h2
          - istio
          transport_protocol: tls
        filters:
        - name: envoy.filters.network.http_connection_manager
          typed_config:
            '@type': envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
            forward_client_cert_details: APPEND_FORWARD
            http_filters: &c8309d
            - name: http-reserved-headers
              config_discovery:
                config_source:
                  ads: {}
                  initial_fetch_timeout: 0s
                  resource_api_version: V3
                default_config:
                  '@type': envoy.extensions.filters.http.rbac.v3.RBAC
                type_urls:
                - envoy.extensions.filters.http.rbac.v3.RBAC
                - envoy.extensions.filters.http.lua.v3.Lua
            - name: http-custom-match
              config_discovery: &388fa4
                config_source:
                  ads: {}
                  initial_fetch_timeout: 0s
                  resource_api_version: V3
                type_urls:
                - envoy.extensions.filters.http.rbac.v3.RBAC
            - name: http-custom
              config_discovery:
                config_source:
                  ads: {}
                  initial_fetch_timeout: 0s
                  resource_api_version: V3
                type_urls:
                - envoy.extensions.filters.http.rbac.v3.RBAC
                - envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
            - name: http-jwt
              config_discovery:
                config_source:
                  ads: {}
                  initial_fetch_timeout: 0s
                  resource_api_version: V3
                type_urls:
                - envoy.extensions.filters.http.rbac.v3.RBAC
                - envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication
            - name: http-audit
              config_discovery: *388fa4
            - name: http-deny
              config_discovery: *388fa4
            - name: http-allow
              config_discovery: *388fa4
            - name: http-next-deny
              config_discovery: *388fa4
            - name: http-next-allow
              config_discovery: *388fa4
            - name: envoy.filters.http.router
              typed_config:
                '@type': envoy.extensions.filters.http.router.v3.Router
            normalize_path: true
            path_with_escaped_slashes_action: KEEP_UNCHANGED
            proxy_100_continue: true
            route_config: &dd7319
              name: inbound|8080||
              validate_clusters: false
              virtual_hosts:
              - name: inbound|8080||
                domains:
                - '*'
                routes:
                - match:
                    prefix: /
                  name: default
                  route:
                    cluster: inbound|8080||
                    retry_policy:
                      num_retries: 2
                      retry_on: reset-before-request
                    timeout: 0s
            server_name: istio-envoy
            set_current_client_cert_details:
              dns: true
              subject: true
              uri: true
            stat_prefix: inbound_10.0.0.1_8080
            stream_idle_timeout: 0s
            upgrade_configs:
            - upgrade_type: websocket
        transport_socket: &940f64
          name: envoy.transport_sockets.tls
          typed_config:
            '@type': envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
            common_tls_context:
              alpn_protocols:
              - h2
              - http/1.1
              combined_validation_context:
                default_validation_context:
                  match_typed_subject_alt_names:
                  - matcher:
                      prefix: spiffe://cluster.local/
                    san_type: URI
                validation_context_sds_secret_config: &8a62bb
                  name: ROOTCA
                  sds_config: &a2d257
                    api_config_source:
                      api_type: GRPC
                      grpc_services:
                      - envoy_grpc:
                          cluster_name: sds-grpc
                    initial_fetch_timeout: 0s
              tls_certificate_sds_secret_configs: &f71ba6
              - name: default
                sds_config: *a2d257
              tls_params:
                tls_maximum_protocol_version: TLSv1_3
            require_client_certificate: true
      - filter_chain_match:
          transport_protocol: raw_buffer
        filters:
        - name: envoy.filters.network.http_connection_manager
          typed_config:
            '@type': envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
            forward_client_cert_details: APPEND_FORWARD
            http_filters: *c8309d
            normalize_path: true
            path_with_escaped_slashes_action: KEEP_UNCHANGED
            preserve_external_request_id: true
            proxy_100_continue: true
            route_config: *dd7319
            server_name: istio-envoy
            set_current_client_cert_details:
              dns: true
              subject: true
              uri: true
            stat_prefix: inbound_10.0.0.1_8080
            stream_idle_timeout: 0s
            upgrade_configs:
            - upgrade_type: websocket
            use_remote_address: true
      listener_filters: &518a88
      - name: envoy.filters.listener.tls_inspector
        typed_config:
          '@type': envoy.extensions.filters.listener.tls_inspector.v3.TlsInspector
      listener_filters_timeout: 0s
      traffic_direction: INBOUND
    10.0.0.1_9090:
      address:
        socket_address:
          address: 10.0.0.1
          port_value: 9090
      enable_reuse_port: false
      filter_chains:
      - filter_chain_match:
          application_protocols:
          - istio-http/1.0
          - istio-http/1.1
          - istio-h2
          - istio
          transport_protocol: tls
        filters:
        - &ac1018
          name: tcp-custom-match
          config_discovery: &df4785
            config_source:
              ads: {}
              initial_fetch_timeout: 0s
              resource_api_version: V3
            type_urls:
            - envoy.extensions.filters.network.rbac.v3.RBAC
        - &925b74
          name: tcp-custom
          config_discovery:
            config_source:
              ads: {}
              initial_fetch_timeout: 0s
              resource_api_version: V3
            type_urls:
            - envoy.extensions.filters.network.rbac.v3.RBAC
            - envoy.extensions.filters.network.ext_authz.v3.ExtAuthz
            - envoy.extensions.filters.network.set_filter_state.v3.Config
        - &ed30e3
          name: tcp-audit
          config_discovery: *df4785
        - &f331f6
          name: tcp-deny
          config_discovery: *df4785
        - &66885e
          name: tcp-allow
          config_discovery: *df4785
        - &a724d4
          name: tcp-next-deny
          config_discovery: *df4785
        - &8e9b99
          name: tcp-next-allow
          config_discovery: *df4785
        - name: tcp-handshake
          config_discovery:
            config_source:
              ads: {}
              initial_fetch_timeout: 0s
              resource_api_version: V3
            default_config:
              '@type': envoy.extensions.filters.network.rbac.v3.RBAC
              stat_prefix: tcp.
            type_urls:
            - envoy.extensions.filters.network.rbac.v3.RBAC
            - envoy.extensions.filters.network.set_filter_state.v3.Config
        - name: envoy.filters.network.tcp_proxy
          typed_config:
            '@type': envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
            cluster: inbound|9090||
            max_early_data_bytes: 0
            stat_prefix: inbound|9090||
            upstream_connect_mode: ON_DOWNSTREAM_TLS_HANDSHAKE
        transport_socket: *940f64
      - filter_chain_match:
          transport_protocol: raw_buffer
        filters: &f17667
        - *ac1018
        - *925b74
        - *ed30e3
        - *f331f6
        - *66885e
        - *a724d4
        - *8e9b99
        - name: envoy.filters.network.tcp_proxy
          typed_config:
            '@type': envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
            cluster: inbound|9090||
            stat_prefix: inbound|9090||
      - filter_chain_match:
          transport_protocol: tls
        filters: *f17667
      listener_filters: *518a88
      listener_filters_timeout: 0s
      traffic_direction: INBOUND
    127.0.0.1_5432:
      address:
        socket_address:
          address: 127.0.0.1
          port_value: 5432
      default_filter_chain:
        filters:
        - name: envoy.filters.network.tcp_proxy
          typed_config:
            '@type': envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
            cluster: outbound|5432||db.shop.svc.cluster.local
            stat_prefix: outbound|5432||db.shop.svc.cluster.local
      enable_reuse_port: false
      traffic_direction: OUTBOUND
  filters:
    http-allow:
      typed_config:
        '@type': envoy.extensions.filters.http.rbac.v3.RBAC
    http-audit:
      typed_config:
        '@type': envoy.extensions.filters.http.rbac.v3.RBAC
    http-custom:
      typed_config:
        '@type': envoy.extensions.filters.http.rbac.v3.RBAC
    http-custom-match:
      typed_config:
        '@type': envoy.extensions.filters.http.rbac.v3.RBAC
    http-deny:
      typed_config:
        '@type': envoy.extensions.filters.http.rbac.v3.RBAC
    http-jwt:
      typed_config:
        '@type': envoy.extensions.filters.http.rbac.v3.RBAC
    http-next-allow:
      typed_config:
        '@type': envoy.extensions.filters.http.rbac.v3.RBAC
    http-next-deny:
      typed_config:
        '@type': envoy.extensions.filters.http.rbac.v3.RBAC
    http-reserved-headers:
      typed_config:
        '@type': envoy.extensions.filters.http.rbac.v3.RBAC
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
    tcp-handshake:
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
    inbound|8080||:
      alt_stat_name: inbound|8080||;
      circuit_breakers: &4a0e69
        thresholds:
        - max_connections: 4294967295
          max_pending_requests: 4294967295
          max_requests: 4294967295
          max_retries: 4294967295
      connect_timeout: 10s
      load_assignment:
        cluster_name: inbound|8080||
        endpoints:
        - lb_endpoints:
          - endpoint:
              address:
                socket_address:
                  address: 127.0.0.1
                  port_value: 8000
      metadata:
        filter_metadata:
          meshpass.inbound:
            service: api.shop.svc.cluster.local
      type: STATIC
    inbound|9090||:
      alt_stat_name: inbound|9090||;
      circuit_breakers: *4a0e69
      connect_timeout: 10s
      load_assignment:
        cluster_name: inbound|9090||
        endpoints:
        - lb_endpoints:
          - endpoint:
              address:
                socket_address:
                  address: 10.0.0.1
                  port_value: 9000
      type: STATIC
    outbound|5432||db.shop.svc.cluster.local:
      alt_stat_name: outbound|5432||db.shop.svc.cluster.local;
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
            common_tls_context:
              alpn_protocols:
              - istio
              combined_validation_context:
                default_validation_context:
                  match_typed_subject_alt_names:
                  - matcher:
                      exact: spiffe://cluster.local/ns/shop/sa/db
                    san_type: URI
                validation_context_sds_secret_config: *8a62bb
              tls_certificate_sds_secret_configs: *f71ba6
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
