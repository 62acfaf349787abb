# What Istio 1.29.6 does with this mesh. 'make istio-answers' writes it.
web.shop:
- when:
    accept 10.0.0.9:443: [host=other.test]
    accept 10.0.0.9:443 with mesh-http: [host=other.test]
    accept 10.0.0.9:7: [host=other.test]
    accept 10.0.0.9:7 with mesh-http: [host=other.test]
    accept 10.0.0.9:80: [host=other.test]
    accept 10.0.0.9:80 with mesh-http: [host=other.test]
    accept 10.0.0.9:8000: [host=other.test]
    accept 10.0.0.9:8000 with mesh-http: [host=other.test]
    accept 10.0.0.9:8080: [host=other.test]
    accept 10.0.0.9:8080 with mesh-http: [host=other.test]
    accept 10.0.0.9:90: [host=other.test]
    accept 10.0.0.9:90 with mesh-http: [host=other.test]
  then: {1.cluster: InboundPassthroughCluster, 1.match.prefix: /, 1.max_stream_duration.grpc_timeout_header_max: 0s,
    1.retry_policy.num_retries: 2, 1.retry_policy.retry_on: reset-before-request, 1.timeout: 0s}
- when:
    accept 10.0.0.9:443: [http]
    accept 10.0.0.9:7: [http]
    accept 10.0.0.9:80: [http]
    accept 10.0.0.9:8000: [http]
    accept 10.0.0.9:8080: [http]
    accept 10.0.0.9:90: [http]
  then: {forward_client_cert_details: APPEND_FORWARD, http: true, server_name: istio-envoy, set_current_client_cert_details.dns: true,
    set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true}
