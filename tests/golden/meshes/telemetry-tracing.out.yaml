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
            early_header_mutation_extensions:
            - name: envoy.http.early_header_mutation.header_mutation
              typed_config:
                '@type': envoy.extensions.http.early_header_mutation.header_mutation.v3.HeaderMutation
                mutations:
                - append:
                    append_action: OVERWRITE_IF_EXISTS
                    header:
                      key: tracestate
                      value: '%CEL(request.headers[''tracestate''].matches(r''^[\x00-\x{D7FF}\x{E000}-\x{10FFFF}]*$'')
                        ? request.headers[''tracestate''] : '''')%'
                    keep_empty_value: true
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
            request_id_extension:
              typed_config:
                '@type': envoy.extensions.request_id.uuid.v3.UuidRequestIdConfig
                use_request_id_for_trace_sampling: true
            stat_prefix: outbound_127.0.0.1_80
            stream_idle_timeout: 0s
            tracing:
              custom_tags:
              - tag: user_agent
                value: '%CEL(((''user-agent'' in request.headers && !request.headers[''user-agent''].matches(r''^[\x00-\x{D7FF}\x{E000}-\x{10FFFF}]*$'')))
                  ? ''not-utf-8'' : '''')%'
              - tag: guid:x-request-id
                value: '%CEL(((''x-request-id'' in request.headers && !request.headers[''x-request-id''].matches(r''^[\x00-\x{D7FF}\x{E000}-\x{10FFFF}]*$'')))
                  ? ''not-utf-8'' : '''')%'
              - tag: guid:x-client-trace-id
                value: '%CEL(((''x-client-trace-id'' in request.headers && !request.headers[''x-client-trace-id''].matches(r''^[\x00-\x{D7FF}\x{E000}-\x{10FFFF}]*$'')))
                  ? ''not-utf-8'' : '''')%'
              - tag: downstream_cluster
                value: '%CEL(((''x-envoy-downstream-service-cluster'' in request.headers && !request.headers[''x-envoy-downstream-service-cluster''].matches(r''^[\x00-\x{D7FF}\x{E000}-\x{10FFFF}]*$'')))
                  ? ''not-utf-8'' : '''')%'
              - tag: grpc.content_type
                value: '%CEL(((''content-type'' in request.headers && !request.headers[''content-type''].matches(r''^[\x00-\x{D7FF}\x{E000}-\x{10FFFF}]*$'')))
                  ? ''not-utf-8'' : '''')%'
              - tag: grpc.timeout
                value: '%CEL(((''grpc-timeout'' in request.headers && !request.headers[''grpc-timeout''].matches(r''^[\x00-\x{D7FF}\x{E000}-\x{10FFFF}]*$'')))
                  ? ''not-utf-8'' : '''')%'
              - tag: grpc.message
                value: '%CEL(((''grpc-message'' in response.headers && !response.headers[''grpc-message''].matches(r''^[\x00-\x{D7FF}\x{E000}-\x{10FFFF}]*$''))
                  || (''grpc-message'' in response.trailers && !response.trailers[''grpc-message''].matches(r''^[\x00-\x{D7FF}\x{E000}-\x{10FFFF}]*$'')))
                  ? ''not-utf-8'' : '''')%'
              - tag: grpc.status_code
                value: '%CEL(((''grpc-status'' in response.headers && !response.headers[''grpc-status''].matches(r''^[\x00-\x{D7FF}\x{E000}-\x{10FFFF}]*$''))
                  || (''grpc-status'' in response.trailers && !response.trailers[''grpc-status''].matches(r''^[\x00-\x{D7FF}\x{E000}-\x{10FFFF}]*$'')))
                  ? ''not-utf-8'' : '''')%'
              - tag: http.url
                value: '%CEL(''x-forwarded-proto'' in request.headers ? (request.headers[''x-forwarded-proto''].matches(r''^[\x00-\x{D7FF}\x{E000}-\x{10FFFF}]*$'')
                  ? request.headers[''x-forwarded-proto''] : ''not-utf-8'') : '''')%://%REQ(:AUTHORITY)%%CEL(''x-envoy-original-path''
                  in request.headers ? (request.headers[''x-envoy-original-path''].matches(r''^[\x00-\x7F]*$'')
                  || (size(bytes(request.headers[''x-envoy-original-path''])) <= 256 && request.headers[''x-envoy-original-path''].matches(r''^[\x00-\x{D7FF}\x{E000}-\x{10FFFF}]*$''))
                  ? re.capture(request.headers[''x-envoy-original-path''], ''([^?]*).*'') : ''not-utf-8'')
                  : request.url_path == '''' ? '''' : (request.url_path.matches(r''^[\x00-\x7F]*$'') ||
                  (size(bytes(request.url_path)) <= 256 && request.url_path.matches(r''^[\x00-\x{D7FF}\x{E000}-\x{10FFFF}]*$''))
                  ? request.url_path : ''not-utf-8'')):256%'
              - tag: grpc.path
                value: '%CEL(''content-type'' in request.headers && request.headers[''content-type''].startsWith(''application/grpc'')
                  ? (request.url_path.matches(r''^[\x00-\x{D7FF}\x{E000}-\x{10FFFF}]*$'') ? request.url_path
                  : ''not-utf-8'') : '''')%'
              - literal:
                  value: latest
                tag: istio.canonical_revision
              - literal:
                  value: web
                tag: istio.canonical_service
              - literal:
                  value: shop
                tag: istio.namespace
              - literal:
                  value: checkout
                tag: team
              max_path_tag_length: 0
              operation: '%REQ(:METHOD)% %REQ(:AUTHORITY)%'
              provider:
                name: envoy.tracers.opentelemetry
                typed_config:
                  '@type': envoy.config.trace.v3.OpenTelemetryConfig
                  grpc_service:
                    envoy_grpc:
                      authority: otel.shop.svc.cluster.local
                      cluster_name: outbound|4317||otel.shop.svc.cluster.local
                    timeout: 10s
                  service_name: web.shop
              random_sampling:
                value: 10.0
              spawn_upstream_span: false
              upstream_operation: '%REQ(:METHOD)% %REQ(:AUTHORITY)%'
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
    outbound|4317||otel.shop.svc.cluster.local:
      alt_stat_name: outbound|4317||otel.shop.svc.cluster.local;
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
            common_tls_context:
              alpn_protocols:
              - istio-h2
              - istio
              - h2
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
            sni: outbound_.4317_._.otel.shop.svc.cluster.local
      type: EDS
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          '@type': envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options: {}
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
    outbound|4317||otel.shop.svc.cluster.local: {}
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
