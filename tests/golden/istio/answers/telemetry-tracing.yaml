# What Istio 1.29.6 does with this mesh. 'make istio-answers' writes it.
web.shop:
- when:
    cluster: [PassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [outbound|80||api.shop.svc.cluster.local]
  then: {'10.0.0.1:8080': 100% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_._.api.shop.svc.cluster.local, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    lb_policy: LEAST_REQUEST, type: EDS}
- when:
    dial 10.96.0.1:80: [host=api, host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.]
    dial 203.0.113.1:80: [host=api, host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.]
  then: {1.cluster: outbound|80||api.shop.svc.cluster.local, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.retries: true,
    1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.96.0.1:80: [host=otel, host=otel.shop, host=otel.shop.svc.cluster.local, host=otel.shop.svc.cluster.local.,
      host=other.test]
    dial 203.0.113.1:80: [host=otel, host=otel.shop, host=otel.shop.svc.cluster.local, host=otel.shop.svc.cluster.local.,
      host=other.test]
  then: {1.cluster: PassthroughCluster, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.96.0.1:80: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=otel, sni=otel.shop, sni=otel.shop.svc.cluster.local, sni=otel.shop.svc.cluster.local., tcp, tls]
    dial 203.0.113.1:80: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=otel, sni=otel.shop, sni=otel.shop.svc.cluster.local, sni=otel.shop.svc.cluster.local., tcp, tls]
  then: {http: true, tracing.provider: OpenTelemetryConfig, tracing.provider.grpc_service.envoy_grpc.authority: otel.shop.svc.cluster.local,
    tracing.provider.grpc_service.envoy_grpc.cluster_name: outbound|4317||otel.shop.svc.cluster.local, tracing.provider.service_name: web.shop,
    tracing.random_sampling.value: 10.0, tracing.tag.istio.canonical_revision.literal.value: latest, tracing.tag.istio.canonical_service.literal.value: web,
    tracing.tag.istio.cluster_id.literal.value: Kubernetes, tracing.tag.istio.mesh_id.literal.value: unknown, tracing.tag.istio.namespace.literal.value: shop,
    tracing.tag.team.literal.value: checkout, tracing.use_request_id_for_trace_sampling: true}
