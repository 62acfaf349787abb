# Made by 'make golden' from the input beside it. A part that repeats is written once.
edge.shop:
  listeners:
    0.0.0.0_8080:
      address:
        socket_address:
          address: 0.0.0.0
          port_value: 8080
      enable_reuse_port: false
      filter_chains:
      - filter_chain_match: {}
        filters:
        - name: envoy.filters.network.http_connection_manager
          typed_config:
            '@type': envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
            forward_client_cert_details: SANITIZE_SET
            http_filters:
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
              route_config_name: http.8080
            server_name: istio-envoy
            set_current_client_cert_details:
              cert: true
              dns: true
              subject: true
              uri: true
            stat_prefix: outbound_0.0.0.0_8080
            stream_idle_timeout: 0s
            upgrade_configs:
            - upgrade_type: websocket
            use_remote_address: true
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
    http.8080:
      ignore_port_in_host_matching: true
      max_direct_response_body_size_bytes: 1048576
      virtual_hosts:
      - name: guest.apps.example:8080
        domains:
        - guest.apps.example
        include_request_attempt_count: true
        routes:
        - match:
            prefix: /login
          direct_response:
            status: 418
      - name: shop.example:8080
        domains:
        - shop.example
        include_request_attempt_count: true
        routes:
        - match:
            prefix: /
          route:
            cluster: outbound|80||api.shop.svc.cluster.local
            retry_policy:
              host_selection_retry_max_attempts: '5'
              num_retries: 2
              retry_host_predicate:
              - name: previous
                typed_config:
                  '@type': envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
              retry_on: connect-failure,refused-stream,unavailable,cancelled,retriable-status-codes
            timeout: 0s
  clusters:
    BlackHoleCluster:
      type: STATIC
    outbound|80||api.shop.svc.cluster.local:
      alt_stat_name: outbound|80||api.shop.svc.cluster.local;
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
            sni: outbound_.80_._.api.shop.svc.cluster.local
      type: EDS
  endpoints:
    outbound|80||api.shop.svc.cluster.local:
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
