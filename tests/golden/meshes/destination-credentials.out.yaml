# Made by 'make golden' from the input beside it. A part that repeats is written once.
edge.shop:
  listeners: {}
  clusters:
    BlackHoleCluster:
      type: STATIC
    outbound|5432||bank.example:
      alt_stat_name: outbound|5432||bank.example;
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
      load_assignment: &57e460
        cluster_name: outbound|5432||bank.example
        endpoints:
        - lb_endpoints:
          - endpoint:
              address:
                socket_address:
                  address: bank.example
                  port_value: 5432
          load_balancing_weight: 1
          locality: {}
    outbound|5432||pay.example:
      alt_stat_name: outbound|5432||pay.example;
      circuit_breakers: *4a0e69
      cluster_type: *336965
      common_lb_config:
        healthy_panic_threshold: {}
      connect_timeout: 10s
      lb_policy: LEAST_REQUEST
      load_assignment:
        cluster_name: outbound|5432||pay.example
        endpoints:
        - lb_endpoints:
          - endpoint:
              address:
                socket_address:
                  address: pay.example
                  port_value: 5432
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
                    exact: pay.example
                  san_type: DNS
              validation_context_sds_secret_config:
                name: kubernetes-roots://pay-cacert
                sds_config:
                  ads: {}
                  initial_fetch_timeout: 5s
            tls_params:
              tls_maximum_protocol_version: TLSv1_3
          sni: pay.example
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          '@type': envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http_protocol_options: {}
          upstream_http_protocol_options:
            auto_san_validation: true
            auto_sni: true
web.shop:
  listeners:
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
            cluster: outbound|5432||bank.example
            stat_prefix: outbound|5432||bank.example
      enable_reuse_port: false
      traffic_direction: OUTBOUND
  clusters:
    outbound|5432||bank.example:
      alt_stat_name: outbound|5432||bank.example;
      circuit_breakers: *4a0e69
      cluster_type: *336965
      common_lb_config:
        healthy_panic_threshold: {}
      connect_timeout: 10s
      lb_policy: LEAST_REQUEST
      load_assignment: *57e460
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
                name: kubernetes-roots://bank-cacert
                sds_config:
                  ads: {}
                  initial_fetch_timeout: 5s
            tls_certificate_sds_secret_configs:
            - name: kubernetes://bank
              sds_config:
                ads: {}
                initial_fetch_timeout: 5s
            tls_params:
              tls_maximum_protocol_version: TLSv1_3
          sni: api.bank.example
    outbound|5432||pay.example:
      alt_stat_name: outbound|5432||pay.example;
      type: STATIC
