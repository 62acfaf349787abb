# What Istio 1.29.6 does with this mesh. 'make istio-answers' writes it.
api.shop:
- when:
    accept 10.0.0.1:5432: [host=other.test]
    accept 10.0.0.1:5432 with mesh-http: [host=other.test]
    accept 10.0.0.1:7: [host=other.test]
    accept 10.0.0.1:7 with mesh-http: [host=other.test]
    accept 10.0.0.1:80: [host=other.test]
    accept 10.0.0.1:80 with mesh-http: [host=other.test]
  then: {1.cluster: InboundPassthroughCluster, 1.match.prefix: /, 1.max_stream_duration.grpc_timeout_header_max: 0s,
    1.retry_policy.num_retries: 2, 1.retry_policy.retry_on: reset-before-request, 1.timeout: 0s}
- when:
    accept 10.0.0.1:5432: [http]
    accept 10.0.0.1:7: [http]
    accept 10.0.0.1:80: [http]
  then: {enforced.ALLOW: true, enforced.ALLOW.shop-callers-0: true, enforced.ALLOW.shop-callers-1: true, enforced.DENY.istio-system-everywhere-0: true,
    enforced.DENY.istio-system-everywhere-1: true, evaluated.DENY.shop-ask-api-0: true, evaluated.DENY.shop-trial-0: true,
    forward_client_cert_details: APPEND_FORWARD, http: true, jwt.bypass_cors_preflight: true, jwt.origins-0.audiences: shop
      bank, jwt.origins-0.forward: true, jwt.origins-0.forward_payload_header: x-payload, jwt.origins-0.from_cookies: session,
    jwt.origins-0.from_headers.name: x-token, jwt.origins-0.from_headers.value_prefix: 'Token ', jwt.origins-0.from_params: token,
    jwt.origins-0.issuer: 'https://login.example', jwt.origins-0.local_jwks.keys.crv: Ed25519, jwt.origins-0.local_jwks.keys.kty: OKP,
    jwt.origins-0.local_jwks.keys.x: 11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo, jwt.origins-0.normalize_payload_in_metadata.space_delimited_claims: permission
      roles scope, jwt.origins-0.payload_in_metadata: payload, jwt.origins-1.issuer: partner, jwt.origins-1.local_jwks.keys.crv: Ed25519,
    jwt.origins-1.local_jwks.keys.kty: OKP, jwt.origins-1.local_jwks.keys.x: 11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo,
    jwt.origins-1.normalize_payload_in_metadata.space_delimited_claims: permission scope, jwt.origins-1.payload_in_metadata: payload,
    jwt.rules.match.prefix: /, jwt.rules.requires.requires_any.requirements.1.provider_name: origins-0, jwt.rules.requires.requires_any.requirements.2.provider_name: origins-1,
    jwt.rules.requires.requires_any.requirements.3.requires_all.requirements.1.requires_any.requirements.1.provider_name: origins-0,
    jwt.rules.requires.requires_any.requirements.3.requires_all.requirements.1.requires_any.requirements.2.allow_missing: true,
    jwt.rules.requires.requires_any.requirements.3.requires_all.requirements.2.requires_any.requirements.1.provider_name: origins-1,
    jwt.rules.requires.requires_any.requirements.3.requires_all.requirements.2.requires_any.requirements.2.allow_missing: true,
    provider.allowed_headers.patterns.1.exact: x-pass, provider.allowed_headers.patterns.1.ignore_case: true, provider.allowed_headers.patterns.2.ignore_case: true,
    provider.allowed_headers.patterns.2.prefix: x-in-, provider.failure_mode_allow: true, provider.http_service.authorization_request.headers_to_add.key: x-from,
    provider.http_service.authorization_request.headers_to_add.value: mesh, provider.http_service.authorization_response.allowed_client_headers.patterns.exact: x-why,
    provider.http_service.authorization_response.allowed_client_headers.patterns.ignore_case: true, provider.http_service.authorization_response.allowed_client_headers_on_success.patterns.ignore_case: true,
    provider.http_service.authorization_response.allowed_client_headers_on_success.patterns.suffix: -receipt, provider.http_service.authorization_response.allowed_upstream_headers.patterns.exact: x-checked,
    provider.http_service.authorization_response.allowed_upstream_headers.patterns.ignore_case: true, provider.http_service.path_prefix: /check,
    provider.http_service.server_uri.cluster: outbound|80||api.shop.svc.cluster.local, provider.http_service.server_uri.timeout: 2s,
    provider.http_service.server_uri.uri: 'http://api.shop.svc.cluster.local', provider.status_on_error.code: ServiceUnavailable,
    provider.with_request_body.allow_partial_message: true, provider.with_request_body.max_request_bytes: 100, server_name: istio-envoy,
    set_current_client_cert_details.dns: true, set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true}
