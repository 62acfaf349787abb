# What Istio 1.29.6 does with this mesh. 'make istio-answers' writes it.
edge.shop:
- when:
    dial 203.0.113.1:8443: [http, tcp, tls]
  then: {closed: true}
- when:
    dial 203.0.113.1:8443: [silent]
  then: {waits: 15s}
- when:
    dial 203.0.113.1:8443: [sni=other.example]
  then: {forward_client_cert_details: SANITIZE_SET, http: true, server_name: istio-envoy, set_current_client_cert_details.cert: true,
    set_current_client_cert_details.dns: true, set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true,
    tls.alpn_protocols: h2 http/1.1, tls.certificate: 'kubernetes://other', tls.cipher_suites: 'RC4 [ECDHE-RSA-AES128-GCM-SHA256|RC4]',
    tls.handshake_timeout: 15s, use_remote_address: true}
- when:
    dial 203.0.113.1:8443: [sni=shop.example]
  then: {forward_client_cert_details: SANITIZE_SET, http: true, server_name: istio-envoy, set_current_client_cert_details.cert: true,
    set_current_client_cert_details.dns: true, set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true,
    tls.alpn_protocols: h2 http/1.1, tls.certificate: 'kubernetes://shop', tls.cipher_suites: ECDHE-RSA-AES256-GCM-SHA384,
    tls.handshake_timeout: 15s, use_remote_address: true}
- when:
    dial 203.0.113.1:8443 with sni=other.example: [host=other.example, host=other.test, host=shop.example]
    dial 203.0.113.1:8443 with sni=shop.example: [host=other.example, host=other.test]
  then: {routes: 0}
- when:
    dial 203.0.113.1:8443 with sni=shop.example: [host=shop.example]
  then: {1.direct_response.status: 200, 1.match.prefix: /, 1.request_headers_to_add.1.append_action: OVERWRITE_IF_EXISTS_OR_ADD,
    1.request_headers_to_add.1.header.key: x-two-fallbacks, 1.request_headers_to_add.1.header.value: '%REQ(a?b?c)%',
    1.request_headers_to_add.2.append_action: OVERWRITE_IF_EXISTS_OR_ADD, 1.request_headers_to_add.2.header.key: x-unknown,
    1.request_headers_to_add.2.header.value: '%NOTHING%', 1.request_headers_to_add.3.header.key: x-line-break, 1.request_headers_to_add.3.header.value: '%START_TIME(%n)%',
    1.response_headers_to_add.1.append_action: OVERWRITE_IF_EXISTS_OR_ADD, 1.response_headers_to_add.1.header.key: x-headers,
    1.response_headers_to_add.1.header.value: '%REQ(a?b):10% %TRAILER(a)% %QUERY_PARAM(a):5% %PATH(NQ:ORIG):9%',
    1.response_headers_to_add.2.append_action: OVERWRITE_IF_EXISTS_OR_ADD, 1.response_headers_to_add.2.header.key: x-metadata,
    1.response_headers_to_add.2.header.value: '%DYNAMIC_METADATA(a.b:c)% %CLUSTER_METADATA(a)% %UPSTREAM_METADATA(a:b)%
      %METADATA(ROUTE:a:b):9%', 1.response_headers_to_add.3.append_action: OVERWRITE_IF_EXISTS_OR_ADD, 1.response_headers_to_add.3.header.key: x-metadata-kinds,
    1.response_headers_to_add.3.header.value: '%METADATA(DYNAMIC:a)% %METADATA(CLUSTER:a)% %METADATA(UPSTREAM_HOST:a)%
      %METADATA(LISTENER:a)% %METADATA(VIRTUAL_HOST:a)%', 1.response_headers_to_add.4.append_action: OVERWRITE_IF_EXISTS_OR_ADD,
    1.response_headers_to_add.4.header.key: x-older-forms, 1.response_headers_to_add.4.header.value: '%UPSTREAM_METADATA(["a",
      "b"])% %PER_REQUEST_STATE(a)%', 1.response_headers_to_add.5.append_action: OVERWRITE_IF_EXISTS_OR_ADD, 1.response_headers_to_add.5.header.key: x-others,
    1.response_headers_to_add.5.header.value: '%GRPC_STATUS(SNAKE_STRING)% %COMMON_DURATION(DS_RX_BEG:a:us)%', 1.response_headers_to_add.6.append_action: OVERWRITE_IF_EXISTS_OR_ADD,
    1.response_headers_to_add.6.header.key: x-state, 1.response_headers_to_add.6.header.value: '%FILTER_STATE(a:PLAIN):9%
      %UPSTREAM_FILTER_STATE(a:FIELD:b):9%', 1.response_headers_to_add.7.append_action: OVERWRITE_IF_EXISTS_OR_ADD,
    1.response_headers_to_add.7.header.key: x-times, 1.response_headers_to_add.7.header.value: '%START_TIME_LOCAL(%s)%
      %EMIT_TIME(%s)% %EMIT_TIME_LOCAL(%s)% %UPSTREAM_PEER_CERT_V_END(%s)% %DOWNSTREAM_PEER_CERT_V_START(%s)%',
    include_request_attempt_count: true}
