# What Istio 1.29.6 does with this mesh. 'make istio-answers' writes it.
web.shop:
- when:
    call: ['api.shop.svc.cluster.local:8080', 'api.shop:8080']
  then: {1.cluster: outbound|8080|hashed|api.shop.svc.cluster.local, 1.deadline: 3s, 1.hash_policy.header.header_name: x-user,
    1.match.headers.name: lane, 1.match.headers.string_match.safe_regex.regex: a.*, 1.match.prefix: /shop.Api/,
    1.retry_policy.num_retries: 2, 1.retry_policy.retry_on: unavailable cancelled, 2.cluster: outbound|8080|least|api.shop.svc.cluster.local,
    2.fault.abort.grpc_status: 14, 2.fault.abort.percentage: 0.1, 2.fault.delay.fixed_delay: 1s, 2.fault.delay.percentage: 0.05,
    2.match.case_sensitive: false, 2.match.path: /shop.Other/Get, 3.cluster: outbound|8080||api.shop.svc.cluster.local,
    3.match.headers.1.name: ':method', 3.match.headers.1.string_match.exact: POST, 3.match.headers.2.name: lane,
    3.match.headers.2.string_match.exact: b, 3.match.prefix: /, 3.retry_policy.num_retries: 2, 3.retry_policy.retry_on: unavailable
      cancelled, 4.cluster: outbound|8080|plain|api.shop.svc.cluster.local, 4.match.prefix: /, 4.retry_policy.num_retries: 4,
    4.retry_policy.retry_back_off.base_interval: 0.050s, 4.retry_policy.retry_on: internal, filters: HTTPFault Router}
- when:
    call: ['cache.shop.svc.cluster.local:8080']
  then: {1.cluster: outbound|8080||cache.shop.svc.cluster.local, 1.match.prefix: /, 1.retry_policy.num_retries: 2,
    1.retry_policy.retry_on: unavailable cancelled, filters: HTTPFault Router}
- when:
    call: ['db.shop.svc.cluster.local:8080']
  then: {1.cluster: outbound|8080||db.shop.svc.cluster.local, 1.match.prefix: /, 1.retry_policy.num_retries: 2,
    1.retry_policy.retry_on: unavailable cancelled, filters: HTTPFault Router}
- when:
    cluster: [outbound|8080|hashed|api.shop.svc.cluster.local]
  then: {'10.0.0.1:8080': 50% of priority 0, '10.0.0.2:8080': 50% of priority 0, lb_policy: RING_HASH, ring_hash_lb_config.minimum_ring_size: '1024',
    tls.ca_certificate_provider_instance.certificate_name: ROOTCA, tls.ca_certificate_provider_instance.instance_name: default,
    tls.peer.exact: 'spiffe://cluster.local/ns/shop/sa/api', tls.tls_certificate_provider_instance.certificate_name: default,
    tls.tls_certificate_provider_instance.instance_name: default, type: EDS}
- when:
    cluster: [outbound|8080|least|api.shop.svc.cluster.local]
  then: {'10.0.0.1:8080': 50% of priority 0, '10.0.0.2:8080': 50% of priority 0, lb_policy: LEAST_REQUEST, max_requests: 9,
    tls.ca_certificate_provider_instance.certificate_name: ROOTCA, tls.ca_certificate_provider_instance.instance_name: default,
    tls.peer.exact: 'spiffe://cluster.local/ns/shop/sa/api', tls.tls_certificate_provider_instance.certificate_name: default,
    tls.tls_certificate_provider_instance.instance_name: default, type: EDS}
- when:
    cluster: [outbound|8080|plain|api.shop.svc.cluster.local]
  then: {'10.0.0.1:8080': 50% of priority 0, '10.0.0.2:8080': 50% of priority 0, type: EDS}
- when:
    cluster: [outbound|8080||api.shop.svc.cluster.local]
  then: {'10.0.0.1:8080': 50% of priority 0, '10.0.0.2:8080': 50% of priority 0, tls.ca_certificate_provider_instance.certificate_name: ROOTCA,
    tls.ca_certificate_provider_instance.instance_name: default, tls.peer.exact: 'spiffe://cluster.local/ns/shop/sa/api',
    tls.tls_certificate_provider_instance.certificate_name: default, tls.tls_certificate_provider_instance.instance_name: default,
    type: EDS}
- when:
    cluster: [outbound|8080||cache.shop.svc.cluster.local]
  then: {'10.0.1.1:8080': 50% of priority 0, '10.0.1.2:8080': 50% of priority 0, type: EDS}
- when:
    cluster: [outbound|8080||db.shop.svc.cluster.local]
  then: {'10.0.0.3:8080': 100% of priority 0, type: EDS}
- when:
    listener: ['nothing:8080']
  then: {exists: false}
api.shop:
- when:
    serve: ['0.0.0.0:8080']
  then: {enforced.DENY.shop-guests-0: true, serves: true, tls.ca_certificate_provider_instance.certificate_name: ROOTCA,
    tls.ca_certificate_provider_instance.instance_name: default, tls.require_client_certificate: true, tls.tls_certificate_provider_instance.certificate_name: default,
    tls.tls_certificate_provider_instance.instance_name: default}
db.shop:
- when:
    serve: ['0.0.0.0:8080']
  then: {enforced.DENY.shop-guests-0: true, serves: true}