- when:
    accept 10.0.0.9:443: [mesh-http]
    accept 10.0.0.9:7: [mesh-http]
    accept 10.0.0.9:80: [mesh-http]
    accept 10.0.0.9:8000: [mesh-http]
    accept 10.0.0.9:8080: [mesh-http]
    accept 10.0.0.9:90: [mesh-http]
  then: {forward_client_cert_details: APPEND_FORWARD, http: true, server_name: istio-envoy, set_current_client_cert_details.dns: true,
    set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true, tls.alpn_protocols: h2
      http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384 ECDHE-RSA-AES256-GCM-SHA384
      ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256, tls.peer.prefix: 'spiffe://cluster.local/',
    tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.9:443: [mesh-tcp]
    accept 10.0.0.9:7: [mesh-tcp]
    accept 10.0.0.9:80: [mesh-tcp]
    accept 10.0.0.9:8000: [mesh-tcp]
    accept 10.0.0.9:8080: [mesh-tcp]
    accept 10.0.0.9:90: [mesh-tcp]
  then: {tcp.cluster: InboundPassthroughCluster, tls.alpn_protocols: h2 http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384
      ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256,
    tls.peer.prefix: 'spiffe://cluster.local/', tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.9:443: [silent]
    accept 10.0.0.9:7: [silent]
    accept 10.0.0.9:80: [silent]
    accept 10.0.0.9:8000: [silent]
    accept 10.0.0.9:8080: [silent]
    accept 10.0.0.9:90: [silent]
    dial 10.96.0.1:443: [silent]
    dial 10.96.0.1:80: [silent]
    dial 10.96.0.2:80: [silent]
    dial 10.96.0.3:8000: [silent]
    dial 203.0.113.1:80: [silent]
    dial 203.0.113.1:8000: [silent]
  then: {waits: 0s}
- when:
    accept 10.0.0.9:443: [tcp, tls]
    accept 10.0.0.9:7: [tcp, tls]
    accept 10.0.0.9:80: [tcp, tls]
    accept 10.0.0.9:8000: [tcp, tls]
    accept 10.0.0.9:8080: [tcp, tls]
    accept 10.0.0.9:90: [tcp, tls]
  then: {tcp.cluster: InboundPassthroughCluster}
- when:
    cluster: [InboundPassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, upstream_bind_config.source_address.address: 127.0.0.6,
    upstream_bind_config.source_address.port_value: 0, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [PassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [outbound|443||api.shop.svc.cluster.local]
  then: {'10.0.0.1:443': 100% of priority 0, '10.0.0.1:443.tls.alpn_protocols': istio, '10.0.0.1:443.tls.certificate': default,
    '10.0.0.1:443.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:443.tls.roots': ROOTCA, '10.0.0.1:443.tls.sni': outbound_.443_._.api.shop.svc.cluster.local,
    '10.0.0.1:443.tls.tls_maximum_protocol_version': TLSv1_3, lb_policy: LEAST_REQUEST, type: EDS}
- when:
    cluster: [outbound|8000||till.shop.svc.cluster.local, outbound|80||cart.shop.svc.cluster.local]
  then: {lb_policy: LEAST_REQUEST, type: EDS}
- when:
    cluster: [outbound|80|cookie|cart.shop.svc.cluster.local, outbound|80|query|cart.shop.svc.cluster.local, outbound|80|source|cart.shop.svc.cluster.local]
  then: {lb_policy: RING_HASH, ring_hash_lb_config.minimum_ring_size: '1024', type: EDS}
- when:
    cluster: [outbound|80||api.shop.svc.cluster.local]
  then: {'10.0.0.1:80': 100% of priority 0, '10.0.0.1:80.tls.alpn_protocols': istio, '10.0.0.1:80.tls.certificate': default,
    '10.0.0.1:80.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:80.tls.roots': ROOTCA, '10.0.0.1:80.tls.sni': outbound_.80_._.api.shop.svc.cluster.local,
    '10.0.0.1:80.tls.tls_maximum_protocol_version': TLSv1_3, lb_policy: LEAST_REQUEST, type: EDS}
- when:
    cluster: [outbound|90||api.shop.svc.cluster.local]
  then: {'10.0.0.1:90': 100% of priority 0, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_._.api.shop.svc.cluster.local,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, lb_policy: LEAST_REQUEST, type: EDS}
- when:
    dial 10.96.0.1:443: [http, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local., sni=cart, sni=cart.shop,
      sni=cart.shop.svc.cluster.local, sni=cart.shop.svc.cluster.local., sni=till, sni=till.shop, sni=till.shop.svc.cluster.local,
      sni=till.shop.svc.cluster.local., tcp, tls]
    dial 10.96.0.1:80: [sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=cart, sni=cart.shop, sni=cart.shop.svc.cluster.local, sni=cart.shop.svc.cluster.local., sni=till, sni=till.shop,
      sni=till.shop.svc.cluster.local, sni=till.shop.svc.cluster.local., tcp, tls]
    dial 10.96.0.2:80: [sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=cart, sni=cart.shop, sni=cart.shop.svc.cluster.local, sni=cart.shop.svc.cluster.local., sni=till, sni=till.shop,
      sni=till.shop.svc.cluster.local, sni=till.shop.svc.cluster.local., tcp, tls]
    dial 10.96.0.3:8000: [sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=cart, sni=cart.shop, sni=cart.shop.svc.cluster.local, sni=cart.shop.svc.cluster.local., sni=till, sni=till.shop,
      sni=till.shop.svc.cluster.local, sni=till.shop.svc.cluster.local., tcp, tls]
    dial 203.0.113.1:443: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=cart, sni=cart.shop, sni=cart.shop.svc.cluster.local, sni=cart.shop.svc.cluster.local., sni=till, sni=till.shop,
      sni=till.shop.svc.cluster.local, sni=till.shop.svc.cluster.local., tcp, tls]
    dial 203.0.113.1:7: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=cart, sni=cart.shop, sni=cart.shop.svc.cluster.local, sni=cart.shop.svc.cluster.local., sni=till, sni=till.shop,
      sni=till.shop.svc.cluster.local, sni=till.shop.svc.cluster.local., tcp, tls]
    dial 203.0.113.1:80: [sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=cart, sni=cart.shop, sni=cart.shop.svc.cluster.local, sni=cart.shop.svc.cluster.local., sni=till, sni=till.shop,
      sni=till.shop.svc.cluster.local, sni=till.shop.svc.cluster.local., tcp, tls]
    dial 203.0.113.1:8000: [sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=cart, sni=cart.shop, sni=cart.shop.svc.cluster.local, sni=cart.shop.svc.cluster.local., sni=till, sni=till.shop,
      sni=till.shop.svc.cluster.local, sni=till.shop.svc.cluster.local., tcp, tls]
    dial 203.0.113.1:8080: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=cart, sni=cart.shop, sni=cart.shop.svc.cluster.local, sni=cart.shop.svc.cluster.local., sni=till, sni=till.shop,
      sni=till.shop.svc.cluster.local, sni=till.shop.svc.cluster.local., tcp, tls]
    dial 203.0.113.1:90: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=cart, sni=cart.shop, sni=cart.shop.svc.cluster.local, sni=cart.shop.svc.cluster.local., sni=till, sni=till.shop,
      sni=till.shop.svc.cluster.local, sni=till.shop.svc.cluster.local., tcp, tls]
  then: {tcp.cluster: PassthroughCluster}
