# What Istio 1.29.6 does with this mesh. 'make istio-answers' writes it.
web.shop:
- when:
    cluster: [PassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [outbound|80||bank.example]
  then: {'bank.example:443': 100% of priority 0, dns_jitter: 0.100s, dns_lookup_family: V4_ONLY, dns_refresh_rate: 60s,
    lb_policy: LEAST_REQUEST, respect_dns_ttl: true, tls.certificate: 'file-cert:/crt.pem~/key.pem', tls.roots: 'file-root:/ca.pem',
    tls.sni: api.bank.example, tls.tls_maximum_protocol_version: TLSv1_3, type: STRICT_DNS, typed_dns_resolver_config: CaresDnsResolverConfig,
    typed_dns_resolver_config.udp_max_queries: 100}
- when:
    cluster: [outbound|80||pay.example]
  then: {dns_jitter: 0.100s, dns_lookup_family: V4_ONLY, dns_refresh_rate: 60s, lb_policy: LEAST_REQUEST, 'pay.example:443': 100%
      of priority 0, respect_dns_ttl: true, tls.roots: 'file-root:system', tls.tls_maximum_protocol_version: TLSv1_3,
    type: STRICT_DNS, typed_dns_resolver_config: CaresDnsResolverConfig, typed_dns_resolver_config.udp_max_queries: 100,
    upstream_http_protocol_options.auto_san_validation: true, upstream_http_protocol_options.auto_sni: true}
- when:
    dial 203.0.113.1:80: [host=bank.example]
  then: {1.cluster: outbound|80||bank.example, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.retries: true, 1.timeout: 0s,
    include_request_attempt_count: true}
- when:
    dial 203.0.113.1:80: [host=other.test]
  then: {1.cluster: PassthroughCluster, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 203.0.113.1:80: [host=pay.example]
  then: {1.cluster: outbound|80||pay.example, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.retries: true, 1.timeout: 0s,
    include_request_attempt_count: true}
- when:
    dial 203.0.113.1:80: [http, silent, sni=bank.example, sni=pay.example, tcp, tls]
  then: {http: true}
