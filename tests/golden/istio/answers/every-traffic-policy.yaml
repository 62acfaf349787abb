# What Istio 1.29.6 does with this mesh. 'make istio-answers' writes it.
api.shop:
- when:
    accept 10.0.0.1:443: [host=other.test]
    accept 10.0.0.1:443 with mesh-http: [host=other.test]
    accept 10.0.0.1:7: [host=other.test]
    accept 10.0.0.1:7 with mesh-http: [host=other.test]
    accept 10.0.0.1:80: [host=other.test]
    accept 10.0.0.1:80 with mesh-http: [host=other.test]
    accept 10.0.0.1:81: [host=other.test]
    accept 10.0.0.1:81 with mesh-http: [host=other.test]
  then: {1.cluster: InboundPassthroughCluster, 1.match.prefix: /, 1.max_stream_duration.grpc_timeout_header_max: 0s,
    1.retry_policy.num_retries: 2, 1.retry_policy.retry_on: reset-before-request, 1.timeout: 0s}
- when:
    accept 10.0.0.1:443: [http]
    accept 10.0.0.1:7: [http]
    accept 10.0.0.1:80: [http]
    accept 10.0.0.1:8080: [http, tcp]
    accept 10.0.0.1:81: [http]
  then: {forward_client_cert_details: APPEND_FORWARD, http: true, server_name: istio-envoy, set_current_client_cert_details.dns: true,
    set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true}
