# What Istio 1.29.6 does with this mesh. 'make istio-answers' writes it.
api.shop:
- when:
    accept 10.0.0.1:5432: [host=other.test]
    accept 10.0.0.1:5432 with mesh-http: [host=other.test]
    accept 10.0.0.1:7: [host=other.test]
    accept 10.0.0.1:7 with mesh-http: [host=other.test]
    accept 10.0.0.1:8080: [host=other.test]
    accept 10.0.0.1:8080 with mesh-http: [host=other.test]
  then: {1.cluster: InboundPassthroughCluster, 1.match.prefix: /, 1.max_stream_duration.grpc_timeout_header_max: 0s,
    1.retry_policy.num_retries: 2, 1.retry_policy.retry_on: reset-before-request, 1.timeout: 0s}
- when:
    accept 10.0.0.1:5432: [http]
    accept 10.0.0.1:7: [http]
    accept 10.0.0.1:80: [http, tcp]
    accept 10.0.0.1:8080: [http]
  then: {forward_client_cert_details: APPEND_FORWARD, http: true, http.idle_timeout: 86400s, http_protocol_options.accept_http_10: true,
    http_protocol_options.header_key_format.stateful_formatter: PreserveCaseFormatterConfig, server_header_transformation: PASS_THROUGH,
    set_current_client_cert_details.dns: true, set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true}
