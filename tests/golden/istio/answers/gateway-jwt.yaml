# What Istio 1.29.6 does with this mesh. 'make istio-answers' writes it.
edge.shop:
- when:
    cluster: [outbound|80||api.shop.svc.cluster.local]
  then: {'10.0.0.1:8080': 100% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_._.api.shop.svc.cluster.local, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    lb_policy: LEAST_REQUEST, type: EDS}
- when:
    dial 203.0.113.1:8080: [host=api, host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.,
      host=other.test]
  then: {routes: 0}
- when:
    dial 203.0.113.1:8080: [host=shop.example]
  then: {1.cluster: outbound|80||api.shop.svc.cluster.local, 1.match.headers.name: x-room, 1.match.headers.string_match.exact: r7,
    1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.retries: true, 1.timeout: 0s, 2.cluster: outbound|80||api.shop.svc.cluster.local,
    2.match.dynamic_metadata.1.filter: envoy.filters.http.jwt_authn, 2.match.dynamic_metadata.1.path.1.key: payload,
    2.match.dynamic_metadata.1.path.2.key: org, 2.match.dynamic_metadata.1.path.3.key: unit, 2.match.dynamic_metadata.1.value.or_match.value_matchers.1.list_match.one_of.string_match.prefix: r,
    2.match.dynamic_metadata.1.value.or_match.value_matchers.2.string_match.prefix: r, 2.match.dynamic_metadata.2.filter: envoy.filters.http.jwt_authn,
    2.match.dynamic_metadata.2.invert: true, 2.match.dynamic_metadata.2.path.1.key: payload, 2.match.dynamic_metadata.2.path.2.key: a.b,
    2.match.dynamic_metadata.2.value.or_match.value_matchers.1.list_match.one_of.string_match: true, 2.match.dynamic_metadata.2.value.or_match.value_matchers.2.string_match: true,
    2.match.prefix: /, 2.max_grpc_timeout: 0s, 2.retries: true, 2.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 203.0.113.1:8080: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=shop.example, tcp, tls]
  then: {forward_client_cert_details: SANITIZE_SET, http: true, jwt.bypass_cors_preflight: true, jwt.origins-0.claim_to_headers.claim_name: room,
    jwt.origins-0.claim_to_headers.header_name: x-room, jwt.origins-0.clear_route_cache: true, jwt.origins-0.issuer: 'https://login.example',
    jwt.origins-0.local_jwks.keys.crv: Ed25519, jwt.origins-0.local_jwks.keys.kty: OKP, jwt.origins-0.local_jwks.keys.x: 11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo,
    jwt.origins-0.normalize_payload_in_metadata.space_delimited_claims: permission scope, jwt.origins-0.payload_in_metadata: payload,
    jwt.rules.match.prefix: /, jwt.rules.requires.requires_any.requirements.1.provider_name: origins-0, jwt.rules.requires.requires_any.requirements.2.allow_missing: true,
    server_name: istio-envoy, set_current_client_cert_details.cert: true, set_current_client_cert_details.dns: true,
    set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true, use_remote_address: true}
