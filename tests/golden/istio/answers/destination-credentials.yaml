# What Istio 1.29.6 does with this mesh. 'make istio-answers' writes it.
web.shop:
- when:
    cluster: [outbound|5432||bank.example]
  then: {'bank.example:5432': 100% of priority 0, dns_jitter: 0.100s, dns_lookup_family: V4_ONLY, dns_refresh_rate: 60s,
    lb_policy: LEAST_REQUEST, respect_dns_ttl: true, tls.certificate: 'kubernetes://bank', tls.roots: 'kubernetes://bank-cacert',
    tls.sni: api.bank.example, tls.tls_maximum_protocol_version: TLSv1_3, type: STRICT_DNS, typed_dns_resolver_config: CaresDnsResolverConfig,
    typed_dns_resolver_config.udp_max_queries: 100}
- when:
    cluster: [outbound|5432||pay.example]
  then: {dns_jitter: 0.100s, dns_lookup_family: V4_ONLY, dns_refresh_rate: 60s, lb_policy: LEAST_REQUEST, 'pay.example:5432': 100%
      of priority 0, respect_dns_ttl: true, type: STRICT_DNS, typed_dns_resolver_config: CaresDnsResolverConfig,
    typed_dns_resolver_config.udp_max_queries: 100}
- when:
    dial 203.0.113.1:5432: [http, silent, sni=bank.example, sni=pay.example, tcp, tls]
  then: {tcp.cluster: outbound|5432||bank.example}
edge.shop:
- when:
    cluster: [outbound|5432||bank.example]
  then: {'bank.example:5432': 100% of priority 0, dns_jitter: 0.100s, dns_lookup_family: V4_ONLY, dns_refresh_rate: 60s,
    lb_policy: LEAST_REQUEST, respect_dns_ttl: true, type: STRICT_DNS, typed_dns_resolver_config: CaresDnsResolverConfig,
    typed_dns_resolver_config.udp_max_queries: 100}
- when:
    cluster: [outbound|5432||pay.example]
  then: {dns_jitter: 0.100s, dns_lookup_family: V4_ONLY, dns_refresh_rate: 60s, lb_policy: LEAST_REQUEST, 'pay.example:5432': 100%
      of priority 0, respect_dns_ttl: true, tls.roots: 'kubernetes://pay-cacert', tls.tls_maximum_protocol_version: TLSv1_3,
    type: STRICT_DNS, typed_dns_resolver_config: CaresDnsResolverConfig, typed_dns_resolver_config.udp_max_queries: 100,
    upstream_http_protocol_options.auto_san_validation: true, upstream_http_protocol_options.auto_sni: true}