- when:
    accept 10.0.0.1:5432: [mesh-http]
    accept 10.0.0.1:7: [mesh-http]
    accept 10.0.0.1:80: [mesh-http, mesh-tcp]
    accept 10.0.0.1:8080: [mesh-http]
  then: {forward_client_cert_details: APPEND_FORWARD, http: true, http.idle_timeout: 86400s, http_protocol_options.accept_http_10: true,
    http_protocol_options.header_key_format.stateful_formatter: PreserveCaseFormatterConfig, server_header_transformation: PASS_THROUGH,
    set_current_client_cert_details.dns: true, set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true,
    tls.alpn_protocols: h2 http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384
      ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256,
    tls.peer.prefix: 'spiffe://cluster.local/', tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.1:5432: [mesh-tcp]
    accept 10.0.0.1:7: [mesh-tcp]
    accept 10.0.0.1:8080: [mesh-tcp]
  then: {tcp.cluster: InboundPassthroughCluster, tcp.idle_timeout: 86400s, tls.alpn_protocols: h2 http/1.1, tls.certificate: default,
    tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384 ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256
      AES256-GCM-SHA384 AES128-GCM-SHA256, tls.peer.prefix: 'spiffe://cluster.local/', tls.require_client_certificate: true,
    tls.roots: ROOTCA}
- when:
    accept 10.0.0.1:5432: [silent]
    accept 10.0.0.1:7: [silent]
    accept 10.0.0.1:80: [silent]
    accept 10.0.0.1:8080: [silent]
    dial 10.96.0.1:80: [silent]
    dial 192.0.2.1:80: [silent]
    dial 203.0.113.1:80: [silent]
  then: {waits: 0s}
- when:
    accept 10.0.0.1:5432: [tcp, tls]
    accept 10.0.0.1:7: [tcp, tls]
    accept 10.0.0.1:8080: [tcp, tls]
  then: {tcp.cluster: InboundPassthroughCluster, tcp.idle_timeout: 86400s}
- when:
    accept 10.0.0.1:80: [host=other.test]
    accept 10.0.0.1:80 with mesh-http: [host=other.test]
  then: {1.cluster: inbound|80||, 1.match.prefix: /, 1.max_stream_duration.grpc_timeout_header_max: 0s, 1.retry_policy.num_retries: 2,
    1.retry_policy.retry_on: reset-before-request, 1.timeout: 0s}
- when:
    accept 10.0.0.1:80: [tls]
  then: {closed: true}
- when:
    cluster: [InboundPassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, upstream_bind_config.source_address.address: 127.0.0.6,
    upstream_bind_config.source_address.port_value: 0, upstream_connection_options.tcp_keepalive.keepalive_probes: 3,
    upstream_connection_options.tcp_keepalive.keepalive_time: 10, use_downstream_protocol_config.http2_protocol_options: true,
    use_downstream_protocol_config.http_protocol_options.header_key_format.stateful_formatter: PreserveCaseFormatterConfig}
- when:
    cluster: [PassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, upstream_connection_options.tcp_keepalive.keepalive_probes: 3,
    upstream_connection_options.tcp_keepalive.keepalive_time: 10, use_downstream_protocol_config.http2_protocol_options: true,
    use_downstream_protocol_config.http_protocol_options.header_key_format.stateful_formatter: PreserveCaseFormatterConfig}
- when:
    cluster: [inbound|80||]
  then: {explicit_http_config.http_protocol_options.header_key_format.stateful_formatter: PreserveCaseFormatterConfig,
    lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, upstream_bind_config.source_address.address: 127.0.0.6, upstream_bind_config.source_address.port_value: 0,
    upstream_connection_options.tcp_keepalive.keepalive_probes: 3, upstream_connection_options.tcp_keepalive.keepalive_time: 10}
- when:
    cluster: [outbound|5432||old.example]
  then: {dns_jitter: 0.100s, dns_lookup_family: V4_ONLY, dns_refresh_rate: 30s, http.idle_timeout: 300s, lb_policy: LEAST_REQUEST,
    'old.example:5432': 100% of priority 0, respect_dns_ttl: true, type: STRICT_DNS, typed_dns_resolver_config: CaresDnsResolverConfig,
    typed_dns_resolver_config.udp_max_queries: 100, upstream_connection_options.tcp_keepalive.keepalive_probes: 3,
    upstream_connection_options.tcp_keepalive.keepalive_time: 20}
- when:
    cluster: [outbound|80||api.shop.svc.cluster.local]
  then: {'10.0.0.1:80': 100% of priority 0, '10.0.0.1:80.tls.alpn_protocols': istio, '10.0.0.1:80.tls.certificate': default,
    '10.0.0.1:80.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:80.tls.roots': ROOTCA, '10.0.0.1:80.tls.sni': outbound_.80_._.api.shop.svc.cluster.local,
    '10.0.0.1:80.tls.tls_maximum_protocol_version': TLSv1_3, explicit_http_config.http_protocol_options.header_key_format.stateful_formatter: PreserveCaseFormatterConfig,
    lb_policy: LEAST_REQUEST, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_probes: 3, upstream_connection_options.tcp_keepalive.keepalive_time: 10}
- when:
    cluster: [outbound|80||old.example]
  then: {dns_jitter: 0.100s, dns_lookup_family: V4_ONLY, dns_refresh_rate: 30s, explicit_http_config.http_protocol_options.header_key_format.stateful_formatter: PreserveCaseFormatterConfig,
    http.idle_timeout: 300s, lb_policy: LEAST_REQUEST, 'old.example:80': 100% of priority 0, respect_dns_ttl: true,
    type: STRICT_DNS, typed_dns_resolver_config: CaresDnsResolverConfig, typed_dns_resolver_config.udp_max_queries: 100,
    upstream_connection_options.tcp_keepalive.keepalive_probes: 3, upstream_connection_options.tcp_keepalive.keepalive_time: 20}
- when:
    dial 10.96.0.1:80: [host=api, host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.]
    dial 192.0.2.1:80: [host=api, host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.]
    dial 203.0.113.1:80: [host=api, host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.]
  then: {1.cluster: outbound|80||api.shop.svc.cluster.local, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.retries: true,
    1.retry_policy.num_retries: 5, 1.retry_policy.retry_on: 5xx, 1.timeout: 0s}
- when:
    dial 10.96.0.1:80: [host=old.example]
    dial 192.0.2.1:80: [host=old.example]
    dial 203.0.113.1:80: [host=old.example]
  then: {1.cluster: outbound|80||old.example, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.retries: true, 1.retry_policy.num_retries: 5,
    1.retry_policy.retry_on: 5xx, 1.timeout: 0s}
- when:
    dial 10.96.0.1:80: [host=other.test, host=shop.example]
    dial 192.0.2.1:80: [host=other.test, host=shop.example]
    dial 203.0.113.1:80: [host=other.test, host=shop.example]
  then: {1.cluster: PassthroughCluster, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.timeout: 0s}
- when:
    dial 10.96.0.1:80: [http]
    dial 192.0.2.1:80: [http]
    dial 203.0.113.1:80: [http]
  then: {http: true, http.idle_timeout: 86400s, http_protocol_options.accept_http_10: true, http_protocol_options.header_key_format.stateful_formatter: PreserveCaseFormatterConfig,
    server_header_transformation: PASS_THROUGH}
- when:
    dial 10.96.0.1:80: [sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=old.example, sni=shop.example, tcp, tls]
    dial 192.0.2.1:80: [sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=old.example, sni=shop.example, tcp, tls]
    dial 203.0.113.1:5432: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=old.example, sni=shop.example, tcp, tls]
    dial 203.0.113.1:7: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=old.example, sni=shop.example, tcp, tls]
    dial 203.0.113.1:80: [sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=old.example, sni=shop.example, tcp, tls]
    dial 203.0.113.1:8080: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=old.example, sni=shop.example, tcp, tls]
  then: {tcp.cluster: PassthroughCluster, tcp.idle_timeout: 86400s}
