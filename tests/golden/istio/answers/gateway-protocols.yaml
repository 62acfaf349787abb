# What Istio 1.29.6 does with this mesh. 'make istio-answers' writes it.
edge.shop:
- when:
    cluster: [outbound|80||api.shop.svc.cluster.local]
  then: {lb_policy: LEAST_REQUEST, type: EDS}
- when:
    cluster: [outbound|81||api.shop.svc.cluster.local]
  then: {lb_policy: LEAST_REQUEST, type: EDS, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [outbound|82||api.shop.svc.cluster.local]
  then: {explicit_http_config.http2_protocol_options: true, lb_policy: LEAST_REQUEST, type: EDS}
