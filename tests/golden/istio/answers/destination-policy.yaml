# What Istio 1.29.6 does with this mesh. 'make istio-answers' writes it.
web.shop:
- when:
    cluster: [PassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [outbound|80|v2|api.shop.svc.cluster.local]
  then: {'10.0.0.2:8080': 100% of priority 0, '10.0.0.2:8080.tls.alpn_protocols': istio, '10.0.0.2:8080.tls.certificate': default,
    '10.0.0.2:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.2:8080.tls.roots': ROOTCA,
    '10.0.0.2:8080.tls.sni': outbound_.80_.v2_.api.shop.svc.cluster.local, '10.0.0.2:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    connect_timeout: 1s, explicit_http_config.http2_protocol_options: true, http.idle_timeout: 30s, max_connections: 100,
    max_requests: 50, outlier_detection.base_ejection_time: 60s, outlier_detection.consecutive_5xx: 3, outlier_detection.enforcing_success_rate: 0,
    round_robin_lb_config.slow_start_config.aggression.default_value: 1.0, round_robin_lb_config.slow_start_config.min_weight_percent.value: 10.0,
    round_robin_lb_config.slow_start_config.slow_start_window: 10s, type: EDS, upstream_connection_options.tcp_keepalive.keepalive_probes: 3,
    upstream_connection_options.tcp_keepalive.keepalive_time: 60}
- when:
    cluster: [outbound|80||api.shop.svc.cluster.local]
  then: {'10.0.0.1:8080': 50% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_._.api.shop.svc.cluster.local, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    '10.0.0.2:8080': 50% of priority 0, '10.0.0.2:8080.tls.alpn_protocols': istio, '10.0.0.2:8080.tls.certificate': default,
    '10.0.0.2:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.2:8080.tls.roots': ROOTCA,
    '10.0.0.2:8080.tls.sni': outbound_.80_._.api.shop.svc.cluster.local, '10.0.0.2:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    connect_timeout: 1s, explicit_http_config.http2_protocol_options: true, http.idle_timeout: 30s, lb_policy: RING_HASH,
    max_connections: 100, max_requests: 50, outlier_detection.base_ejection_time: 60s, outlier_detection.consecutive_5xx: 3,
    outlier_detection.enforcing_success_rate: 0, ring_hash_lb_config.minimum_ring_size: '1024', type: EDS, upstream_connection_options.tcp_keepalive.keepalive_probes: 3,
    upstream_connection_options.tcp_keepalive.keepalive_time: 60}
- when:
    dial 10.96.0.1:80: [host=api, host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.]
    dial 203.0.113.1:80: [host=api, host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.]
  then: {1.cluster: outbound|80||api.shop.svc.cluster.local, 1.hash_policy.header.header_name: x-user, 1.match.prefix: /,
    1.max_grpc_timeout: 0s, 1.retries: true, 1.timeout: 0s, include_request_attempt_count: true}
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
