# What Istio 1.29.6 does with this mesh. 'make istio-answers' writes it.
web.shop:
- when:
    call: ['api.shop.svc.cluster.local:8080']
  then: {1.deadline: 2s, 1.match.prefix: /, 1.retry_policy.num_retries: 2, 1.retry_policy.retry_on: unavailable,
    1.weighted_clusters.clusters.1.name: outbound|8080|v1|api.shop.svc.cluster.local, 1.weighted_clusters.clusters.1.weight: 3,
    1.weighted_clusters.clusters.2.name: outbound|8080|v2|api.shop.svc.cluster.local, 1.weighted_clusters.clusters.2.weight: 1,
    filters: HTTPFault Router}
- when:
    cluster: [outbound|8080|v1|api.shop.svc.cluster.local]
  then: {'10.0.0.1:8080': 100% of priority 0, type: EDS}
- when:
    cluster: [outbound|8080|v2|api.shop.svc.cluster.local]
  then: {'10.0.0.2:8080': 100% of priority 0, type: EDS}
- when:
    listener: [api]
  then: {exists: false}