- when:
    dial 192.0.2.1:5432: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=old.example, sni=shop.example, tcp, tls]
  then: {tcp.cluster: outbound|5432||old.example, tcp.idle_timeout: 300s}
edge.shop:
- when:
    cluster: [outbound|5432||old.example]
  then: {dns_jitter: 0.100s, dns_lookup_family: V4_ONLY, dns_refresh_rate: 30s, http.idle_timeout: 300s, lb_policy: LEAST_REQUEST,
    'old.example:5432': 100% of priority 0, respect_dns_ttl: true, type: STRICT_DNS, typed_dns_resolver_config: CaresDnsResolverConfig,
    typed_dns_resolver_config.udp_max_queries: 100, upstream_connection_options.tcp_keepalive.keepalive_probes: 3,
    upstream_connection_options.tcp_keepalive.keepalive_time: 20}
- when:
    cluster: [outbound|80||api.shop.svc.cluster.local]
  then: {'10.0.0.1:80': 100% of priority 0, '10.0.0.1:80.tls.alpn_protocols': istio, '10.0.0.1:80.tls.certificate': default,
    '10.0.0.1:80.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:80.tls.roots': ROOTCA, '10.0.0.1:80.tls.sni': outbound_.80_._.api.shop.svc.cluster.local,
    '10.0.0.1:80.tls.tls_maximum_protocol_version': TLSv1_3, explicit_http_config.http2_protocol_options: true,
    lb_policy: LEAST_REQUEST, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_probes: 3, upstream_connection_options.tcp_keepalive.keepalive_time: 10}
- when:
    cluster: [outbound|80||old.example]
  then: {dns_jitter: 0.100s, dns_lookup_family: V4_ONLY, dns_refresh_rate: 30s, http.idle_timeout: 300s, lb_policy: LEAST_REQUEST,
    'old.example:80': 100% of priority 0, respect_dns_ttl: true, type: STRICT_DNS, typed_dns_resolver_config: CaresDnsResolverConfig,
    typed_dns_resolver_config.udp_max_queries: 100, upstream_connection_options.tcp_keepalive.keepalive_probes: 3,
    upstream_connection_options.tcp_keepalive.keepalive_time: 20}
- when:
    dial 203.0.113.1:8080: [host=api, host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.,
      host=old.example, host=other.test]
  then: {routes: 0}
- when:
    dial 203.0.113.1:8080: [host=shop.example]
  then: {1.cluster: outbound|80||api.shop.svc.cluster.local, 1.match.prefix: /once, 1.max_grpc_timeout: 0s, 1.timeout: 0s,
    2.cluster: outbound|80||api.shop.svc.cluster.local, 2.host_rewrite_literal: api, 2.match.prefix: /, 2.max_grpc_timeout: 0s,
    2.retries: true, 2.retry_policy.num_retries: 5, 2.retry_policy.retry_on: 5xx, 2.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 203.0.113.1:8080: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=old.example, sni=shop.example, tcp, tls]
  then: {append_x_forwarded_port: true, forward_client_cert_details: SANITIZE_SET, http: true, http.idle_timeout: 0s,
    server_name: istio-envoy, set_current_client_cert_details.cert: true, set_current_client_cert_details.dns: true,
    set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true, use_remote_address: true}
