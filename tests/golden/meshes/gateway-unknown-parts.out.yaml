# Made by 'make golden' from the input beside it. A part that repeats is written once.
edge.shop:
  listeners:
    0.0.0.0_8443:
      address:
        socket_address:
          address: 0.0.0.0
          port_value: 8443
      enable_reuse_port: false
      filter_chains:
      - filter_chain_match:
          server_names:
          - shop.example
        filters:
        - name: envoy.filters.network.http_connection_manager
          typed_config:
            '@type': envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
            forward_client_cert_details: SANITIZE_SET
            http_filters: &413999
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
              route_config_name: https.:8443.shop/edge/own/shop.example
            server_name: istio-envoy
            set_current_client_cert_details:
              cert: true
              dns: true
              subject: true
              uri: true
            stat_prefix: outbound_0.0.0.0_8443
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
              tls_certificate_sds_secret_configs:
              - name: kubernetes://shop
                sds_config:
                  ads: {}
                  initial_fetch_timeout: 5s
              tls_params:
                cipher_suites:
                - ECDHE-RSA-AES256-GCM-SHA384
            require_client_certificate: false
        transport_socket_connect_timeout: 15s
      - filter_chain_match:
          server_names:
          - other.example
        filters:
        - name: envoy.filters.network.http_connection_manager
          typed_config:
            '@type': envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
            forward_client_cert_details: SANITIZE_SET
            http_filters: *413999
            normalize_path: true
            path_with_escaped_slashes_action: KEEP_UNCHANGED
            proxy_100_continue: true
            rds:
              config_source:
                ads: {}
                initial_fetch_timeout: 0s
                resource_api_version: V3
              route_config_name: https.:8443.shop/edge/default/other.example
            server_name: istio-envoy
            set_current_client_cert_details:
              cert: true
              dns: true
              subject: true
              uri: true
            stat_prefix: outbound_0.0.0.0_8443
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
              tls_certificate_sds_secret_configs:
              - name: kubernetes://other
                sds_config:
                  ads: {}
                  initial_fetch_timeout: 5s
              tls_params:
                cipher_suites:
                - ECDHE-RSA-AES128-GCM-SHA256
            require_client_certificate: false
        transport_socket_connect_timeout: 15s
      listener_filters:
      - name: envoy.filters.listener.tls_inspector
        typed_config:
          '@type': envoy.extensions.filters.listener.tls_inspector.v3.TlsInspector
      listener_filters_timeout: 15s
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
  routes:
    https.:8443.shop/edge/default/other.example:
      ignore_port_in_host_matching: true
      max_direct_response_body_size_bytes: 1048576
      virtual_hosts:
      - name: misdirected
        domains:
        - shop.example
        routes:
        - match:
            prefix: /
          direct_response:
            status: 421
    https.:8443.shop/edge/own/shop.example:
      ignore_port_in_host_matching: true
      max_direct_response_body_size_bytes: 1048576
      virtual_hosts:
      - name: shop.example:8443
        domains:
        - shop.example
        include_request_attempt_count: true
        routes:
        - match:
            prefix: /
          direct_response:
            status: 200
          request_headers_to_remove:
          - x-two-fallbacks
          - x-unknown
          response_headers_to_add:
          - append_action: OVERWRITE_IF_EXISTS_OR_ADD
            header:
              key: x-headers
              value: '%REQ(a?b):10% %TRAILER(a)% %QUERY_PARAM(a):5% %PATH(NQ:ORIG):9%'
          - append_action: OVERWRITE_IF_EXISTS_OR_ADD
            header:
              key: x-metadata
              value: '%DYNAMIC_METADATA(a.b:c)% %CLUSTER_METADATA(a)% %UPSTREAM_METADATA(a:b)% %METADATA(ROUTE:a:b):9%'
          - append_action: OVERWRITE_IF_EXISTS_OR_ADD
            header:
              key: x-metadata-kinds
              value: '%METADATA(DYNAMIC:a)% %METADATA(CLUSTER:a)% %METADATA(UPSTREAM_HOST:a)% %METADATA(LISTENER:a)%
                %METADATA(VIRTUAL_HOST:a)%'
          - append_action: OVERWRITE_IF_EXISTS_OR_ADD
            header:
              key: x-older-forms
              value: '%UPSTREAM_METADATA(["a", "b"])% %PER_REQUEST_STATE(a)%'
          - append_action: OVERWRITE_IF_EXISTS_OR_ADD
            header:
              key: x-others
              value: '%GRPC_STATUS(SNAKE_STRING)% %COMMON_DURATION(DS_RX_BEG:a:us)%'
          - append_action: OVERWRITE_IF_EXISTS_OR_ADD
            header:
              key: x-state
              value: '%FILTER_STATE(a:PLAIN):9% %UPSTREAM_FILTER_STATE(a:FIELD:b):9%'
          - append_action: OVERWRITE_IF_EXISTS_OR_ADD
            header:
              key: x-times
              value: '%START_TIME_LOCAL(%s)% %EMIT_TIME(%s)% %EMIT_TIME_LOCAL(%s)% %UPSTREAM_PEER_CERT_V_END(%s)%
                %DOWNSTREAM_PEER_CERT_V_START(%s)%'
      - name: misdirected
        domains:
        - other.example
        routes:
        - match:
            prefix: /
          direct_response:
            status: 421
  clusters:
    BlackHoleCluster:
      type: STATIC