- when:
    accept 10.0.0.1:5432: [mesh-http]
    accept 10.0.0.1:7: [mesh-http]
    accept 10.0.0.1:80: [mesh-http]
    accept 10.0.0.1:8080: [mesh-http, mesh-tcp, tls]
  then: {enforced.ALLOW: true, enforced.ALLOW.shop-callers-0: true, enforced.ALLOW.shop-callers-1: true, enforced.DENY.istio-system-everywhere-0: true,
    enforced.DENY.istio-system-everywhere-1: true, evaluated.DENY.shop-ask-api-0: true, evaluated.DENY.shop-trial-0: true,
    forward_client_cert_details: APPEND_FORWARD, http: true, jwt.bypass_cors_preflight: true, jwt.origins-0.audiences: shop
      bank, jwt.origins-0.forward: true, jwt.origins-0.forward_payload_header: x-payload, jwt.origins-0.from_cookies: session,
    jwt.origins-0.from_headers.name: x-token, jwt.origins-0.from_headers.value_prefix: 'Token ', jwt.origins-0.from_params: token,
    jwt.origins-0.issuer: 'https://login.example', jwt.origins-0.local_jwks.keys.crv: Ed25519, jwt.origins-0.local_jwks.keys.kty: OKP,
    jwt.origins-0.local_jwks.keys.x: 11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo, jwt.origins-0.normalize_payload_in_metadata.space_delimited_claims: permission
      roles scope, jwt.origins-0.payload_in_metadata: payload, jwt.origins-1.issuer: partner, jwt.origins-1.local_jwks.keys.crv: Ed25519,
    jwt.origins-1.local_jwks.keys.kty: OKP, jwt.origins-1.local_jwks.keys.x: 11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo,
    jwt.origins-1.normalize_payload_in_metadata.space_delimited_claims: permission scope, jwt.origins-1.payload_in_metadata: payload,
    jwt.rules.match.prefix: /, jwt.rules.requires.requires_any.requirements.1.provider_name: origins-0, jwt.rules.requires.requires_any.requirements.2.provider_name: origins-1,
    jwt.rules.requires.requires_any.requirements.3.requires_all.requirements.1.requires_any.requirements.1.provider_name: origins-0,
    jwt.rules.requires.requires_any.requirements.3.requires_all.requirements.1.requires_any.requirements.2.allow_missing: true,
    jwt.rules.requires.requires_any.requirements.3.requires_all.requirements.2.requires_any.requirements.1.provider_name: origins-1,
    jwt.rules.requires.requires_any.requirements.3.requires_all.requirements.2.requires_any.requirements.2.allow_missing: true,
    provider.allowed_headers.patterns.1.exact: x-pass, provider.allowed_headers.patterns.1.ignore_case: true, provider.allowed_headers.patterns.2.ignore_case: true,
    provider.allowed_headers.patterns.2.prefix: x-in-, provider.failure_mode_allow: true, provider.http_service.authorization_request.headers_to_add.key: x-from,
    provider.http_service.authorization_request.headers_to_add.value: mesh, provider.http_service.authorization_response.allowed_client_headers.patterns.exact: x-why,
    provider.http_service.authorization_response.allowed_client_headers.patterns.ignore_case: true, provider.http_service.authorization_response.allowed_client_headers_on_success.patterns.ignore_case: true,
    provider.http_service.authorization_response.allowed_client_headers_on_success.patterns.suffix: -receipt, provider.http_service.authorization_response.allowed_upstream_headers.patterns.exact: x-checked,
    provider.http_service.authorization_response.allowed_upstream_headers.patterns.ignore_case: true, provider.http_service.path_prefix: /check,
    provider.http_service.server_uri.cluster: outbound|80||api.shop.svc.cluster.local, provider.http_service.server_uri.timeout: 2s,
    provider.http_service.server_uri.uri: 'http://api.shop.svc.cluster.local', provider.status_on_error.code: ServiceUnavailable,
    provider.with_request_body.allow_partial_message: true, provider.with_request_body.max_request_bytes: 100, server_name: istio-envoy,
    set_current_client_cert_details.dns: true, set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true,
    tls.alpn_protocols: h2 http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384
      ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256,
    tls.peer.prefix: 'spiffe://cluster.local/', tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.1:5432: [mesh-tcp]
    accept 10.0.0.1:7: [mesh-tcp]
    accept 10.0.0.1:80: [mesh-tcp]
  then: {enforced.ALLOW: true, enforced.ALLOW.shop-callers-0: true, enforced.DENY.istio-system-everywhere-0: true,
    enforced.DENY.istio-system-everywhere-1: true, evaluated.DENY.shop-trial-0: true, tcp.cluster: InboundPassthroughCluster,
    tls.alpn_protocols: h2 http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384
      ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256,
    tls.peer.prefix: 'spiffe://cluster.local/', tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.1:5432: [silent]
    accept 10.0.0.1:7: [silent]
    accept 10.0.0.1:80: [silent]
    accept 10.0.0.1:8080: [silent]
    dial 10.96.0.1:80: [silent]
    dial 203.0.113.1:80: [silent]
  then: {waits: 0s}
- when:
    accept 10.0.0.1:5432: [tcp, tls]
    accept 10.0.0.1:7: [tcp, tls]
    accept 10.0.0.1:80: [tcp, tls]
  then: {enforced.ALLOW: true, enforced.ALLOW.shop-callers-0: true, enforced.DENY.istio-system-everywhere-0: true,
    enforced.DENY.istio-system-everywhere-1: true, evaluated.DENY.shop-trial-0: true, tcp.cluster: InboundPassthroughCluster}
- when:
    accept 10.0.0.1:8080: [http, tcp]
  then: {closed: true}
- when:
    accept 10.0.0.1:8080 with mesh-http: [host=other.test]
    accept 10.0.0.1:8080 with tls: [host=other.test]
  then: {1.cluster: inbound|8080||, 1.match.prefix: /, 1.max_stream_duration.grpc_timeout_header_max: 0s, 1.retry_policy.num_retries: 2,
    1.retry_policy.retry_on: reset-before-request, 1.timeout: 0s}
- when:
    cluster: [InboundPassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, upstream_bind_config.source_address.address: 127.0.0.6,
    upstream_bind_config.source_address.port_value: 0, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [PassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [inbound|8080||]
  then: {lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, upstream_bind_config.source_address.address: 127.0.0.6,
    upstream_bind_config.source_address.port_value: 0}
- when:
    cluster: [outbound|5432||db.shop.svc.cluster.local]
  then: {'10.0.0.2:5432': 100% of priority 0, lb_policy: LEAST_REQUEST, type: EDS}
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
    dial 10.96.0.1:80: [host=db, host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.,
      host=other.test, host=shop.example]
    dial 203.0.113.1:80: [host=db, host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.,
      host=other.test, host=shop.example]
  then: {1.cluster: PassthroughCluster, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.96.0.1:80: [http]
    dial 203.0.113.1:80: [http]
  then: {http: true}
- when:
    dial 10.96.0.1:80: [sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=db, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 203.0.113.1:5432: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=db, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 203.0.113.1:7: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=db, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 203.0.113.1:80: [sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=db, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 203.0.113.1:8080: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=db, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
  then: {tcp.cluster: PassthroughCluster}
- when:
    dial 10.96.0.2:5432: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=db, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
  then: {tcp.cluster: outbound|5432||db.shop.svc.cluster.local}
db.shop:
- when:
    accept 10.0.0.2:5432: [http, mesh-http, mesh-tcp, silent, tcp, tls]
  then: {enforced.ALLOW: true, enforced.ALLOW.shop-callers-0: true, enforced.DENY.istio-system-everywhere-0: true,
    enforced.DENY.istio-system-everywhere-1: true, evaluated.DENY.shop-ask-db-0: true, evaluated.DENY.shop-trial-0: true,
    provider.failure_mode_allow: true, provider.grpc_service.envoy_grpc.authority: api.shop.svc.cluster.local, provider.grpc_service.envoy_grpc.cluster_name: outbound|80||api.shop.svc.cluster.local,
    provider.grpc_service.timeout: 3s, tcp.cluster: inbound|5432||}
- when:
    accept 10.0.0.2:7: [host=other.test]
    accept 10.0.0.2:80: [host=other.test]
    accept 10.0.0.2:8080: [host=other.test]
  then: {1.cluster: InboundPassthroughCluster, 1.match.prefix: /, 1.max_stream_duration.grpc_timeout_header_max: 0s,
    1.retry_policy.num_retries: 2, 1.retry_policy.retry_on: reset-before-request, 1.timeout: 0s}
- when:
    accept 10.0.0.2:7: [http]
    accept 10.0.0.2:80: [http]
    accept 10.0.0.2:8080: [http]
  then: {enforced.ALLOW: true, enforced.ALLOW.shop-callers-0: true, enforced.ALLOW.shop-callers-1: true, enforced.DENY.istio-system-everywhere-0: true,
    enforced.DENY.istio-system-everywhere-1: true, evaluated.DENY.shop-ask-db-0: true, evaluated.DENY.shop-trial-0: true,
    forward_client_cert_details: APPEND_FORWARD, http: true, jwt.bypass_cors_preflight: true, jwt.origins-0.audiences: shop
      bank, jwt.origins-0.forward: true, jwt.origins-0.forward_payload_header: x-payload, jwt.origins-0.from_cookies: session,
    jwt.origins-0.from_headers.name: x-token, jwt.origins-0.from_headers.value_prefix: 'Token ', jwt.origins-0.from_params: token,
    jwt.origins-0.issuer: 'https://login.example', jwt.origins-0.local_jwks.keys.crv: Ed25519, jwt.origins-0.local_jwks.keys.kty: OKP,
    jwt.origins-0.local_jwks.keys.x: 11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo, jwt.origins-0.normalize_payload_in_metadata.space_delimited_claims: permission
      roles scope, jwt.origins-0.payload_in_metadata: payload, jwt.rules.match.prefix: /, jwt.rules.requires.requires_any.requirements.1.provider_name: origins-0,
    jwt.rules.requires.requires_any.requirements.2.allow_missing: true, provider.failure_mode_allow: true, provider.grpc_service.envoy_grpc.authority: api.shop.svc.cluster.local,
    provider.grpc_service.envoy_grpc.cluster_name: outbound|80||api.shop.svc.cluster.local, provider.grpc_service.timeout: 3s,
    provider.status_on_error.code: Unauthorized, provider.with_request_body.max_request_bytes: 100, provider.with_request_body.pack_as_bytes: true,
    server_name: istio-envoy, set_current_client_cert_details.dns: true, set_current_client_cert_details.subject: true,
    set_current_client_cert_details.uri: true}
- when:
    accept 10.0.0.2:7: [mesh-http, mesh-tcp, tcp, tls]
    accept 10.0.0.2:80: [mesh-http, mesh-tcp, tcp, tls]
    accept 10.0.0.2:8080: [mesh-http, mesh-tcp, tcp, tls]
  then: {enforced.ALLOW: true, enforced.ALLOW.shop-callers-0: true, enforced.DENY.istio-system-everywhere-0: true,
    enforced.DENY.istio-system-everywhere-1: true, evaluated.DENY.shop-ask-db-0: true, evaluated.DENY.shop-trial-0: true,
    provider.failure_mode_allow: true, provider.grpc_service.envoy_grpc.authority: api.shop.svc.cluster.local, provider.grpc_service.envoy_grpc.cluster_name: outbound|80||api.shop.svc.cluster.local,
    provider.grpc_service.timeout: 3s, tcp.cluster: InboundPassthroughCluster}
- when:
    accept 10.0.0.2:7: [silent]
    accept 10.0.0.2:80: [silent]
    accept 10.0.0.2:8080: [silent]
    dial 10.96.0.1:80: [silent]
    dial 203.0.113.1:80: [silent]
  then: {waits: 0s}
- when:
    cluster: [InboundPassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, upstream_bind_config.source_address.address: 127.0.0.6,
    upstream_bind_config.source_address.port_value: 0, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [PassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [inbound|5432||]
  then: {lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, upstream_bind_config.source_address.address: 127.0.0.6,
    upstream_bind_config.source_address.port_value: 0}
- when:
    cluster: [outbound|5432||db.shop.svc.cluster.local]
  then: {'10.0.0.2:5432': 100% of priority 0, lb_policy: LEAST_REQUEST, type: EDS}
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
    dial 10.96.0.1:80: [host=db, host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.,
      host=other.test, host=shop.example]
    dial 203.0.113.1:80: [host=db, host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.,
      host=other.test, host=shop.example]
  then: {1.cluster: PassthroughCluster, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.96.0.1:80: [http]
    dial 203.0.113.1:80: [http]
  then: {http: true}
- when:
    dial 10.96.0.1:80: [sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=db, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 203.0.113.1:5432: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=db, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 203.0.113.1:7: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=db, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 203.0.113.1:80: [sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=db, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 203.0.113.1:8080: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=db, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
  then: {tcp.cluster: PassthroughCluster}
- when:
    dial 10.96.0.2:5432: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=db, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
  then: {tcp.cluster: outbound|5432||db.shop.svc.cluster.local}
web.bank:
- when:
    accept 10.0.0.9:5432: [http, tcp]
    accept 10.0.0.9:7: [http, tcp]
    accept 10.0.0.9:80: [http, tcp]
    accept 10.0.0.9:8080: [http, tcp]
  then: {closed: true}
- when:
    accept 10.0.0.9:5432: [mesh-http]
    accept 10.0.0.9:7: [mesh-http]
    accept 10.0.0.9:80: [mesh-http]
    accept 10.0.0.9:8080: [mesh-http]
  then: {enforced.ALLOW: true, enforced.DENY.istio-system-everywhere-0: true, enforced.DENY.istio-system-everywhere-1: true,
    forward_client_cert_details: APPEND_FORWARD, http: true, server_name: istio-envoy, set_current_client_cert_details.dns: true,
    set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true, tls.alpn_protocols: h2
      http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384 ECDHE-RSA-AES256-GCM-SHA384
      ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256, tls.peer.prefix: 'spiffe://cluster.local/',
    tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.9:5432: [mesh-tcp, tls]
    accept 10.0.0.9:7: [mesh-tcp, tls]
    accept 10.0.0.9:80: [mesh-tcp, tls]
    accept 10.0.0.9:8080: [mesh-tcp, tls]
  then: {enforced.ALLOW: true, enforced.DENY.istio-system-everywhere-0: true, enforced.DENY.istio-system-everywhere-1: true,
    tcp.cluster: InboundPassthroughCluster, tls.alpn_protocols: h2 http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384
      ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256,
    tls.peer.prefix: 'spiffe://cluster.local/', tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.9:5432: [silent]
    accept 10.0.0.9:7: [silent]
    accept 10.0.0.9:80: [silent]
    accept 10.0.0.9:8080: [silent]
    dial 10.96.0.1:80: [silent]
    dial 203.0.113.1:80: [silent]
  then: {waits: 0s}
- when:
    accept 10.0.0.9:5432 with mesh-http: [host=other.test]
    accept 10.0.0.9:7 with mesh-http: [host=other.test]
    accept 10.0.0.9:80 with mesh-http: [host=other.test]
    accept 10.0.0.9:8080 with mesh-http: [host=other.test]
  then: {1.cluster: InboundPassthroughCluster, 1.match.prefix: /, 1.max_stream_duration.grpc_timeout_header_max: 0s,
    1.retry_policy.num_retries: 2, 1.retry_policy.retry_on: reset-before-request, 1.timeout: 0s}
- when:
    cluster: [InboundPassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, upstream_bind_config.source_address.address: 127.0.0.6,
    upstream_bind_config.source_address.port_value: 0, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [PassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [outbound|5432||db.shop.svc.cluster.local]
  then: {'10.0.0.2:5432': 100% of priority 0, lb_policy: LEAST_REQUEST, type: EDS}
- when:
    cluster: [outbound|80||api.shop.svc.cluster.local]
  then: {'10.0.0.1:8080': 100% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_._.api.shop.svc.cluster.local, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    lb_policy: LEAST_REQUEST, type: EDS}
- when:
    dial 10.96.0.1:80: [host=api, host=db, host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.,
      host=other.test, host=shop.example]
    dial 203.0.113.1:80: [host=api, host=db, host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.,
      host=other.test, host=shop.example]
  then: {1.cluster: PassthroughCluster, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.96.0.1:80: [host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.]
    dial 203.0.113.1:80: [host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.]
  then: {1.cluster: outbound|80||api.shop.svc.cluster.local, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.retries: true,
    1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.96.0.1:80: [http]
    dial 203.0.113.1:80: [http]
  then: {http: true}
- when:
    dial 10.96.0.1:80: [sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=db, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 203.0.113.1:5432: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=db, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 203.0.113.1:7: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=db, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 203.0.113.1:80: [sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=db, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 203.0.113.1:8080: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=db, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
  then: {tcp.cluster: PassthroughCluster}
- when:
    dial 10.96.0.2:5432: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=db, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
  then: {tcp.cluster: outbound|5432||db.shop.svc.cluster.local}
edge.shop:
- when:
    cluster: [outbound|5432||db.shop.svc.cluster.local]
  then: {'10.0.0.2:5432': 100% of priority 0, lb_policy: LEAST_REQUEST, type: EDS}
- when:
    cluster: [outbound|80||api.shop.svc.cluster.local]
  then: {'10.0.0.1:8080': 100% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_._.api.shop.svc.cluster.local, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    lb_policy: LEAST_REQUEST, type: EDS}
- when:
    dial 203.0.113.1:8080: [host=api, host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.,
      host=db, host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local., host=other.test, host=shop.example]
  then: {routes: 0}
- when:
    dial 203.0.113.1:8080: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=db, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
  then: {enforced.ALLOW: true, enforced.ALLOW.shop-callers-0: true, enforced.ALLOW.shop-callers-1: true, enforced.DENY.istio-system-everywhere-0: true,
    enforced.DENY.istio-system-everywhere-1: true, evaluated.DENY.shop-trial-0: true, forward_client_cert_details: SANITIZE_SET,
    http: true, jwt.bypass_cors_preflight: true, jwt.origins-0.audiences: shop bank, jwt.origins-0.clear_route_cache: true,
    jwt.origins-0.forward: true, jwt.origins-0.forward_payload_header: x-payload, jwt.origins-0.from_cookies: session,
    jwt.origins-0.from_headers.name: x-token, jwt.origins-0.from_headers.value_prefix: 'Token ', jwt.origins-0.from_params: token,
    jwt.origins-0.issuer: 'https://login.example', jwt.origins-0.local_jwks.keys.crv: Ed25519, jwt.origins-0.local_jwks.keys.kty: OKP,
    jwt.origins-0.local_jwks.keys.x: 11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo, jwt.origins-0.normalize_payload_in_metadata.space_delimited_claims: permission
      roles scope, jwt.origins-0.payload_in_metadata: payload, jwt.rules.match.prefix: /, jwt.rules.requires.requires_any.requirements.1.provider_name: origins-0,
    jwt.rules.requires.requires_any.requirements.2.allow_missing: true, server_name: istio-envoy, set_current_client_cert_details.cert: true,
    set_current_client_cert_details.dns: true, set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true,
    use_remote_address: true}
