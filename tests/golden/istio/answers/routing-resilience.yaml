# What Istio 1.29.6 does with this mesh. 'make istio-answers' writes it.
web.shop:
- when:
    cluster: [PassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [outbound|80|v1|api.shop.svc.cluster.local]
  then: {'10.0.0.1:8080': 100% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_.v1_.api.shop.svc.cluster.local, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    lb_policy: LEAST_REQUEST, type: EDS}
- when:
    cluster: [outbound|80|v2|api.shop.svc.cluster.local]
  then: {'10.0.0.2:8080': 100% of priority 0, '10.0.0.2:8080.tls.alpn_protocols': istio, '10.0.0.2:8080.tls.certificate': default,
    '10.0.0.2:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.2:8080.tls.roots': ROOTCA,
    '10.0.0.2:8080.tls.sni': outbound_.80_.v2_.api.shop.svc.cluster.local, '10.0.0.2:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    lb_policy: LEAST_REQUEST, type: EDS}
- when:
    cluster: [outbound|80||api.shop.svc.cluster.local]
  then: {'10.0.0.1:8080': 50% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_._.api.shop.svc.cluster.local, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8080': 50% of priority 0, '10.0.0.2:8080.tls.alpn_protocols': istio, '10.0.0.2:8080.tls.certificate': default,
    '10.0.0.2:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.2:8080.tls.roots': ROOTCA,
    '10.0.0.2:8080.tls.sni': outbound_.80_._.api.shop.svc.cluster.local, '10.0.0.2:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    lb_policy: LEAST_REQUEST, type: EDS}
- when:
    dial 10.96.0.1:80: [host=api, host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.]
    dial 203.0.113.1:80: [host=api, host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.]
  then: {1.cluster: outbound|80|v1|api.shop.svc.cluster.local, 1.fault.abort.http_status: 418, 1.fault.abort.percentage: 0.005,
    1.fault.delay.fixed_delay: 1s, 1.fault.delay.percentage: 0.1, 1.match.prefix: /, 1.max_grpc_timeout: 2s, 1.request_mirror_policies.cluster: outbound|80|v2|api.shop.svc.cluster.local,
    1.request_mirror_policies.default_value: 0.25, 1.request_mirror_policies.disable_shadow_host_suffix_append: true,
    1.request_mirror_policies.trace_sampled: false, 1.retries: true, 1.retry_policy.num_retries: 3, 1.retry_policy.per_try_timeout: 0.500s,
    1.retry_policy.retriable_status_codes: '503', 1.retry_policy.retry_on: '5xx,retriable-status-codes', 1.timeout: 2s,
    include_request_attempt_count: true}
- when:
    dial 10.96.0.1:80: [host=other.test]
    dial 203.0.113.1:80: [host=other.test]
  then: {1.cluster: PassthroughCluster, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.96.0.1:80: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      tcp, tls]
    dial 203.0.113.1:80: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      tcp, tls]
  then: {http: true}
