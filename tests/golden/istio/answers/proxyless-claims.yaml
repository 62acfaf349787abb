# What Istio 1.29.6 does with this mesh. 'make istio-answers' writes it.
web.shop:
- when:
    call: ['api.shop.svc.cluster.local:80']
  then: {1.cluster: outbound|80||api.shop.svc.cluster.local, 1.match.dynamic_metadata.filter: envoy.filters.http.jwt_authn,
    1.match.dynamic_metadata.path.1.key: payload, 1.match.dynamic_metadata.path.2.key: group, 1.match.dynamic_metadata.value.or_match.value_matchers.1.list_match.one_of.string_match.exact: admins,
    1.match.dynamic_metadata.value.or_match.value_matchers.2.string_match.exact: admins, 1.match.prefix: /, 1.retry_policy.num_retries: 2,
    1.retry_policy.retry_on: unavailable cancelled, 2.cluster: outbound|80||api.shop.svc.cluster.local, 2.match.dynamic_metadata.filter: envoy.filters.http.jwt_authn,
    2.match.dynamic_metadata.invert: true, 2.match.dynamic_metadata.path.1.key: payload, 2.match.dynamic_metadata.path.2.key: group,
    2.match.dynamic_metadata.value.or_match.value_matchers.1.list_match.one_of.string_match.exact: admins, 2.match.dynamic_metadata.value.or_match.value_matchers.2.string_match.exact: admins,
    2.match.prefix: /, 2.retry_policy.num_retries: 2, 2.retry_policy.retry_on: unavailable cancelled, filters: HTTPFault
      Router}
- when:
    cluster: [outbound|80||api.shop.svc.cluster.local]
  then: {type: EDS}