- when:
    dial 10.96.0.1:443: [sni=api.shop.svc.cluster.local]
    dial 10.96.0.1:90: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=cart, sni=cart.shop, sni=cart.shop.svc.cluster.local, sni=cart.shop.svc.cluster.local., sni=till, sni=till.shop,
      sni=till.shop.svc.cluster.local, sni=till.shop.svc.cluster.local., tcp, tls]
  then: {tcp.cluster: outbound|80||cart.shop.svc.cluster.local}
- when:
    dial 10.96.0.1:80: [host=api, host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.]
    dial 10.96.0.2:80: [host=api, host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.]
    dial 203.0.113.1:80: [host=api, host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.]
  then: {1.cluster: outbound|80||api.shop.svc.cluster.local, 1.match.headers.1.name: ':authority', 1.match.headers.1.string_match.prefix: api,
    1.match.headers.2.name: ':scheme', 1.match.headers.2.string_match.exact: https, 1.match.prefix: /, 1.max_grpc_timeout: 0s,
    1.retries: true, 1.timeout: 0s, 10.cluster: outbound|80||cart.shop.svc.cluster.local, 10.host_rewrite_literal: h.example,
    10.match.prefix: /host, 10.max_grpc_timeout: 0s, 10.retries: true, 10.timeout: 0s, 11.cluster: outbound|80||cart.shop.svc.cluster.local,
    11.match.prefix: /never, 11.max_grpc_timeout: 0s, 11.timeout: 0s, 12.cluster: outbound|80||cart.shop.svc.cluster.local,
    12.match.prefix: /twice, 12.max_grpc_timeout: 0s, 12.retries: true, 12.timeout: 0s, 13.cluster: outbound|80||cart.shop.svc.cluster.local,
    13.match.prefix: /retry, 13.max_grpc_timeout: 0s, 13.request_headers_to_add.header.key: a, 13.request_headers_to_add.header.value: b,
    13.response_headers_to_remove: c, 13.retries: true, 13.retry_policy.num_retries: 4, 13.retry_policy.retriable_status_codes: '409',
    13.retry_policy.retry_back_off.base_interval: 1s, 13.retry_policy.retry_host_predicate: unset, 13.retry_policy.retry_on: 'gateway-error,retriable-status-codes',
    13.retry_policy.retry_priority: PreviousPrioritiesConfig, 13.retry_policy.retry_priority.update_frequency: 2,
    13.timeout: 0s, 14.hash_policy.cookie.name: c, 14.hash_policy.cookie.path: /p, 14.hash_policy.cookie.ttl: 0s,
    14.match.prefix: /split, 14.max_grpc_timeout: 0s, 14.retries: true, 14.timeout: 0s, 14.weighted_clusters.clusters.1.host_rewrite_literal: h.example,
    14.weighted_clusters.clusters.1.name: outbound|80|cookie|cart.shop.svc.cluster.local, 14.weighted_clusters.clusters.1.request_headers_to_add.append_action: OVERWRITE_IF_EXISTS_OR_ADD,
    14.weighted_clusters.clusters.1.request_headers_to_add.header.key: a, 14.weighted_clusters.clusters.1.request_headers_to_add.header.value: b,
    14.weighted_clusters.clusters.1.weight: 1, 14.weighted_clusters.clusters.2.name: outbound|80||api.shop.svc.cluster.local,
    14.weighted_clusters.clusters.2.weight: 2, 15.cluster: outbound|80||cart.shop.svc.cluster.local, 15.cors.allow_credentials: true,
    15.cors.allow_headers: 'a,b', 15.cors.allow_origin_string_match.1.exact: '*', 15.cors.allow_origin_string_match.2.safe_regex.regex: .*,
    15.cors.expose_headers: c, 15.cors.forward_not_matching_preflights: false, 15.match.prefix: /cors, 15.max_grpc_timeout: 0s,
    15.request_mirror_policies.cluster: outbound|80||cart.shop.svc.cluster.local, 15.request_mirror_policies.default_value: 1.0,
    15.request_mirror_policies.disable_shadow_host_suffix_append: true, 15.request_mirror_policies.trace_sampled: false,
    15.retries: true, 15.timeout: 0s, 16.cluster: outbound|80||cart.shop.svc.cluster.local, 16.fault.abort.grpc_status: 14,
    16.fault.abort.percentage: 1.0, 16.match.prefix: /abort, 16.max_grpc_timeout: 0s, 16.retries: true, 16.timeout: 0s,
    17.cluster: outbound|80||cart.shop.svc.cluster.local, 17.fault.abort.http_status: 500, 17.fault.delay.fixed_delay: 1s,
    17.match.prefix: /unsized, 17.max_grpc_timeout: 0s, 17.retries: true, 17.timeout: 0s, 18.cluster: outbound|80||till.shop.svc.cluster.local,
    18.match.prefix: /till, 18.max_grpc_timeout: 0s, 18.retries: true, 18.timeout: 0s, 19.cluster: outbound|80||missing.example,
    19.match.prefix: /missing, 19.max_grpc_timeout: 0s, 19.retries: true, 19.timeout: 0s, 2.cluster: outbound|80||cart.shop.svc.cluster.local,
    2.match.headers.1.name: a, 2.match.headers.1.present_match: true, 2.match.headers.2.name: b, 2.match.headers.2.string_match.safe_regex.regex: x.*,
    2.match.headers.3.name: c, 2.match.headers.3.string_match.prefix: p, 2.match.headers.4.invert_match: true, 2.match.headers.4.name: d,
    2.match.headers.4.string_match.exact: e, 2.match.headers.4.treat_missing_header_as_empty: true, 2.match.prefix: /,
    2.max_grpc_timeout: 0s, 2.retries: true, 2.timeout: 0s, 3.cluster: outbound|80|cookie|cart.shop.svc.cluster.local,
    3.hash_policy.cookie.name: c, 3.hash_policy.cookie.path: /p, 3.hash_policy.cookie.ttl: 0s, 3.match.prefix: /,
    3.match.query_parameters.1.name: a, 3.match.query_parameters.1.present_match: true, 3.match.query_parameters.2.name: b,
    3.match.query_parameters.2.string_match.safe_regex.regex: x.*, 3.match.query_parameters.3.name: c, 3.match.query_parameters.3.string_match.prefix: p,
    3.max_grpc_timeout: 0s, 3.retries: true, 3.retry_policy.retry_host_predicate: unset, 3.timeout: 0s, 4.cluster: outbound|80|query|cart.shop.svc.cluster.local,
    4.hash_policy.query_parameter.name: q, 4.match.prefix: /labels, 4.max_grpc_timeout: 0s, 4.retries: true, 4.retry_policy.retry_host_predicate: unset,
    4.timeout: 0s, 5.match.prefix: /r1, 5.redirect.host_redirect: b.example, 5.redirect.scheme_redirect: https,
    6.match.prefix: /r2, 6.redirect.path_redirect: /x, 6.redirect.response_code: FOUND, 6.response_headers_to_add.append_action: OVERWRITE_IF_EXISTS_OR_ADD,
    6.response_headers_to_add.header.key: a, 6.response_headers_to_add.header.value: b, 7.match.prefix: /r3, 7.redirect.scheme_redirect: https,
    8.direct_response.body.inline_string: hi, 8.direct_response.status: 503, 8.match.prefix: /bytes, 9.cluster: outbound|80||cart.shop.svc.cluster.local,
    9.match.safe_regex.regex: /a/.*, 9.max_grpc_timeout: 0s, 9.regex_rewrite.pattern.regex: ^/a/(.*), 9.regex_rewrite.substitution: /b/\1,
    9.retries: true, 9.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.96.0.1:80: [host=cart, host=cart.shop, host=cart.shop.svc.cluster.local, host=cart.shop.svc.cluster.local.]
    dial 10.96.0.2:80: [host=cart, host=cart.shop, host=cart.shop.svc.cluster.local, host=cart.shop.svc.cluster.local.]
    dial 203.0.113.1:80: [host=cart, host=cart.shop, host=cart.shop.svc.cluster.local, host=cart.shop.svc.cluster.local.]
  then: {1.cluster: outbound|80||cart.shop.svc.cluster.local, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.retries: true,
    1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.96.0.1:80: [host=other.test, host=till, host=till.shop, host=till.shop.svc.cluster.local, host=till.shop.svc.cluster.local.]
    dial 10.96.0.2:80: [host=other.test, host=till, host=till.shop, host=till.shop.svc.cluster.local, host=till.shop.svc.cluster.local.]
    dial 10.96.0.3:8000: [host=api, host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.,
      host=cart, host=cart.shop, host=cart.shop.svc.cluster.local, host=cart.shop.svc.cluster.local., host=other.test]
    dial 203.0.113.1:80: [host=other.test, host=till, host=till.shop, host=till.shop.svc.cluster.local, host=till.shop.svc.cluster.local.]
    dial 203.0.113.1:8000: [host=api, host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.,
      host=cart, host=cart.shop, host=cart.shop.svc.cluster.local, host=cart.shop.svc.cluster.local., host=other.test]
  then: {1.cluster: PassthroughCluster, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.96.0.1:80: [http]
    dial 10.96.0.2:80: [http]
    dial 10.96.0.3:8000: [http]
    dial 203.0.113.1:80: [http]
    dial 203.0.113.1:8000: [http]
  then: {http: true}
- when:
    dial 10.96.0.3:8000: [host=till, host=till.shop, host=till.shop.svc.cluster.local, host=till.shop.svc.cluster.local.]
    dial 203.0.113.1:8000: [host=till, host=till.shop, host=till.shop.svc.cluster.local, host=till.shop.svc.cluster.local.]
  then: {1.cluster: outbound|8000||till.shop.svc.cluster.local, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.retries: true,
    1.timeout: 0s, include_request_attempt_count: true}
edge.shop:
- when:
    cluster: [outbound|443||api.shop.svc.cluster.local]
  then: {'10.0.0.1:443': 100% of priority 0, '10.0.0.1:443.tls.alpn_protocols': istio, '10.0.0.1:443.tls.certificate': default,
    '10.0.0.1:443.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:443.tls.roots': ROOTCA, '10.0.0.1:443.tls.sni': outbound_.443_._.api.shop.svc.cluster.local,
    '10.0.0.1:443.tls.tls_maximum_protocol_version': TLSv1_3, lb_policy: LEAST_REQUEST, type: EDS}
- when:
    cluster: [outbound|8000||till.shop.svc.cluster.local, outbound|80||cart.shop.svc.cluster.local]
  then: {lb_policy: LEAST_REQUEST, type: EDS}
- when:
    cluster: [outbound|80|cookie|cart.shop.svc.cluster.local, outbound|80|query|cart.shop.svc.cluster.local, outbound|80|source|cart.shop.svc.cluster.local]
  then: {lb_policy: RING_HASH, ring_hash_lb_config.minimum_ring_size: '1024', type: EDS}
- when:
    cluster: [outbound|80||api.shop.svc.cluster.local]
  then: {'10.0.0.1:80': 100% of priority 0, '10.0.0.1:80.tls.alpn_protocols': istio, '10.0.0.1:80.tls.certificate': default,
    '10.0.0.1:80.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:80.tls.roots': ROOTCA, '10.0.0.1:80.tls.sni': outbound_.80_._.api.shop.svc.cluster.local,
    '10.0.0.1:80.tls.tls_maximum_protocol_version': TLSv1_3, lb_policy: LEAST_REQUEST, type: EDS}
- when:
    cluster: [outbound|90||api.shop.svc.cluster.local]
  then: {'10.0.0.1:90': 100% of priority 0, '10.0.0.1:90.tls.alpn_protocols': istio, '10.0.0.1:90.tls.certificate': default,
    '10.0.0.1:90.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:90.tls.roots': ROOTCA, '10.0.0.1:90.tls.sni': outbound_.90_._.api.shop.svc.cluster.local,
    '10.0.0.1:90.tls.tls_maximum_protocol_version': TLSv1_3, lb_policy: LEAST_REQUEST, type: EDS}
- when:
    dial 10.96.0.1:443: [http, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local., sni=cart, sni=cart.shop,
      sni=cart.shop.svc.cluster.local, sni=cart.shop.svc.cluster.local., sni=till, sni=till.shop, sni=till.shop.svc.cluster.local,
      sni=till.shop.svc.cluster.local., tcp, tls]
    dial 203.0.113.1:443: [http, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local., sni=cart, sni=cart.shop,
      sni=cart.shop.svc.cluster.local, sni=cart.shop.svc.cluster.local., sni=till, sni=till.shop, sni=till.shop.svc.cluster.local,
      sni=till.shop.svc.cluster.local., tcp, tls]
  then: {closed: true}
- when:
    dial 10.96.0.1:443: [silent]
    dial 203.0.113.1:443: [silent]
  then: {waits: 15s}
- when:
    dial 10.96.0.1:443: [sni=api.shop.svc.cluster.local]
    dial 10.96.0.1:90: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=cart, sni=cart.shop, sni=cart.shop.svc.cluster.local, sni=cart.shop.svc.cluster.local., sni=till, sni=till.shop,
      sni=till.shop.svc.cluster.local, sni=till.shop.svc.cluster.local., tcp, tls]
    dial 203.0.113.1:443: [sni=api.shop.svc.cluster.local]
    dial 203.0.113.1:90: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=cart, sni=cart.shop, sni=cart.shop.svc.cluster.local, sni=cart.shop.svc.cluster.local., sni=till, sni=till.shop,
      sni=till.shop.svc.cluster.local, sni=till.shop.svc.cluster.local., tcp, tls]
  then: {tcp.cluster: outbound|80||cart.shop.svc.cluster.local}
- when:
    dial 203.0.113.1:8080: [host=api, host=api.shop, host=api.shop.svc.cluster.local., host=cart, host=cart.shop,
      host=cart.shop.svc.cluster.local, host=cart.shop.svc.cluster.local., host=other.test, host=till, host=till.shop,
      host=till.shop.svc.cluster.local, host=till.shop.svc.cluster.local.]
  then: {routes: 0}
- when:
    dial 203.0.113.1:8080: [host=api.shop.svc.cluster.local]
  then: {1.cluster: outbound|8080||api.shop.svc.cluster.local, 1.match.headers.1.name: ':authority', 1.match.headers.1.string_match.prefix: api,
    1.match.headers.2.name: ':scheme', 1.match.headers.2.string_match.exact: https, 1.match.prefix: /, 1.max_grpc_timeout: 0s,
    1.retries: true, 1.timeout: 0s, 10.cluster: outbound|80||cart.shop.svc.cluster.local, 10.match.safe_regex.regex: /a/.*,
    10.max_grpc_timeout: 0s, 10.regex_rewrite.pattern.regex: ^/a/(.*), 10.regex_rewrite.substitution: /b/\1, 10.retries: true,
    10.timeout: 0s, 11.cluster: outbound|80||cart.shop.svc.cluster.local, 11.host_rewrite_literal: h.example, 11.match.prefix: /host,
    11.max_grpc_timeout: 0s, 11.retries: true, 11.timeout: 0s, 12.cluster: outbound|80||cart.shop.svc.cluster.local,
    12.match.prefix: /never, 12.max_grpc_timeout: 0s, 12.timeout: 0s, 13.cluster: outbound|80||cart.shop.svc.cluster.local,
    13.match.prefix: /twice, 13.max_grpc_timeout: 0s, 13.retries: true, 13.timeout: 0s, 14.cluster: outbound|80||cart.shop.svc.cluster.local,
    14.match.prefix: /retry, 14.max_grpc_timeout: 0s, 14.request_headers_to_add.header.key: a, 14.request_headers_to_add.header.value: b,
    14.response_headers_to_remove: c, 14.retries: true, 14.retry_policy.num_retries: 4, 14.retry_policy.retriable_status_codes: '409',
    14.retry_policy.retry_back_off.base_interval: 1s, 14.retry_policy.retry_host_predicate: unset, 14.retry_policy.retry_on: 'gateway-error,retriable-status-codes',
    14.retry_policy.retry_priority: PreviousPrioritiesConfig, 14.retry_policy.retry_priority.update_frequency: 2,
    14.timeout: 0s, 15.hash_policy.cookie.name: c, 15.hash_policy.cookie.path: /p, 15.hash_policy.cookie.ttl: 0s,
    15.match.prefix: /split, 15.max_grpc_timeout: 0s, 15.retries: true, 15.timeout: 0s, 15.weighted_clusters.clusters.1.host_rewrite_literal: h.example,
    15.weighted_clusters.clusters.1.name: outbound|80|cookie|cart.shop.svc.cluster.local, 15.weighted_clusters.clusters.1.request_headers_to_add.append_action: OVERWRITE_IF_EXISTS_OR_ADD,
    15.weighted_clusters.clusters.1.request_headers_to_add.header.key: a, 15.weighted_clusters.clusters.1.request_headers_to_add.header.value: b,
    15.weighted_clusters.clusters.1.weight: 1, 15.weighted_clusters.clusters.2.name: outbound|80||api.shop.svc.cluster.local,
    15.weighted_clusters.clusters.2.weight: 2, 16.cluster: outbound|80||cart.shop.svc.cluster.local, 16.cors.allow_credentials: true,
    16.cors.allow_headers: 'a,b', 16.cors.allow_origin_string_match.1.exact: '*', 16.cors.allow_origin_string_match.2.safe_regex.regex: .*,
    16.cors.expose_headers: c, 16.cors.forward_not_matching_preflights: false, 16.match.prefix: /cors, 16.max_grpc_timeout: 0s,
    16.request_mirror_policies.cluster: outbound|80||cart.shop.svc.cluster.local, 16.request_mirror_policies.default_value: 1.0,
    16.request_mirror_policies.disable_shadow_host_suffix_append: true, 16.request_mirror_policies.trace_sampled: false,
    16.retries: true, 16.timeout: 0s, 17.cluster: outbound|80||cart.shop.svc.cluster.local, 17.fault.abort.grpc_status: 14,
    17.fault.abort.percentage: 1.0, 17.match.prefix: /abort, 17.max_grpc_timeout: 0s, 17.retries: true, 17.timeout: 0s,
    18.cluster: outbound|80||cart.shop.svc.cluster.local, 18.fault.abort.http_status: 500, 18.fault.delay.fixed_delay: 1s,
    18.match.prefix: /unsized, 18.max_grpc_timeout: 0s, 18.retries: true, 18.timeout: 0s, 19.cluster: outbound|8000||till.shop.svc.cluster.local,
    19.match.prefix: /till, 19.max_grpc_timeout: 0s, 19.retries: true, 19.timeout: 0s, 2.cluster: outbound|80||cart.shop.svc.cluster.local,
    2.match.headers.1.name: a, 2.match.headers.1.present_match: true, 2.match.headers.2.name: b, 2.match.headers.2.string_match.safe_regex.regex: x.*,
    2.match.headers.3.name: c, 2.match.headers.3.string_match.prefix: p, 2.match.headers.4.invert_match: true, 2.match.headers.4.name: d,
    2.match.headers.4.string_match.exact: e, 2.match.headers.4.treat_missing_header_as_empty: true, 2.match.prefix: /,
    2.max_grpc_timeout: 0s, 2.retries: true, 2.timeout: 0s, 20.cluster: outbound|8080||missing.example, 20.match.prefix: /missing,
    20.max_grpc_timeout: 0s, 20.retries: true, 20.timeout: 0s, 3.cluster: outbound|80|cookie|cart.shop.svc.cluster.local,
    3.hash_policy.cookie.name: c, 3.hash_policy.cookie.path: /p, 3.hash_policy.cookie.ttl: 0s, 3.match.prefix: /,
    3.match.query_parameters.1.name: a, 3.match.query_parameters.1.present_match: true, 3.match.query_parameters.2.name: b,
    3.match.query_parameters.2.string_match.safe_regex.regex: x.*, 3.match.query_parameters.3.name: c, 3.match.query_parameters.3.string_match.prefix: p,
    3.max_grpc_timeout: 0s, 3.retries: true, 3.retry_policy.retry_host_predicate: unset, 3.timeout: 0s, 4.cluster: outbound|80|query|cart.shop.svc.cluster.local,
    4.hash_policy.query_parameter.name: q, 4.match.prefix: /port, 4.max_grpc_timeout: 0s, 4.retries: true, 4.retry_policy.retry_host_predicate: unset,
    4.timeout: 0s, 5.cluster: outbound|80|source|cart.shop.svc.cluster.local, 5.hash_policy.connection_properties.source_ip: true,
    5.match.prefix: /gw, 5.max_grpc_timeout: 0s, 5.retries: true, 5.retry_policy.retry_host_predicate: unset, 5.timeout: 0s,
    6.match.prefix: /r1, 6.redirect.host_redirect: b.example, 6.redirect.scheme_redirect: https, 7.match.prefix: /r2,
    7.redirect.path_redirect: /x, 7.redirect.port_redirect: 8080, 7.redirect.response_code: FOUND, 7.response_headers_to_add.append_action: OVERWRITE_IF_EXISTS_OR_ADD,
    7.response_headers_to_add.header.key: a, 7.response_headers_to_add.header.value: b, 8.match.prefix: /r3, 8.redirect.scheme_redirect: https,
    9.direct_response.body.inline_string: hi, 9.direct_response.status: 503, 9.match.prefix: /bytes, include_request_attempt_count: true}
- when:
    dial 203.0.113.1:8080: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=cart, sni=cart.shop, sni=cart.shop.svc.cluster.local, sni=cart.shop.svc.cluster.local., sni=till, sni=till.shop,
      sni=till.shop.svc.cluster.local, sni=till.shop.svc.cluster.local., tcp, tls]
  then: {forward_client_cert_details: SANITIZE_SET, http: true, server_name: istio-envoy, set_current_client_cert_details.cert: true,
    set_current_client_cert_details.dns: true, set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true,
    use_remote_address: true}
