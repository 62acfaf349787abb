# Made by 'make golden' from the input beside it. A part that repeats is written once.
api.shop:
  listeners:
    virtualInbound:
      address:
        socket_address:
          address: 0.0.0.0
          port_value: 15006
      enable_reuse_port: false
      filter_chains:
      - filter_chain_match:
          destination_port: 15006
        filters: &1d5c58
        - name: envoy.filters.network.tcp_proxy
          typed_config:
            '@type': envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
            cluster: BlackHoleCluster
            stat_prefix: BlackHoleCluster
      - filter_chain_match:
          application_protocols:
          - istio-http/1.0
          - istio-http/1.1
          - istio-h2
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
            route_config:
              name: InboundPassthroughCluster
              validate_clusters: false
              virtual_hosts:
              - name: InboundPassthroughCluster
                domains:
                - '*'
                routes:
                - match:
                    prefix: /
                  name: default
                  route:
                    cluster: InboundPassthroughCluster
                    retry_policy:
                      num_retries: 2
                      retry_on: reset-before-request
                    timeout: 0s
            server_name: istio-envoy
            set_current_client_cert_details:
              dns: true
              subject: true
              uri: true
            stat_prefix: InboundPassthroughCluster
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
            require_client_certificate: true
      - filter_chain_match:
          application_protocols:
          - istio
          transport_protocol: tls
        filters: &68e2cf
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
        - &6b59a4
          name: tcp-handshake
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
            cluster: InboundPassthroughCluster
            max_early_data_bytes: 0
            stat_prefix: InboundPassthroughCluster
            upstream_connect_mode: ON_DOWNSTREAM_TLS_HANDSHAKE
        transport_socket: *940f64
      - filter_chain_match:
          transport_protocol: tls
        filters: *68e2cf
        transport_socket: *940f64
      - filter_chain_match:
          destination_port: 8443
          transport_protocol: tls
        filters:
        - name: refuse-mesh-names
          typed_config:
            '@type': envoy.extensions.filters.network.rbac.v3.RBAC
            rules:
              action: DENY
              policies:
                mesh-names:
                  permissions:
                  - any: true
                  principals:
                  - authenticated:
                      principal_name:
                        prefix: spiffe://cluster.local/
                  - authenticated:
                      principal_name:
                        safe_regex:
                          regex: spiffe://.*/ns/.*
            stat_prefix: tcp.
        - name: envoy.filters.network.http_connection_manager
          typed_config:
            '@type': envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
            forward_client_cert_details: APPEND_FORWARD
            http_filters: *c8309d
            normalize_path: true
            path_with_escaped_slashes_action: KEEP_UNCHANGED
            preserve_external_request_id: true
            proxy_100_continue: true
            route_config:
              name: inbound|8443||
              validate_clusters: false
              virtual_hosts:
              - name: inbound|8443||
                domains:
                - '*'
                routes:
                - match:
                    prefix: /
                  name: default
                  route:
                    cluster: inbound|8443||
                    retry_policy:
                      num_retries: 2
                      retry_on: reset-before-request
                    timeout: 0s
            server_name: istio-envoy
            set_current_client_cert_details:
              dns: true
              subject: true
              uri: true
            stat_prefix: inbound_0.0.0.0_8443
            stream_idle_timeout: 0s
            upgrade_configs:
            - upgrade_type: websocket
            use_remote_address: true
        transport_socket:
          name: envoy.transport_sockets.tls
          typed_config:
            '@type': envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
            common_tls_context:
              alpn_protocols:
              - h2
              - http/1.1
              combined_validation_context:
                default_validation_context: {}
                validation_context_sds_secret_config:
                  name: file-root:/ca.pem
                  sds_config: &5f6046
                    api_config_source:
                      api_type: GRPC
                      grpc_services:
                      - envoy_grpc:
                          cluster_name: sds-grpc
                    initial_fetch_timeout: 3s
              tls_certificate_sds_secret_configs:
              - name: file-cert:/crt.pem~/key.pem
                sds_config: *5f6046
              tls_params: {}
            require_client_certificate: true
      - filter_chain_match:
          application_protocols:
          - istio-http/1.0
          - istio-http/1.1
          - istio-h2
          - istio
          destination_port: 9443
          transport_protocol: tls
        filters: &a0f8c2
        - *ac1018
        - *925b74
        - *ed30e3
        - *f331f6
        - *66885e
        - *a724d4
        - *8e9b99
        - *6b59a4
        - name: envoy.filters.network.tcp_proxy
          typed_config:
            '@type': envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
            cluster: inbound|9443||
            max_early_data_bytes: 0
            stat_prefix: inbound|9443||
            upstream_connect_mode: ON_DOWNSTREAM_TLS_HANDSHAKE
        transport_socket: *940f64
      - filter_chain_match:
          destination_port: 9443
          transport_protocol: tls
        filters: *a0f8c2
        transport_socket: *940f64
      listener_filters:
      - name: envoy.filters.listener.original_dst
        typed_config:
          '@type': envoy.extensions.filters.listener.original_dst.v3.OriginalDst
      - name: envoy.filters.listener.tls_inspector
        filter_disabled:
          destination_port_range:
            end: 15007
            start: 15006
        typed_config:
          '@type': envoy.extensions.filters.listener.tls_inspector.v3.TlsInspector
      - name: envoy.filters.listener.http_inspector
        filter_disabled:
          or_match:
            rules:
            - destination_port_range:
                end: 15007
                start: 15006
            - destination_port_range:
                end: 9444
                start: 9443
        typed_config:
          '@type': envoy.extensions.filters.listener.http_inspector.v3.HttpInspector
      listener_filters_timeout: 0s
      traffic_direction: INBOUND
    virtualOutbound:
      address:
        socket_address:
          address: 0.0.0.0
          port_value: 15001
      enable_reuse_port: false
      filter_chains:
      - filter_chain_match:
          destination_port: 15001
        filters: *1d5c58
      - filters:
        - name: envoy.filters.network.tcp_proxy
          typed_config:
            '@type': envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
            cluster: PassthroughCluster
            stat_prefix: PassthroughCluster
      traffic_direction: OUTBOUND
      use_original_dst: true
  filters:
    http-allow:
      typed_config:
        '@type': envoy.extensions.filters.http.rbac.v3.RBAC
        rules: &fe1cb4
          policies:
            ns[shop]-policy[callers]-rule[0]:
              permissions:
              - any: true
              principals:
              - authenticated:
                  principal_name:
                    safe_regex:
                      regex: spiffe://[^/]*/ns/shop/.*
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
        rules: *fe1cb4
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
        '@type': envoy.extensions.filters.network.set_filter_state.v3.Config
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
    InboundPassthroughCluster:
      alt_stat_name: InboundPassthroughCluster;
      circuit_breakers: &4a0e69
        thresholds:
        - max_connections: 4294967295
          max_pending_requests: 4294967295
          max_requests: 4294967295
          max_retries: 4294967295
      connect_timeout: 10s
      lb_policy: CLUSTER_PROVIDED
      type: ORIGINAL_DST
      typed_extension_protocol_options: &fb1f4c
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          '@type': envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          common_http_protocol_options:
            idle_timeout: 300s
          use_downstream_protocol_config:
            http2_protocol_options: {}
            http_protocol_options: {}
      upstream_bind_config:
        source_address:
          address: 127.0.0.6
          port_value: 0
    PassthroughCluster:
      alt_stat_name: PassthroughCluster;
      circuit_breakers: *4a0e69
      connect_timeout: 10s
      lb_policy: CLUSTER_PROVIDED
      type: ORIGINAL_DST
      typed_extension_protocol_options: *fb1f4c
    inbound|8443||:
      alt_stat_name: inbound|8443||;
      circuit_breakers: *4a0e69
      connect_timeout: 10s
      lb_policy: CLUSTER_PROVIDED
      type: ORIGINAL_DST
      upstream_bind_config:
        source_address:
          address: 127.0.0.6
          port_value: 0
    inbound|9443||:
      alt_stat_name: inbound|9443||;
      circuit_breakers: *4a0e69
      connect_timeout: 10s
      load_assignment:
        cluster_name: inbound|9443||
        endpoints:
        - lb_endpoints:
          - endpoint:
              address:
                socket_address:
                  address: 127.0.0.1
                  port_value: 9000
      type: STATIC
