# Made by 'make golden' from the input beside it. A part that repeats is written once.
api.shop:
  listeners:
    0.0.0.0_80:
      address:
        socket_address:
          address: 0.0.0.0
          port_value: 80
      bind_to_port: false
      default_filter_chain: &18a2c9
        filters:
        - name: envoy.filters.network.tcp_proxy
          typed_config:
            '@type': envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
            cluster: PassthroughCluster
            stat_prefix: PassthroughCluster
      filter_chains:
      - filter_chain_match:
          application_protocols:
          - http/1.1
          - h2c
          transport_protocol: raw_buffer
        filters:
        - name: envoy.filters.network.http_connection_manager
          typed_config:
            '@type': envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
            access_log:
            - name: envoy.access_loggers.stats
              typed_config:
                '@type': envoy.extensions.access_loggers.stats.v3.Config
                counters:
                - stat:
                    name: requests_total
                    tags:
                    - name: reporter
                      value_format: source
                    - name: source_workload
                      value_format: '%ENVIRONMENT(MESHPASS_WORKLOAD)%'
                    - name: source_workload_namespace
                      value_format: '%ENVIRONMENT(MESHPASS_WORKLOAD_NAMESPACE)%'
                    - name: source_app
                      value_format: '%ENVIRONMENT(MESHPASS_WORKLOAD_APP)%'
                    - name: source_version
                      value_format: '%ENVIRONMENT(MESHPASS_WORKLOAD_VERSION)%'
                    - name: cluster_name
                      value_format: '%UPSTREAM_CLUSTER_RAW%'
                    - name: source_principal
                      value_format: '%UPSTREAM_LOCAL_URI_SAN%'
                    - name: destination_principal
                      value_format: '%UPSTREAM_PEER_URI_SAN%'
                    - name: http_version
                      value_format: '%UPSTREAM_PROTOCOL%'
                    - name: response_code
                      value_format: '%RESPONSE_CODE%'
                    - name: response_flags
                      value_format: '%RESPONSE_FLAGS%'
                    - name: grpc_response_status
                      value_format: '%GRPC_STATUS_NUMBER%'
                  value_fixed: '1'
                histograms:
                - stat:
                    name: request_duration_milliseconds
                    tags:
                    - name: reporter
                      value_format: source
                    - name: source_workload
                      value_format: '%ENVIRONMENT(MESHPASS_WORKLOAD)%'
                    - name: source_workload_namespace
                      value_format: '%ENVIRONMENT(MESHPASS_WORKLOAD_NAMESPACE)%'
                    - name: source_app
                      value_format: '%ENVIRONMENT(MESHPASS_WORKLOAD_APP)%'
                    - name: source_version
                      value_format: '%ENVIRONMENT(MESHPASS_WORKLOAD_VERSION)%'
                    - name: cluster_name
                      value_format: '%UPSTREAM_CLUSTER_RAW%'
                    - name: source_principal
                      value_format: '%UPSTREAM_LOCAL_URI_SAN%'
                    - name: destination_principal
                      value_format: '%UPSTREAM_PEER_URI_SAN%'
                    - name: http_version
                      value_format: '%UPSTREAM_PROTOCOL%'
                  unit: Milliseconds
                  value_format: '%DURATION%'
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
            stat_prefix: outbound_0.0.0.0_80
            stream_idle_timeout: 0s
            upgrade_configs:
            - upgrade_type: websocket
      listener_filters:
      - name: envoy.filters.listener.http_inspector
        typed_config:
          '@type': envoy.extensions.filters.listener.http_inspector.v3.HttpInspector
      listener_filters_timeout: 0s
      traffic_direction: OUTBOUND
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
            access_log: &0259e7
            - name: envoy.access_loggers.stats
              typed_config:
                '@type': envoy.extensions.access_loggers.stats.v3.Config
                counters:
                - stat:
                    name: requests_total
                    tags:
                    - name: reporter
                      value_format: destination
                    - name: destination_workload
                      value_format: '%ENVIRONMENT(MESHPASS_WORKLOAD)%'
                    - name: destination_workload_namespace
                      value_format: '%ENVIRONMENT(MESHPASS_WORKLOAD_NAMESPACE)%'
                    - name: destination_app
                      value_format: '%ENVIRONMENT(MESHPASS_WORKLOAD_APP)%'
                    - name: destination_version
                      value_format: '%ENVIRONMENT(MESHPASS_WORKLOAD_VERSION)%'
                    - name: destination_service
                      value_format: '%CLUSTER_METADATA(meshpass.inbound:service)%'
                    - name: source_principal
                      value_format: '%DOWNSTREAM_PEER_URI_SAN%'
                    - name: destination_principal
                      value_format: '%DOWNSTREAM_LOCAL_URI_SAN%'
                    - name: http_version
                      value_format: '%PROTOCOL%'
                    - name: response_code
                      value_format: '%RESPONSE_CODE%'
                    - name: response_flags
                      value_format: '%RESPONSE_FLAGS%'
                    - name: grpc_response_status
                      value_format: '%GRPC_STATUS_NUMBER%'
                  value_fixed: '1'
                histograms:
                - stat:
                    name: request_duration_milliseconds
                    tags:
                    - name: reporter
                      value_format: destination
                    - name: destination_workload
                      value_format: '%ENVIRONMENT(MESHPASS_WORKLOAD)%'
                    - name: destination_workload_namespace
                      value_format: '%ENVIRONMENT(MESHPASS_WORKLOAD_NAMESPACE)%'
                    - name: destination_app
                      value_format: '%ENVIRONMENT(MESHPASS_WORKLOAD_APP)%'
                    - name: destination_version
                      value_format: '%ENVIRONMENT(MESHPASS_WORKLOAD_VERSION)%'
                    - name: destination_service
                      value_format: '%CLUSTER_METADATA(meshpass.inbound:service)%'
                    - name: source_principal
                      value_format: '%DOWNSTREAM_PEER_URI_SAN%'
                    - name: destination_principal
                      value_format: '%DOWNSTREAM_LOCAL_URI_SAN%'
                    - name: http_version
                      value_format: '%PROTOCOL%'
                  unit: Milliseconds
                  value_format: '%DURATION%'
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
          application_protocols:
          - istio
          transport_protocol: tls
        filters: &68e2cf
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
          application_protocols:
          - istio-http/1.0
          - istio-http/1.1
          - istio-h2
          - istio
          destination_port: 8080
          transport_protocol: tls
        filters: &cc522a
        - name: envoy.filters.network.http_connection_manager
          typed_config:
            '@type': envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
            access_log: *0259e7
            forward_client_cert_details: APPEND_FORWARD
            http_filters: *c8309d
            normalize_path: true
            path_with_escaped_slashes_action: KEEP_UNCHANGED
            proxy_100_continue: true
            route_config:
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
            stat_prefix: inbound_0.0.0.0_8080
            stream_idle_timeout: 0s
            upgrade_configs:
            - upgrade_type: websocket
        transport_socket: *940f64
      - filter_chain_match:
          destination_port: 8080
          transport_protocol: tls
        filters: *cc522a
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
          destination_port_range:
            end: 15007
            start: 15006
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
      - *18a2c9
      traffic_direction: OUTBOUND
      use_original_dst: true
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
            prefix: /
          name: default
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
      - name: allow_any
        domains:
        - '*'
        include_request_attempt_count: true
        routes:
        - match:
            prefix: /
          name: allow_any
          route:
            cluster: PassthroughCluster
            timeout: 0s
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
    inbound|8080||:
      alt_stat_name: inbound|8080||;
      circuit_breakers: *4a0e69
      connect_timeout: 10s
      lb_policy: CLUSTER_PROVIDED
      metadata:
        filter_metadata:
          meshpass.inbound:
            service: api.shop.svc.cluster.local
      type: ORIGINAL_DST
      upstream_bind_config:
        source_address:
          address: 127.0.0.6
          port_value: 0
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
                validation_context_sds_secret_config: *8a62bb
              tls_certificate_sds_secret_configs: *f71ba6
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