- when:
    accept 10.0.0.1:443: [mesh-http]
    accept 10.0.0.1:7: [mesh-http]
    accept 10.0.0.1:80: [mesh-http]
    accept 10.0.0.1:8080: [mesh-http, mesh-tcp]
    accept 10.0.0.1:81: [mesh-http]
  then: {forward_client_cert_details: APPEND_FORWARD, http: true, server_name: istio-envoy, set_current_client_cert_details.dns: true,
    set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true, tls.alpn_protocols: h2
      http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384 ECDHE-RSA-AES256-GCM-SHA384
      ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256, tls.peer.prefix: 'spiffe://cluster.local/',
    tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.1:443: [mesh-tcp]
    accept 10.0.0.1:7: [mesh-tcp]
    accept 10.0.0.1:80: [mesh-tcp]
    accept 10.0.0.1:81: [mesh-tcp]
  then: {tcp.cluster: InboundPassthroughCluster, tls.alpn_protocols: h2 http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384
      ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256,
    tls.peer.prefix: 'spiffe://cluster.local/', tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.1:443: [silent]
    accept 10.0.0.1:7: [silent]
    accept 10.0.0.1:80: [silent]
    accept 10.0.0.1:8080: [silent]
    accept 10.0.0.1:81: [silent]
    accept 10.0.0.1:90: [silent]
    dial 10.96.0.1:80: [silent]
    dial 203.0.113.1:80: [silent]
    dial 203.0.113.1:81: [silent]
  then: {waits: 0s}
- when:
    accept 10.0.0.1:443: [tcp, tls]
    accept 10.0.0.1:7: [tcp, tls]
    accept 10.0.0.1:80: [tcp, tls]
    accept 10.0.0.1:81: [tcp, tls]
  then: {tcp.cluster: InboundPassthroughCluster}
- when:
    accept 10.0.0.1:8080: [host=other.test]
    accept 10.0.0.1:8080 with mesh-http: [host=other.test]
  then: {1.cluster: inbound|8080||, 1.match.prefix: /, 1.max_stream_duration.grpc_timeout_header_max: 0s, 1.retry_policy.num_retries: 2,
    1.retry_policy.retry_on: reset-before-request, 1.timeout: 0s}
- when:
    accept 10.0.0.1:8080: [tls]
  then: {closed: true}
- when:
    accept 10.0.0.1:90: [http, tcp, tls]
  then: {tcp.cluster: inbound|90||}
- when:
    accept 10.0.0.1:90: [mesh-http, mesh-tcp]
  then: {tcp.cluster: inbound|90||, tls.alpn_protocols: h2 http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384
      ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256,
    tls.peer.prefix: 'spiffe://cluster.local/', tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    cluster: [InboundPassthroughCluster]
  then: {connect_timeout: 3s, http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, upstream_bind_config.source_address.address: 127.0.0.6,
    upstream_bind_config.source_address.port_value: 0, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [PassthroughCluster]
  then: {connect_timeout: 3s, http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [inbound|8080||, inbound|90||]
  then: {connect_timeout: 2s, http.idle_timeout: 12s, http.max_connection_duration: 3600s, http.max_requests_per_connection: 10,
    lb_policy: CLUSTER_PROVIDED, max_connections: 7, max_pending_requests: 8, max_requests: 9, max_retries: 11,
    retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5, type: ORIGINAL_DST, upstream_bind_config.source_address.address: 127.0.0.6,
    upstream_bind_config.source_address.port_value: 0, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|80|client|api.example]
  then: {'10.0.0.1:8080': 75% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_.client_.api.example, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8081': 25% of priority 0, connect_timeout: 3s, lb_policy: LEAST_REQUEST, retry_budget.budget_percent.value: 30.0,
    retry_budget.min_retry_concurrency: 5, type: EDS, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [outbound|80|direct|api.example, outbound|90|direct|api.example]
  then: {connect_timeout: 2s, http.idle_timeout: 12s, http.max_connection_duration: 3600s, http.max_requests_per_connection: 10,
    lb_policy: CLUSTER_PROVIDED, max_connections: 7, max_pending_requests: 8, max_requests: 9, max_retries: 11,
    retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5, type: ORIGINAL_DST, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|80|empty|api.example]
  then: {'10.0.0.1:8080': 100% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_.empty_.api.example, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8081': 100% of priority 1, connect_timeout: 2s, http.idle_timeout: 12s, http.max_connection_duration: 3600s,
    http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST, max_connections: 7, max_pending_requests: 8,
    max_requests: 9, max_retries: 11, outlier_detection.enforcing_success_rate: 0, retry_budget.budget_percent.value: 30.0,
    retry_budget.min_retry_concurrency: 5, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|80|errors|api.example]
  then: {'10.0.0.1:8080': 100% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_.errors_.api.example, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8081': 100% of priority 1, connect_timeout: 2s, healthy_panic_threshold.value: 20.0, http.idle_timeout: 12s,
    http.max_connection_duration: 3600s, http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST, max_connections: 7,
    max_pending_requests: 8, max_requests: 9, max_retries: 11, outlier_detection.consecutive_gateway_failure: 2,
    outlier_detection.enforcing_consecutive_gateway_failure: 100, outlier_detection.enforcing_success_rate: 0, outlier_detection.interval: 3s,
    outlier_detection.max_ejection_percent: 50, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5,
    type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|80|h2|api.example]
  then: {'10.0.0.1:8080': 75% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_.h2_.api.example, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8081': 25% of priority 0, connect_timeout: 3s, explicit_http_config.http2_protocol_options.max_concurrent_streams: 13,
    lb_policy: LEAST_REQUEST, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5, type: EDS}
- when:
    cluster: [outbound|80|local|api.example]
  then: {'10.0.0.1:8080': 100% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_.local_.api.example, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8081': 100% of priority 1, connect_timeout: 2s, http.idle_timeout: 12s, http.max_connection_duration: 3600s,
    http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST, max_connections: 7, max_pending_requests: 8,
    max_requests: 9, max_retries: 11, outlier_detection.consecutive_5xx: 0, outlier_detection.consecutive_local_origin_failure: 4,
    outlier_detection.enforcing_consecutive_5xx: 0, outlier_detection.enforcing_local_origin_success_rate: 0, outlier_detection.enforcing_success_rate: 0,
    outlier_detection.split_external_local_origin_errors: true, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5,
    type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|80|maglev|api.example]
  then: {'10.0.0.1:8080': 75% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_.maglev_.api.example, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8081': 25% of priority 0, connect_timeout: 2s, http.idle_timeout: 12s, http.max_connection_duration: 3600s,
    http.max_requests_per_connection: 10, lb_policy: MAGLEV, maglev_lb_config.table_size: '257', max_connections: 7,
    max_pending_requests: 8, max_requests: 9, max_retries: 11, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5,
    type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|80|mutual|api.example]
  then: {'10.0.0.1:8080': 100% of priority 0, connect_timeout: 2s, http.idle_timeout: 12s, http.max_connection_duration: 3600s,
    http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST, max_connections: 7, max_pending_requests: 8,
    max_requests: 9, max_retries: 11, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5,
    tls.alpn_protocols: istio, tls.certificate: default, tls.peer.exact: 'spiffe://cluster.local/ns/shop/sa/x',
    tls.roots: ROOTCA, tls.sni: other.example, tls.tls_maximum_protocol_version: TLSv1_3, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|80|named|*.none.example]
  then: {connect_timeout: 3s, lb_policy: CLUSTER_PROVIDED, original_dst_lb_config.upstream_port_override: 443, outlier_detection.consecutive_5xx: 2,
    outlier_detection.enforcing_success_rate: 0, tls.roots: 'file-root:/ca.pem', tls.sni: sni.example, tls.tls_maximum_protocol_version: TLSv1_3,
    type: ORIGINAL_DST}
- when:
    cluster: [outbound|80|named|dns.example]
  then: {'a.example:443': 100% of priority 0, 'b.example:443': 100% of priority 1, connect_timeout: 3s, dns_jitter: 0.100s,
    dns_lookup_family: V4_ONLY, dns_refresh_rate: 60s, lb_policy: RANDOM, outlier_detection.consecutive_5xx: 2,
    outlier_detection.enforcing_success_rate: 0, respect_dns_ttl: true, tls.peer.exact: cert.example, tls.roots: 'file-root:/ca.pem',
    tls.sni: sni.example, tls.tls_maximum_protocol_version: TLSv1_3, type: STRICT_DNS, typed_dns_resolver_config: CaresDnsResolverConfig,
    typed_dns_resolver_config.udp_max_queries: 100}
- when:
    cluster: [outbound|80|named|logical.example]
  then: {connect_timeout: 3s, dns_jitter: 0.100s, dns_lookup_family: V4_ONLY, dns_refresh_rate: 60s, lb_policy: RANDOM,
    'logical.example:80': 100% of priority 0, outlier_detection.consecutive_5xx: 2, outlier_detection.enforcing_success_rate: 0,
    respect_dns_ttl: true, tls.roots: 'file-root:/ca.pem', tls.sni: sni.example, tls.tls_maximum_protocol_version: TLSv1_3,
    type: LOGICAL_DNS, typed_dns_resolver_config: CaresDnsResolverConfig, typed_dns_resolver_config.udp_max_queries: 100}
- when:
    cluster: [outbound|80|old-warm|api.example]
  then: {'10.0.0.1:8080': 75% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_.old-warm_.api.example, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8081': 25% of priority 0, connect_timeout: 2s, http.idle_timeout: 12s, http.max_connection_duration: 3600s,
    http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST, least_request_lb_config.slow_start_config.slow_start_window: 20s,
    max_connections: 7, max_pending_requests: 8, max_requests: 9, max_retries: 11, retry_budget.budget_percent.value: 30.0,
    retry_budget.min_retry_concurrency: 5, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|80|plain|api.example]
  then: {'10.0.0.1:8080': 75% of priority 0, '10.0.0.2:8081': 25% of priority 0, connect_timeout: 2s, http.idle_timeout: 12s,
    http.max_connection_duration: 3600s, http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST, max_connections: 7,
    max_pending_requests: 8, max_requests: 9, max_retries: 11, proxy_protocol: V2, retry_budget.budget_percent.value: 30.0,
    retry_budget.min_retry_concurrency: 5, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|80|port|api.example]
  then: {'10.0.0.1:8080': 75% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_.port_.api.example, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8081': 25% of priority 0, connect_timeout: 3s, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5,
    type: EDS}
- when:
    cluster: [outbound|80|random|api.example]
  then: {'10.0.0.1:8080': 75% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_.random_.api.example, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8081': 25% of priority 0, connect_timeout: 2s, http.idle_timeout: 12s, http.max_connection_duration: 3600s,
    http.max_requests_per_connection: 10, lb_policy: RANDOM, max_connections: 7, max_pending_requests: 8, max_requests: 9,
    max_retries: 11, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5, type: EDS,
    upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|80|ranked|api.example]
  then: {'10.0.0.1:8080': 100% of priority 1, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_.ranked_.api.example, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8081': 100% of priority 0, connect_timeout: 2s, http.idle_timeout: 12s, http.max_connection_duration: 3600s,
    http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST, max_connections: 7, max_pending_requests: 8,
    max_requests: 9, max_retries: 11, outlier_detection.enforcing_success_rate: 0, retry_budget.budget_percent.value: 30.0,
    retry_budget.min_retry_concurrency: 5, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|80|ring|api.example]
  then: {'10.0.0.1:8080': 75% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_.ring_.api.example, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8081': 25% of priority 0, connect_timeout: 2s, http.idle_timeout: 12s, http.max_connection_duration: 3600s,
    http.max_requests_per_connection: 10, lb_policy: RING_HASH, max_connections: 7, max_pending_requests: 8, max_requests: 9,
    max_retries: 11, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5, ring_hash_lb_config.minimum_ring_size: '64',
    type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|80|spread|api.example]
  then: {'10.0.0.1:8080': 70% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_.spread_.api.example, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8081': 30% of priority 0, connect_timeout: 2s, http.idle_timeout: 12s, http.max_connection_duration: 3600s,
    http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST, max_connections: 7, max_pending_requests: 8,
    max_requests: 9, max_retries: 11, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5,
    type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|80|unverified|*.none.example]
  then: {connect_timeout: 3s, lb_policy: CLUSTER_PROVIDED, original_dst_lb_config.upstream_port_override: 443, outlier_detection.consecutive_5xx: 2,
    outlier_detection.enforcing_success_rate: 0, tls.tls_maximum_protocol_version: TLSv1_3, type: ORIGINAL_DST,
    upstream_http_protocol_options.auto_sni: true}
- when:
    cluster: [outbound|80|unverified|dns.example]
  then: {'a.example:443': 100% of priority 0, connect_timeout: 3s, dns_jitter: 0.100s, dns_lookup_family: V4_ONLY,
    dns_refresh_rate: 60s, lb_policy: LEAST_REQUEST, outlier_detection.consecutive_5xx: 2, outlier_detection.enforcing_success_rate: 0,
    respect_dns_ttl: true, tls.tls_maximum_protocol_version: TLSv1_3, type: STRICT_DNS, typed_dns_resolver_config: CaresDnsResolverConfig,
    typed_dns_resolver_config.udp_max_queries: 100, upstream_http_protocol_options.auto_sni: true}
- when:
    cluster: [outbound|80|warm|api.example]
  then: {'10.0.0.1:8080': 75% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_.warm_.api.example, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8081': 25% of priority 0, connect_timeout: 2s, http.idle_timeout: 12s, http.max_connection_duration: 3600s,
    http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST, least_request_lb_config.slow_start_config.aggression.default_value: 2.0,
    least_request_lb_config.slow_start_config.min_weight_percent.value: 5.0, least_request_lb_config.slow_start_config.slow_start_window: 20s,
    max_connections: 7, max_pending_requests: 8, max_requests: 9, max_retries: 11, retry_budget.budget_percent.value: 30.0,
    retry_budget.min_retry_concurrency: 5, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|80||*.none.example]
  then: {connect_timeout: 3s, lb_policy: CLUSTER_PROVIDED, original_dst_lb_config.upstream_port_override: 443, outlier_detection.consecutive_5xx: 2,
    outlier_detection.enforcing_success_rate: 0, tls.roots: 'file-root:system', tls.tls_maximum_protocol_version: TLSv1_3,
    type: ORIGINAL_DST, upstream_http_protocol_options.auto_san_validation: true, upstream_http_protocol_options.auto_sni: true}
- when:
    cluster: [outbound|80||api.example]
  then: {'10.0.0.1:8080': 75% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_._.api.example, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8081': 25% of priority 0, connect_timeout: 2s, http.idle_timeout: 12s, http.max_connection_duration: 3600s,
    http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST, max_connections: 7, max_pending_requests: 8,
    max_requests: 9, max_retries: 11, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5,
    type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|80||dns.example]
  then: {'a.example:443': 100% of priority 0, 'b.example:443': 100% of priority 1, connect_timeout: 3s, dns_jitter: 0.100s,
    dns_lookup_family: V4_ONLY, dns_refresh_rate: 60s, lb_policy: LEAST_REQUEST, outlier_detection.consecutive_5xx: 2,
    outlier_detection.enforcing_success_rate: 0, respect_dns_ttl: true, tls.peer.exact: cert.example, tls.roots: 'file-root:system',
    tls.tls_maximum_protocol_version: TLSv1_3, type: STRICT_DNS, typed_dns_resolver_config: CaresDnsResolverConfig,
    typed_dns_resolver_config.udp_max_queries: 100, upstream_http_protocol_options.auto_san_validation: true, upstream_http_protocol_options.auto_sni: true}
- when:
    cluster: [outbound|80||logical.example]
  then: {connect_timeout: 3s, dns_jitter: 0.100s, dns_lookup_family: V4_ONLY, dns_refresh_rate: 60s, lb_policy: LEAST_REQUEST,
    'logical.example:80': 100% of priority 0, outlier_detection.consecutive_5xx: 2, outlier_detection.enforcing_success_rate: 0,
    respect_dns_ttl: true, tls.roots: 'file-root:system', tls.tls_maximum_protocol_version: TLSv1_3, type: LOGICAL_DNS,
    typed_dns_resolver_config: CaresDnsResolverConfig, typed_dns_resolver_config.udp_max_queries: 100, upstream_http_protocol_options.auto_san_validation: true,
    upstream_http_protocol_options.auto_sni: true}
- when:
    cluster: [outbound|81|named|dns.example]
  then: {'a.example:81': 100% of priority 0, 'b.example:81': 100% of priority 1, connect_timeout: 3s, dns_jitter: 0.100s,
    dns_lookup_family: V4_ONLY, dns_refresh_rate: 60s, explicit_http_config.http2_protocol_options: true, lb_policy: RANDOM,
    outlier_detection.consecutive_5xx: 2, outlier_detection.enforcing_success_rate: 0, respect_dns_ttl: true, tls.alpn_protocols: h2,
    tls.peer.exact: cert.example, tls.roots: 'file-root:/ca.pem', tls.sni: sni.example, tls.tls_maximum_protocol_version: TLSv1_3,
    type: STRICT_DNS, typed_dns_resolver_config: CaresDnsResolverConfig, typed_dns_resolver_config.udp_max_queries: 100}
- when:
    cluster: [outbound|81|unverified|dns.example]
  then: {'a.example:81': 100% of priority 0, connect_timeout: 3s, dns_jitter: 0.100s, dns_lookup_family: V4_ONLY,
    dns_refresh_rate: 60s, explicit_http_config.http2_protocol_options: true, lb_policy: LEAST_REQUEST, outlier_detection.consecutive_5xx: 2,
    outlier_detection.enforcing_success_rate: 0, respect_dns_ttl: true, tls.alpn_protocols: h2, tls.tls_maximum_protocol_version: TLSv1_3,
    type: STRICT_DNS, typed_dns_resolver_config: CaresDnsResolverConfig, typed_dns_resolver_config.udp_max_queries: 100,
    upstream_http_protocol_options.auto_sni: true}
- when:
    cluster: [outbound|81||dns.example]
  then: {'a.example:81': 100% of priority 0, 'b.example:81': 100% of priority 1, connect_timeout: 3s, dns_jitter: 0.100s,
    dns_lookup_family: V4_ONLY, dns_refresh_rate: 60s, explicit_http_config.http2_protocol_options: true, lb_policy: LEAST_REQUEST,
    outlier_detection.consecutive_5xx: 2, outlier_detection.enforcing_success_rate: 0, respect_dns_ttl: true, tls.alpn_protocols: h2,
    tls.peer.exact: cert.example, tls.roots: 'file-root:system', tls.tls_maximum_protocol_version: TLSv1_3, type: STRICT_DNS,
    typed_dns_resolver_config: CaresDnsResolverConfig, typed_dns_resolver_config.udp_max_queries: 100, upstream_http_protocol_options.auto_san_validation: true,
    upstream_http_protocol_options.auto_sni: true}
- when:
    cluster: [outbound|90|client|api.example]
  then: {'10.0.0.1:90': 75% of priority 0, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_.client_.api.example,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:90': 25% of priority 0, connect_timeout: 3s,
    lb_policy: LEAST_REQUEST, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5, type: EDS,
    use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [outbound|90|empty|api.example]
  then: {'10.0.0.1:90': 100% of priority 0, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_.empty_.api.example,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:90': 100% of priority 1, connect_timeout: 2s,
    http.idle_timeout: 12s, http.max_connection_duration: 3600s, http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST,
    max_connections: 7, max_pending_requests: 8, max_requests: 9, max_retries: 11, outlier_detection.enforcing_success_rate: 0,
    retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|90|errors|api.example]
  then: {'10.0.0.1:90': 100% of priority 0, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_.errors_.api.example,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:90': 100% of priority 1, connect_timeout: 2s,
    healthy_panic_threshold.value: 20.0, http.idle_timeout: 12s, http.max_connection_duration: 3600s, http.max_requests_per_connection: 10,
    lb_policy: LEAST_REQUEST, max_connections: 7, max_pending_requests: 8, max_requests: 9, max_retries: 11, outlier_detection.consecutive_gateway_failure: 2,
    outlier_detection.enforcing_consecutive_gateway_failure: 100, outlier_detection.enforcing_success_rate: 0, outlier_detection.interval: 3s,
    outlier_detection.max_ejection_percent: 50, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5,
    type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|90|h2|api.example]
  then: {'10.0.0.1:90': 75% of priority 0, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_.h2_.api.example,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:90': 25% of priority 0, connect_timeout: 3s,
    explicit_http_config.http2_protocol_options.max_concurrent_streams: 13, lb_policy: LEAST_REQUEST, retry_budget.budget_percent.value: 30.0,
    retry_budget.min_retry_concurrency: 5, type: EDS}
- when:
    cluster: [outbound|90|local|api.example]
  then: {'10.0.0.1:90': 100% of priority 0, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_.local_.api.example,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:90': 100% of priority 1, connect_timeout: 2s,
    http.idle_timeout: 12s, http.max_connection_duration: 3600s, http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST,
    max_connections: 7, max_pending_requests: 8, max_requests: 9, max_retries: 11, outlier_detection.consecutive_5xx: 0,
    outlier_detection.consecutive_local_origin_failure: 4, outlier_detection.enforcing_consecutive_5xx: 0, outlier_detection.enforcing_local_origin_success_rate: 0,
    outlier_detection.enforcing_success_rate: 0, outlier_detection.split_external_local_origin_errors: true, retry_budget.budget_percent.value: 30.0,
    retry_budget.min_retry_concurrency: 5, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|90|maglev|api.example]
  then: {'10.0.0.1:90': 75% of priority 0, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_.maglev_.api.example,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:90': 25% of priority 0, connect_timeout: 2s,
    http.idle_timeout: 12s, http.max_connection_duration: 3600s, http.max_requests_per_connection: 10, lb_policy: MAGLEV,
    maglev_lb_config.table_size: '257', max_connections: 7, max_pending_requests: 8, max_requests: 9, max_retries: 11,
    retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|90|mutual|api.example]
  then: {'10.0.0.1:90': 100% of priority 0, connect_timeout: 2s, http.idle_timeout: 12s, http.max_connection_duration: 3600s,
    http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST, max_connections: 7, max_pending_requests: 8,
    max_requests: 9, max_retries: 11, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5,
    tls.alpn_protocols: istio, tls.certificate: default, tls.peer.exact: 'spiffe://cluster.local/ns/shop/sa/x',
    tls.roots: ROOTCA, tls.sni: other.example, tls.tls_maximum_protocol_version: TLSv1_3, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|90|old-warm|api.example]
  then: {'10.0.0.1:90': 75% of priority 0, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_.old-warm_.api.example,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:90': 25% of priority 0, connect_timeout: 2s,
    http.idle_timeout: 12s, http.max_connection_duration: 3600s, http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST,
    least_request_lb_config.slow_start_config.slow_start_window: 20s, max_connections: 7, max_pending_requests: 8,
    max_requests: 9, max_retries: 11, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5,
    type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|90|plain|api.example]
  then: {'10.0.0.1:90': 75% of priority 0, '10.0.0.2:90': 25% of priority 0, connect_timeout: 2s, http.idle_timeout: 12s,
    http.max_connection_duration: 3600s, http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST, max_connections: 7,
    max_pending_requests: 8, max_requests: 9, max_retries: 11, proxy_protocol: V2, retry_budget.budget_percent.value: 30.0,
    retry_budget.min_retry_concurrency: 5, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|90|port|api.example]
  then: {'10.0.0.1:90': 75% of priority 0, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_.port_.api.example,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:90': 25% of priority 0, connect_timeout: 2s,
    http.idle_timeout: 12s, http.max_connection_duration: 3600s, http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST,
    max_connections: 7, max_pending_requests: 8, max_requests: 9, max_retries: 11, retry_budget.budget_percent.value: 30.0,
    retry_budget.min_retry_concurrency: 5, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|90|random|api.example]
  then: {'10.0.0.1:90': 75% of priority 0, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_.random_.api.example,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:90': 25% of priority 0, connect_timeout: 2s,
    http.idle_timeout: 12s, http.max_connection_duration: 3600s, http.max_requests_per_connection: 10, lb_policy: RANDOM,
    max_connections: 7, max_pending_requests: 8, max_requests: 9, max_retries: 11, retry_budget.budget_percent.value: 30.0,
    retry_budget.min_retry_concurrency: 5, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|90|ranked|api.example]
  then: {'10.0.0.1:90': 100% of priority 1, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_.ranked_.api.example,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:90': 100% of priority 0, connect_timeout: 2s,
    http.idle_timeout: 12s, http.max_connection_duration: 3600s, http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST,
    max_connections: 7, max_pending_requests: 8, max_requests: 9, max_retries: 11, outlier_detection.enforcing_success_rate: 0,
    retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|90|ring|api.example]
  then: {'10.0.0.1:90': 75% of priority 0, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_.ring_.api.example,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:90': 25% of priority 0, connect_timeout: 2s,
    http.idle_timeout: 12s, http.max_connection_duration: 3600s, http.max_requests_per_connection: 10, lb_policy: RING_HASH,
    max_connections: 7, max_pending_requests: 8, max_requests: 9, max_retries: 11, retry_budget.budget_percent.value: 30.0,
    retry_budget.min_retry_concurrency: 5, ring_hash_lb_config.minimum_ring_size: '64', type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|90|spread|api.example]
  then: {'10.0.0.1:90': 70% of priority 0, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_.spread_.api.example,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:90': 30% of priority 0, connect_timeout: 2s,
    http.idle_timeout: 12s, http.max_connection_duration: 3600s, http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST,
    max_connections: 7, max_pending_requests: 8, max_requests: 9, max_retries: 11, retry_budget.budget_percent.value: 30.0,
    retry_budget.min_retry_concurrency: 5, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|90|warm|api.example]
  then: {'10.0.0.1:90': 75% of priority 0, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_.warm_.api.example,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:90': 25% of priority 0, connect_timeout: 2s,
    http.idle_timeout: 12s, http.max_connection_duration: 3600s, http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST,
    least_request_lb_config.slow_start_config.aggression.default_value: 2.0, least_request_lb_config.slow_start_config.min_weight_percent.value: 5.0,
    least_request_lb_config.slow_start_config.slow_start_window: 20s, max_connections: 7, max_pending_requests: 8,
    max_requests: 9, max_retries: 11, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5,
    type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|90||api.example]
  then: {'10.0.0.1:90': 75% of priority 0, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_._.api.example,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:90': 25% of priority 0, connect_timeout: 2s,
    http.idle_timeout: 12s, http.max_connection_duration: 3600s, http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST,
    max_connections: 7, max_pending_requests: 8, max_requests: 9, max_retries: 11, retry_budget.budget_percent.value: 30.0,
    retry_budget.min_retry_concurrency: 5, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    dial 10.96.0.1:80: [host=a.none.example]
    dial 203.0.113.1:80: [host=a.none.example]
  then: {1.cluster: outbound|80||*.none.example, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.retries: true, 1.timeout: 0s,
    include_request_attempt_count: true}
- when:
    dial 10.96.0.1:80: [host=api.example]
    dial 203.0.113.1:80: [host=api.example]
  then: {1.cluster: outbound|80||api.example, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.retries: true, 1.timeout: 0s,
    include_request_attempt_count: true}
- when:
    dial 10.96.0.1:80: [host=dns.example]
    dial 203.0.113.1:80: [host=dns.example]
  then: {1.cluster: outbound|80||dns.example, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.retries: true, 1.timeout: 0s,
    include_request_attempt_count: true}
- when:
    dial 10.96.0.1:80: [host=logical.example]
    dial 203.0.113.1:80: [host=logical.example]
  then: {1.cluster: outbound|80||logical.example, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.retries: true, 1.timeout: 0s,
    include_request_attempt_count: true}
- when:
    dial 10.96.0.1:80: [host=other.test]
    dial 203.0.113.1:80: [host=other.test]
    dial 203.0.113.1:81: [host=a.none.example, host=api.example, host=logical.example, host=other.test]
  then: {1.cluster: PassthroughCluster, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.96.0.1:80: [http]
    dial 203.0.113.1:80: [http]
    dial 203.0.113.1:81: [http]
  then: {http: true}
- when:
    dial 10.96.0.1:80: [sni=a.none.example, sni=api.example, sni=dns.example, sni=logical.example, tcp, tls]
    dial 203.0.113.1:443: [http, silent, sni=a.none.example, sni=api.example, sni=dns.example, sni=logical.example,
      tcp, tls]
    dial 203.0.113.1:7: [http, silent, sni=a.none.example, sni=api.example, sni=dns.example, sni=logical.example,
      tcp, tls]
    dial 203.0.113.1:80: [sni=a.none.example, sni=api.example, sni=dns.example, sni=logical.example, tcp, tls]
    dial 203.0.113.1:8080: [http, silent, sni=a.none.example, sni=api.example, sni=dns.example, sni=logical.example,
      tcp, tls]
    dial 203.0.113.1:81: [sni=a.none.example, sni=api.example, sni=dns.example, sni=logical.example, tcp, tls]
    dial 203.0.113.1:90: [http, silent, sni=a.none.example, sni=api.example, sni=dns.example, sni=logical.example,
      tcp, tls]
  then: {tcp.cluster: PassthroughCluster}
- when:
    dial 10.96.0.1:90: [http, silent, sni=a.none.example, sni=api.example, sni=dns.example, sni=logical.example,
      tcp, tls]
  then: {tcp.cluster: outbound|90||api.example, tcp.idle_timeout: 300s, tcp.max_downstream_connection_duration: 3600s}
- when:
    dial 203.0.113.1:81: [host=dns.example]
  then: {1.cluster: outbound|81||dns.example, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.retries: true, 1.timeout: 0s,
    include_request_attempt_count: true}
edge.shop:
- when:
    cluster: [outbound|80|client|api.example]
  then: {'10.0.0.1:8080': 75% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_.client_.api.example, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8081': 25% of priority 0, connect_timeout: 3s, lb_policy: LEAST_REQUEST, retry_budget.budget_percent.value: 30.0,
    retry_budget.min_retry_concurrency: 5, type: EDS, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [outbound|80|direct|api.example, outbound|90|direct|api.example]
  then: {connect_timeout: 2s, http.idle_timeout: 12s, http.max_connection_duration: 3600s, http.max_requests_per_connection: 10,
    lb_policy: CLUSTER_PROVIDED, max_connections: 7, max_pending_requests: 8, max_requests: 9, max_retries: 11,
    retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5, type: ORIGINAL_DST, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|80|empty|api.example]
  then: {'10.0.0.1:8080': 75% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_.empty_.api.example, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8081': 25% of priority 0, connect_timeout: 2s, http.idle_timeout: 12s, http.max_connection_duration: 3600s,
    http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST, max_connections: 7, max_pending_requests: 8,
    max_requests: 9, max_retries: 11, outlier_detection.enforcing_success_rate: 0, retry_budget.budget_percent.value: 30.0,
    retry_budget.min_retry_concurrency: 5, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|80|errors|api.example]
  then: {'10.0.0.1:8080': 75% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_.errors_.api.example, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8081': 25% of priority 0, connect_timeout: 2s, healthy_panic_threshold.value: 20.0, http.idle_timeout: 12s,
    http.max_connection_duration: 3600s, http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST, max_connections: 7,
    max_pending_requests: 8, max_requests: 9, max_retries: 11, outlier_detection.consecutive_gateway_failure: 2,
    outlier_detection.enforcing_consecutive_gateway_failure: 100, outlier_detection.enforcing_success_rate: 0, outlier_detection.interval: 3s,
    outlier_detection.max_ejection_percent: 50, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5,
    type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|80|h2|api.example]
  then: {'10.0.0.1:8080': 75% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_.h2_.api.example, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8081': 25% of priority 0, connect_timeout: 3s, explicit_http_config.http2_protocol_options.max_concurrent_streams: 13,
    lb_policy: LEAST_REQUEST, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5, type: EDS}
- when:
    cluster: [outbound|80|local|api.example]
  then: {'10.0.0.1:8080': 75% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_.local_.api.example, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8081': 25% of priority 0, connect_timeout: 2s, http.idle_timeout: 12s, http.max_connection_duration: 3600s,
    http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST, max_connections: 7, max_pending_requests: 8,
    max_requests: 9, max_retries: 11, outlier_detection.consecutive_5xx: 0, outlier_detection.consecutive_local_origin_failure: 4,
    outlier_detection.enforcing_consecutive_5xx: 0, outlier_detection.enforcing_local_origin_success_rate: 0, outlier_detection.enforcing_success_rate: 0,
    outlier_detection.split_external_local_origin_errors: true, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5,
    type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|80|maglev|api.example]
  then: {'10.0.0.1:8080': 75% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_.maglev_.api.example, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8081': 25% of priority 0, connect_timeout: 2s, http.idle_timeout: 12s, http.max_connection_duration: 3600s,
    http.max_requests_per_connection: 10, lb_policy: MAGLEV, maglev_lb_config.table_size: '257', max_connections: 7,
    max_pending_requests: 8, max_requests: 9, max_retries: 11, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5,
    type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|80|mutual|api.example]
  then: {'10.0.0.1:8080': 100% of priority 0, connect_timeout: 2s, http.idle_timeout: 12s, http.max_connection_duration: 3600s,
    http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST, max_connections: 7, max_pending_requests: 8,
    max_requests: 9, max_retries: 11, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5,
    tls.alpn_protocols: istio, tls.certificate: default, tls.peer.exact: 'spiffe://cluster.local/ns/shop/sa/x',
    tls.roots: ROOTCA, tls.sni: other.example, tls.tls_maximum_protocol_version: TLSv1_3, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|80|named|*.none.example]
  then: {connect_timeout: 3s, lb_policy: RANDOM, outlier_detection.consecutive_5xx: 2, outlier_detection.enforcing_success_rate: 0,
    tls.roots: 'file-root:/ca.pem', tls.sni: sni.example, tls.tls_maximum_protocol_version: TLSv1_3, type: EDS}
- when:
    cluster: [outbound|80|named|dns.example]
  then: {'a.example:443': 67% of priority 0, 'b.example:443': 33% of priority 0, connect_timeout: 3s, dns_jitter: 0.100s,
    dns_lookup_family: V4_ONLY, dns_refresh_rate: 60s, lb_policy: RANDOM, outlier_detection.consecutive_5xx: 2,
    outlier_detection.enforcing_success_rate: 0, respect_dns_ttl: true, tls.peer.exact: cert.example, tls.roots: 'file-root:/ca.pem',
    tls.sni: sni.example, tls.tls_maximum_protocol_version: TLSv1_3, type: STRICT_DNS, typed_dns_resolver_config: CaresDnsResolverConfig,
    typed_dns_resolver_config.udp_max_queries: 100}
- when:
    cluster: [outbound|80|named|logical.example]
  then: {connect_timeout: 3s, dns_jitter: 0.100s, dns_lookup_family: V4_ONLY, dns_refresh_rate: 60s, lb_policy: RANDOM,
    'logical.example:80': 100% of priority 0, outlier_detection.consecutive_5xx: 2, outlier_detection.enforcing_success_rate: 0,
    respect_dns_ttl: true, tls.roots: 'file-root:/ca.pem', tls.sni: sni.example, tls.tls_maximum_protocol_version: TLSv1_3,
    type: LOGICAL_DNS, typed_dns_resolver_config: CaresDnsResolverConfig, typed_dns_resolver_config.udp_max_queries: 100}
- when:
    cluster: [outbound|80|old-warm|api.example]
  then: {'10.0.0.1:8080': 75% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_.old-warm_.api.example, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8081': 25% of priority 0, connect_timeout: 2s, http.idle_timeout: 12s, http.max_connection_duration: 3600s,
    http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST, least_request_lb_config.slow_start_config.slow_start_window: 20s,
    max_connections: 7, max_pending_requests: 8, max_requests: 9, max_retries: 11, retry_budget.budget_percent.value: 30.0,
    retry_budget.min_retry_concurrency: 5, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|80|plain|api.example]
  then: {'10.0.0.1:8080': 75% of priority 0, '10.0.0.2:8081': 25% of priority 0, connect_timeout: 2s, http.idle_timeout: 12s,
    http.max_connection_duration: 3600s, http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST, max_connections: 7,
    max_pending_requests: 8, max_requests: 9, max_retries: 11, proxy_protocol: V2, retry_budget.budget_percent.value: 30.0,
    retry_budget.min_retry_concurrency: 5, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|80|port|api.example]
  then: {'10.0.0.1:8080': 75% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_.port_.api.example, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8081': 25% of priority 0, connect_timeout: 3s, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5,
    type: EDS}
- when:
    cluster: [outbound|80|random|api.example]
  then: {'10.0.0.1:8080': 75% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_.random_.api.example, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8081': 25% of priority 0, connect_timeout: 2s, http.idle_timeout: 12s, http.max_connection_duration: 3600s,
    http.max_requests_per_connection: 10, lb_policy: RANDOM, max_connections: 7, max_pending_requests: 8, max_requests: 9,
    max_retries: 11, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5, type: EDS,
    upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|80|ranked|api.example]
  then: {'10.0.0.1:8080': 100% of priority 1, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_.ranked_.api.example, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8081': 100% of priority 0, connect_timeout: 2s, http.idle_timeout: 12s, http.max_connection_duration: 3600s,
    http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST, max_connections: 7, max_pending_requests: 8,
    max_requests: 9, max_retries: 11, outlier_detection.enforcing_success_rate: 0, retry_budget.budget_percent.value: 30.0,
    retry_budget.min_retry_concurrency: 5, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|80|ring|api.example]
  then: {'10.0.0.1:8080': 75% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_.ring_.api.example, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8081': 25% of priority 0, connect_timeout: 2s, http.idle_timeout: 12s, http.max_connection_duration: 3600s,
    http.max_requests_per_connection: 10, lb_policy: RING_HASH, max_connections: 7, max_pending_requests: 8, max_requests: 9,
    max_retries: 11, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5, ring_hash_lb_config.minimum_ring_size: '64',
    type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|80|spread|api.example]
  then: {'10.0.0.1:8080': 75% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_.spread_.api.example, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8081': 25% of priority 0, connect_timeout: 2s, http.idle_timeout: 12s, http.max_connection_duration: 3600s,
    http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST, max_connections: 7, max_pending_requests: 8,
    max_requests: 9, max_retries: 11, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5,
    type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|80|unverified|*.none.example]
  then: {connect_timeout: 3s, lb_policy: LEAST_REQUEST, outlier_detection.consecutive_5xx: 2, outlier_detection.enforcing_success_rate: 0,
    tls.tls_maximum_protocol_version: TLSv1_3, type: EDS, upstream_http_protocol_options.auto_sni: true}
- when:
    cluster: [outbound|80|unverified|dns.example]
  then: {'a.example:443': 100% of priority 0, connect_timeout: 3s, dns_jitter: 0.100s, dns_lookup_family: V4_ONLY,
    dns_refresh_rate: 60s, lb_policy: LEAST_REQUEST, outlier_detection.consecutive_5xx: 2, outlier_detection.enforcing_success_rate: 0,
    respect_dns_ttl: true, tls.tls_maximum_protocol_version: TLSv1_3, type: STRICT_DNS, typed_dns_resolver_config: CaresDnsResolverConfig,
    typed_dns_resolver_config.udp_max_queries: 100, upstream_http_protocol_options.auto_sni: true}
- when:
    cluster: [outbound|80|warm|api.example]
  then: {'10.0.0.1:8080': 75% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_.warm_.api.example, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8081': 25% of priority 0, connect_timeout: 2s, http.idle_timeout: 12s, http.max_connection_duration: 3600s,
    http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST, least_request_lb_config.slow_start_config.aggression.default_value: 2.0,
    least_request_lb_config.slow_start_config.min_weight_percent.value: 5.0, least_request_lb_config.slow_start_config.slow_start_window: 20s,
    max_connections: 7, max_pending_requests: 8, max_requests: 9, max_retries: 11, retry_budget.budget_percent.value: 30.0,
    retry_budget.min_retry_concurrency: 5, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|80||*.none.example]
  then: {connect_timeout: 3s, lb_policy: LEAST_REQUEST, outlier_detection.consecutive_5xx: 2, outlier_detection.enforcing_success_rate: 0,
    tls.roots: 'file-root:system', tls.tls_maximum_protocol_version: TLSv1_3, type: EDS, upstream_http_protocol_options.auto_san_validation: true,
    upstream_http_protocol_options.auto_sni: true}
- when:
    cluster: [outbound|80||api.example]
  then: {'10.0.0.1:8080': 75% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_._.api.example, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8081': 25% of priority 0, connect_timeout: 2s, http.idle_timeout: 12s, http.max_connection_duration: 3600s,
    http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST, max_connections: 7, max_pending_requests: 8,
    max_requests: 9, max_retries: 11, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5,
    type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|80||dns.example]
  then: {'a.example:443': 67% of priority 0, 'b.example:443': 33% of priority 0, connect_timeout: 3s, dns_jitter: 0.100s,
    dns_lookup_family: V4_ONLY, dns_refresh_rate: 60s, lb_policy: LEAST_REQUEST, outlier_detection.consecutive_5xx: 2,
    outlier_detection.enforcing_success_rate: 0, respect_dns_ttl: true, tls.peer.exact: cert.example, tls.roots: 'file-root:system',
    tls.tls_maximum_protocol_version: TLSv1_3, type: STRICT_DNS, typed_dns_resolver_config: CaresDnsResolverConfig,
    typed_dns_resolver_config.udp_max_queries: 100, upstream_http_protocol_options.auto_san_validation: true, upstream_http_protocol_options.auto_sni: true}
- when:
    cluster: [outbound|80||logical.example]
  then: {connect_timeout: 3s, dns_jitter: 0.100s, dns_lookup_family: V4_ONLY, dns_refresh_rate: 60s, lb_policy: LEAST_REQUEST,
    'logical.example:80': 100% of priority 0, outlier_detection.consecutive_5xx: 2, outlier_detection.enforcing_success_rate: 0,
    respect_dns_ttl: true, tls.roots: 'file-root:system', tls.tls_maximum_protocol_version: TLSv1_3, type: LOGICAL_DNS,
    typed_dns_resolver_config: CaresDnsResolverConfig, typed_dns_resolver_config.udp_max_queries: 100, upstream_http_protocol_options.auto_san_validation: true,
    upstream_http_protocol_options.auto_sni: true}
- when:
    cluster: [outbound|81|named|dns.example]
  then: {'a.example:81': 67% of priority 0, 'b.example:81': 33% of priority 0, connect_timeout: 3s, dns_jitter: 0.100s,
    dns_lookup_family: V4_ONLY, dns_refresh_rate: 60s, explicit_http_config.http2_protocol_options: true, lb_policy: RANDOM,
    outlier_detection.consecutive_5xx: 2, outlier_detection.enforcing_success_rate: 0, respect_dns_ttl: true, tls.alpn_protocols: h2,
    tls.peer.exact: cert.example, tls.roots: 'file-root:/ca.pem', tls.sni: sni.example, tls.tls_maximum_protocol_version: TLSv1_3,
    type: STRICT_DNS, typed_dns_resolver_config: CaresDnsResolverConfig, typed_dns_resolver_config.udp_max_queries: 100}
- when:
    cluster: [outbound|81|unverified|dns.example]
  then: {'a.example:81': 100% of priority 0, connect_timeout: 3s, dns_jitter: 0.100s, dns_lookup_family: V4_ONLY,
    dns_refresh_rate: 60s, explicit_http_config.http2_protocol_options: true, lb_policy: LEAST_REQUEST, outlier_detection.consecutive_5xx: 2,
    outlier_detection.enforcing_success_rate: 0, respect_dns_ttl: true, tls.alpn_protocols: h2, tls.tls_maximum_protocol_version: TLSv1_3,
    type: STRICT_DNS, typed_dns_resolver_config: CaresDnsResolverConfig, typed_dns_resolver_config.udp_max_queries: 100,
    upstream_http_protocol_options.auto_sni: true}
- when:
    cluster: [outbound|81||dns.example]
  then: {'a.example:81': 67% of priority 0, 'b.example:81': 33% of priority 0, connect_timeout: 3s, dns_jitter: 0.100s,
    dns_lookup_family: V4_ONLY, dns_refresh_rate: 60s, explicit_http_config.http2_protocol_options: true, lb_policy: LEAST_REQUEST,
    outlier_detection.consecutive_5xx: 2, outlier_detection.enforcing_success_rate: 0, respect_dns_ttl: true, tls.alpn_protocols: h2,
    tls.peer.exact: cert.example, tls.roots: 'file-root:system', tls.tls_maximum_protocol_version: TLSv1_3, type: STRICT_DNS,
    typed_dns_resolver_config: CaresDnsResolverConfig, typed_dns_resolver_config.udp_max_queries: 100, upstream_http_protocol_options.auto_san_validation: true,
    upstream_http_protocol_options.auto_sni: true}
- when:
    cluster: [outbound|90|client|api.example]
  then: {'10.0.0.1:90': 75% of priority 0, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_.client_.api.example,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:90': 25% of priority 0, connect_timeout: 3s,
    lb_policy: LEAST_REQUEST, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5, type: EDS,
    use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [outbound|90|empty|api.example]
  then: {'10.0.0.1:90': 75% of priority 0, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_.empty_.api.example,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:90': 25% of priority 0, connect_timeout: 2s,
    http.idle_timeout: 12s, http.max_connection_duration: 3600s, http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST,
    max_connections: 7, max_pending_requests: 8, max_requests: 9, max_retries: 11, outlier_detection.enforcing_success_rate: 0,
    retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|90|errors|api.example]
  then: {'10.0.0.1:90': 75% of priority 0, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_.errors_.api.example,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:90': 25% of priority 0, connect_timeout: 2s,
    healthy_panic_threshold.value: 20.0, http.idle_timeout: 12s, http.max_connection_duration: 3600s, http.max_requests_per_connection: 10,
    lb_policy: LEAST_REQUEST, max_connections: 7, max_pending_requests: 8, max_requests: 9, max_retries: 11, outlier_detection.consecutive_gateway_failure: 2,
    outlier_detection.enforcing_consecutive_gateway_failure: 100, outlier_detection.enforcing_success_rate: 0, outlier_detection.interval: 3s,
    outlier_detection.max_ejection_percent: 50, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5,
    type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|90|h2|api.example]
  then: {'10.0.0.1:90': 75% of priority 0, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_.h2_.api.example,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:90': 25% of priority 0, connect_timeout: 3s,
    explicit_http_config.http2_protocol_options.max_concurrent_streams: 13, lb_policy: LEAST_REQUEST, retry_budget.budget_percent.value: 30.0,
    retry_budget.min_retry_concurrency: 5, type: EDS}
- when:
    cluster: [outbound|90|local|api.example]
  then: {'10.0.0.1:90': 75% of priority 0, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_.local_.api.example,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:90': 25% of priority 0, connect_timeout: 2s,
    http.idle_timeout: 12s, http.max_connection_duration: 3600s, http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST,
    max_connections: 7, max_pending_requests: 8, max_requests: 9, max_retries: 11, outlier_detection.consecutive_5xx: 0,
    outlier_detection.consecutive_local_origin_failure: 4, outlier_detection.enforcing_consecutive_5xx: 0, outlier_detection.enforcing_local_origin_success_rate: 0,
    outlier_detection.enforcing_success_rate: 0, outlier_detection.split_external_local_origin_errors: true, retry_budget.budget_percent.value: 30.0,
    retry_budget.min_retry_concurrency: 5, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|90|maglev|api.example]
  then: {'10.0.0.1:90': 75% of priority 0, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_.maglev_.api.example,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:90': 25% of priority 0, connect_timeout: 2s,
    http.idle_timeout: 12s, http.max_connection_duration: 3600s, http.max_requests_per_connection: 10, lb_policy: MAGLEV,
    maglev_lb_config.table_size: '257', max_connections: 7, max_pending_requests: 8, max_requests: 9, max_retries: 11,
    retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|90|mutual|api.example]
  then: {'10.0.0.1:90': 100% of priority 0, connect_timeout: 2s, http.idle_timeout: 12s, http.max_connection_duration: 3600s,
    http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST, max_connections: 7, max_pending_requests: 8,
    max_requests: 9, max_retries: 11, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5,
    tls.alpn_protocols: istio, tls.certificate: default, tls.peer.exact: 'spiffe://cluster.local/ns/shop/sa/x',
    tls.roots: ROOTCA, tls.sni: other.example, tls.tls_maximum_protocol_version: TLSv1_3, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|90|old-warm|api.example]
  then: {'10.0.0.1:90': 75% of priority 0, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_.old-warm_.api.example,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:90': 25% of priority 0, connect_timeout: 2s,
    http.idle_timeout: 12s, http.max_connection_duration: 3600s, http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST,
    least_request_lb_config.slow_start_config.slow_start_window: 20s, max_connections: 7, max_pending_requests: 8,
    max_requests: 9, max_retries: 11, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5,
    type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|90|plain|api.example]
  then: {'10.0.0.1:90': 75% of priority 0, '10.0.0.2:90': 25% of priority 0, connect_timeout: 2s, http.idle_timeout: 12s,
    http.max_connection_duration: 3600s, http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST, max_connections: 7,
    max_pending_requests: 8, max_requests: 9, max_retries: 11, proxy_protocol: V2, retry_budget.budget_percent.value: 30.0,
    retry_budget.min_retry_concurrency: 5, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|90|port|api.example]
  then: {'10.0.0.1:90': 75% of priority 0, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_.port_.api.example,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:90': 25% of priority 0, connect_timeout: 2s,
    http.idle_timeout: 12s, http.max_connection_duration: 3600s, http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST,
    max_connections: 7, max_pending_requests: 8, max_requests: 9, max_retries: 11, retry_budget.budget_percent.value: 30.0,
    retry_budget.min_retry_concurrency: 5, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|90|random|api.example]
  then: {'10.0.0.1:90': 75% of priority 0, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_.random_.api.example,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:90': 25% of priority 0, connect_timeout: 2s,
    http.idle_timeout: 12s, http.max_connection_duration: 3600s, http.max_requests_per_connection: 10, lb_policy: RANDOM,
    max_connections: 7, max_pending_requests: 8, max_requests: 9, max_retries: 11, retry_budget.budget_percent.value: 30.0,
    retry_budget.min_retry_concurrency: 5, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|90|ranked|api.example]
  then: {'10.0.0.1:90': 100% of priority 1, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_.ranked_.api.example,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:90': 100% of priority 0, connect_timeout: 2s,
    http.idle_timeout: 12s, http.max_connection_duration: 3600s, http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST,
    max_connections: 7, max_pending_requests: 8, max_requests: 9, max_retries: 11, outlier_detection.enforcing_success_rate: 0,
    retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|90|ring|api.example]
  then: {'10.0.0.1:90': 75% of priority 0, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_.ring_.api.example,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:90': 25% of priority 0, connect_timeout: 2s,
    http.idle_timeout: 12s, http.max_connection_duration: 3600s, http.max_requests_per_connection: 10, lb_policy: RING_HASH,
    max_connections: 7, max_pending_requests: 8, max_requests: 9, max_retries: 11, retry_budget.budget_percent.value: 30.0,
    retry_budget.min_retry_concurrency: 5, ring_hash_lb_config.minimum_ring_size: '64', type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|90|spread|api.example]
  then: {'10.0.0.1:90': 75% of priority 0, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_.spread_.api.example,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:90': 25% of priority 0, connect_timeout: 2s,
    http.idle_timeout: 12s, http.max_connection_duration: 3600s, http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST,
    max_connections: 7, max_pending_requests: 8, max_requests: 9, max_retries: 11, retry_budget.budget_percent.value: 30.0,
    retry_budget.min_retry_concurrency: 5, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|90|warm|api.example]
  then: {'10.0.0.1:90': 75% of priority 0, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_.warm_.api.example,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:90': 25% of priority 0, connect_timeout: 2s,
    http.idle_timeout: 12s, http.max_connection_duration: 3600s, http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST,
    least_request_lb_config.slow_start_config.aggression.default_value: 2.0, least_request_lb_config.slow_start_config.min_weight_percent.value: 5.0,
    least_request_lb_config.slow_start_config.slow_start_window: 20s, max_connections: 7, max_pending_requests: 8,
    max_requests: 9, max_retries: 11, retry_budget.budget_percent.value: 30.0, retry_budget.min_retry_concurrency: 5,
    type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
- when:
    cluster: [outbound|90||api.example]
  then: {'10.0.0.1:90': 75% of priority 0, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_._.api.example,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:90': 25% of priority 0, connect_timeout: 2s,
    http.idle_timeout: 12s, http.max_connection_duration: 3600s, http.max_requests_per_connection: 10, lb_policy: LEAST_REQUEST,
    max_connections: 7, max_pending_requests: 8, max_requests: 9, max_retries: 11, retry_budget.budget_percent.value: 30.0,
    retry_budget.min_retry_concurrency: 5, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_interval: 9}
