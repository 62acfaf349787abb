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
  then: {1.match.path: /old, 1.redirect.path_redirect: /new, 1.redirect.response_code: PERMANENT_REDIRECT, 2.direct_response.body.inline_string: pong,
    2.direct_response.status: 200, 2.match.path: /ping, 3.cluster: outbound|80||api.shop.svc.cluster.local, 3.cors.allow_methods: GET,
    3.cors.allow_origin_string_match.prefix: 'https://shop', 3.cors.forward_not_matching_preflights: true, 3.cors.max_age: '3600',
    3.host_rewrite_literal: v1.example, 3.match.prefix: /v1/, 3.max_grpc_timeout: 0s, 3.prefix_rewrite: /, 3.request_headers_to_add.append_action: OVERWRITE_IF_EXISTS_OR_ADD,
    3.request_headers_to_add.header.key: x-a, 3.request_headers_to_add.header.value: b, 3.request_headers_to_remove: x-c,
    3.response_headers_to_add.header.key: x-d, 3.response_headers_to_add.header.value: '%RESPONSE_CODE%', 3.retries: true,
    3.timeout: 0s, include_request_attempt_count: true}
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
