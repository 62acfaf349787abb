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
      - name: bank.example:80
        domains:
        - bank.example
        - bank.example.
        include_request_attempt_count: true
        routes:
        - match:
            prefix: /
          name: default
          route:
            cluster: outbound|80||bank.example
            retry_policy: &c22a0f
              host_selection_retry_max_attempts: '5'
              num_retries: 2
              retry_host_predicate:
              - name: previous
                typed_config:
                  '@type': envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
              retry_on: connect-failure,refused-stream,unavailable,cancelled,retriable-status-codes
            timeout: 0s
      - name: pay.example:80
        domains:
        - pay.example
        - pay.example.
        include_request_attempt_count: true
        routes:
        - match:
            prefix: /
          name: default
          route:
            cluster: outbound|80||pay.example
            retry_policy: *c22a0f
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
    outbound|80||bank.example:
      alt_stat_name: outbound|80||bank.example;
      circuit_breakers: &4a0e69
        thresholds:
        - max_connections: 4294967295
          max_pending_requests: 4294967295
          max_requests: 4294967295
          max_retries: 4294967295
      cluster_type: &336965
        name: envoy.cluster.dns
        typed_config:
          '@type': envoy.extensions.clusters.dns.v3.DnsCluster
          dns_jitter: 0.100s
          dns_lookup_family: V4_ONLY
          respect_dns_ttl: true
          typed_dns_resolver_config:
            name: envoy.network.dns_resolver.cares
            typed_config:
              '@type': envoy.extensions.network.dns_resolver.cares.v3.CaresDnsResolverConfig
              udp_max_queries: 100
      common_lb_config:
        healthy_panic_threshold: {}
      connect_timeout: 10s
      lb_policy: LEAST_REQUEST
      load_assignment:
        cluster_name: outbound|80||bank.example
        endpoints:
        - lb_endpoints:
          - endpoint:
              address:
                socket_address:
                  address: bank.example
                  port_value: 443
          load_balancing_weight: 1
          locality: {}
      transport_socket:
        name: tls
        typed_config:
          '@type': envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
          common_tls_context:
            combined_validation_context:
              default_validation_context:
                match_typed_subject_alt_names:
                - matcher:
                    exact: api.bank.example
                  san_type: DNS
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
            tls_params:
              tls_maximum_protocol_version: TLSv1_3
              tls_minimum_protocol_version: TLSv1_3
          sni: api.bank.example
    outbound|80||pay.example:
      alt_stat_name: outbound|80||pay.example;
      circuit_breakers: *4a0e69
      cluster_type: *336965
      common_lb_config:
        healthy_panic_threshold: {}
      connect_timeout: 10s
      lb_policy: LEAST_REQUEST
      load_assignment:
        cluster_name: outbound|80||pay.example
        endpoints:
        - lb_endpoints:
          - endpoint:
              address:
                socket_address:
                  address: pay.example
                  port_value: 443
          load_balancing_weight: 1
          locality: {}
      transport_socket:
        name: tls
        typed_config:
          '@type': envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
          auto_sni_san_validation: true
          common_tls_context:
            combined_validation_context:
              default_validation_context: {}
              validation_context_sds_secret_config:
                name: file-root:system
                sds_config: *5f6046
            tls_params:
              tls_maximum_protocol_version: TLSv1_3
              tls_minimum_protocol_version: TLSv1_3
          sni: pay.example
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          '@type': envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http_protocol_options: {}
          upstream_http_protocol_options:
            auto_san_validation: true
            auto_sni: true
