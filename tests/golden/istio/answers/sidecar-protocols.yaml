# What Istio 1.29.6 does with this mesh. 'make istio-answers' writes it.
api.shop:
- when:
    accept 10.0.0.1:7: [http, tcp]
    accept 10.0.0.1:80: [http, tcp]
    accept 10.0.0.1:81: [http, tcp]
    accept 10.0.0.1:82: [http, tcp]
    accept 10.0.0.1:83: [http, tcp]
    accept 10.0.0.1:84: [http, tcp]
  then: {closed: true}
- when:
    accept 10.0.0.1:7: [mesh-http]
    accept 10.0.0.1:80: [mesh-http, mesh-tcp, tls]
    accept 10.0.0.1:81: [mesh-http, mesh-tcp, tls]
    accept 10.0.0.1:84: [mesh-http]
  then: {forward_client_cert_details: APPEND_FORWARD, http: true, server_name: istio-envoy, set_current_client_cert_details.dns: true,
    set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true, tls.alpn_protocols: h2
      http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384 ECDHE-RSA-AES256-GCM-SHA384
      ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256, tls.peer.prefix: 'spiffe://cluster.local/',
    tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.1:7: [mesh-tcp, tls]
  then: {tcp.cluster: InboundPassthroughCluster, tls.alpn_protocols: h2 http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384
      ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256,
    tls.peer.prefix: 'spiffe://cluster.local/', tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.1:7: [silent]
    accept 10.0.0.1:80: [silent]
    accept 10.0.0.1:81: [silent]
    accept 10.0.0.1:82: [silent]
    accept 10.0.0.1:83: [silent]
    accept 10.0.0.1:84: [silent]
    dial 10.96.0.1:80: [silent]
    dial 10.96.0.1:81: [silent]
    dial 10.96.0.1:84: [silent]
    dial 203.0.113.1:80: [silent]
    dial 203.0.113.1:81: [silent]
  then: {waits: 0s}
- when:
    accept 10.0.0.1:7 with mesh-http: [host=other.test]
  then: {1.cluster: InboundPassthroughCluster, 1.match.prefix: /, 1.max_stream_duration.grpc_timeout_header_max: 0s,
    1.retry_policy.num_retries: 2, 1.retry_policy.retry_on: reset-before-request, 1.timeout: 0s}
- when:
    accept 10.0.0.1:80 with mesh-http: [host=other.test]
    accept 10.0.0.1:80 with tls: [host=other.test]
  then: {1.cluster: inbound|80||, 1.match.prefix: /, 1.max_stream_duration.grpc_timeout_header_max: 0s, 1.retry_policy.num_retries: 2,
    1.retry_policy.retry_on: reset-before-request, 1.timeout: 0s}
- when:
    accept 10.0.0.1:81 with mesh-http: [host=other.test]
    accept 10.0.0.1:81 with tls: [host=other.test]
  then: {1.cluster: inbound|81||, 1.match.prefix: /, 1.max_stream_duration.grpc_timeout_header_max: 0s, 1.timeout: 0s}
- when:
    accept 10.0.0.1:82: [mesh-http, mesh-tcp, tls]
  then: {tcp.cluster: inbound|82||, tls.alpn_protocols: h2 http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384
      ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256,
    tls.peer.prefix: 'spiffe://cluster.local/', tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.1:83: [mesh-http, mesh-tcp, tls]
  then: {tcp.cluster: inbound|83||, tls.alpn_protocols: h2 http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384
      ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256,
    tls.peer.prefix: 'spiffe://cluster.local/', tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.1:84: [mesh-tcp, tls]
  then: {tcp.cluster: inbound|84||, tls.alpn_protocols: h2 http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384
      ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256,
    tls.peer.prefix: 'spiffe://cluster.local/', tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.1:84 with mesh-http: [host=other.test]
  then: {1.cluster: inbound|84||, 1.match.prefix: /, 1.max_stream_duration.grpc_timeout_header_max: 0s, 1.retry_policy.num_retries: 2,
    1.retry_policy.retry_on: reset-before-request, 1.timeout: 0s}
- when:
    cluster: [InboundPassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, upstream_bind_config.source_address.address: 127.0.0.6,
    upstream_bind_config.source_address.port_value: 0, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [PassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [inbound|80||, inbound|82||, inbound|83||]
  then: {lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, upstream_bind_config.source_address.address: 127.0.0.6,
    upstream_bind_config.source_address.port_value: 0}
- when:
    cluster: [inbound|81||]
  then: {explicit_http_config.http2_protocol_options: true, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, upstream_bind_config.source_address.address: 127.0.0.6,
    upstream_bind_config.source_address.port_value: 0}
- when:
    cluster: [inbound|84||]
  then: {lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, upstream_bind_config.source_address.address: 127.0.0.6,
    upstream_bind_config.source_address.port_value: 0, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [outbound|80||api.shop.svc.cluster.local]
  then: {'10.0.0.1:80': 100% of priority 0, '10.0.0.1:80.tls.alpn_protocols': istio, '10.0.0.1:80.tls.certificate': default,
    '10.0.0.1:80.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:80.tls.roots': ROOTCA, '10.0.0.1:80.tls.sni': outbound_.80_._.api.shop.svc.cluster.local,
    '10.0.0.1:80.tls.tls_maximum_protocol_version': TLSv1_3, lb_policy: LEAST_REQUEST, type: EDS}
- when:
    cluster: [outbound|81||api.shop.svc.cluster.local]
  then: {'10.0.0.1:81': 100% of priority 0, '10.0.0.1:81.tls.alpn_protocols': istio, '10.0.0.1:81.tls.certificate': default,
    '10.0.0.1:81.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:81.tls.roots': ROOTCA, '10.0.0.1:81.tls.sni': outbound_.81_._.api.shop.svc.cluster.local,
    '10.0.0.1:81.tls.tls_maximum_protocol_version': TLSv1_3, explicit_http_config.http2_protocol_options: true,
    lb_policy: LEAST_REQUEST, type: EDS}
- when:
    cluster: [outbound|82||api.shop.svc.cluster.local]
  then: {'10.0.0.1:82': 100% of priority 0, '10.0.0.1:82.tls.alpn_protocols': istio, '10.0.0.1:82.tls.certificate': default,
    '10.0.0.1:82.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:82.tls.roots': ROOTCA, '10.0.0.1:82.tls.sni': outbound_.82_._.api.shop.svc.cluster.local,
    '10.0.0.1:82.tls.tls_maximum_protocol_version': TLSv1_3, lb_policy: LEAST_REQUEST, type: EDS}
- when:
    cluster: [outbound|83||api.shop.svc.cluster.local]
  then: {'10.0.0.1:83': 100% of priority 0, '10.0.0.1:83.tls.alpn_protocols': istio, '10.0.0.1:83.tls.certificate': default,
    '10.0.0.1:83.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:83.tls.roots': ROOTCA, '10.0.0.1:83.tls.sni': outbound_.83_._.api.shop.svc.cluster.local,
    '10.0.0.1:83.tls.tls_maximum_protocol_version': TLSv1_3, lb_policy: LEAST_REQUEST, type: EDS}
- when:
    cluster: [outbound|84||api.shop.svc.cluster.local]
  then: {'10.0.0.1:84': 100% of priority 0, '10.0.0.1:84.tls.alpn_protocols': istio, '10.0.0.1:84.tls.certificate': default,
    '10.0.0.1:84.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:84.tls.roots': ROOTCA, '10.0.0.1:84.tls.sni': outbound_.84_._.api.shop.svc.cluster.local,
    '10.0.0.1:84.tls.tls_maximum_protocol_version': TLSv1_3, lb_policy: LEAST_REQUEST, type: EDS, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    dial 10.96.0.1:80: [host=api, host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.]
    dial 203.0.113.1:80: [host=api, host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.]
  then: {1.cluster: outbound|80||api.shop.svc.cluster.local, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.retries: true,
    1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.96.0.1:80: [host=other.test]
    dial 10.96.0.1:81: [host=other.test]
    dial 203.0.113.1:80: [host=other.test]
    dial 203.0.113.1:81: [host=other.test]
  then: {1.cluster: PassthroughCluster, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.96.0.1:80: [http]
    dial 10.96.0.1:81: [http]
    dial 10.96.0.1:84: [http]
    dial 203.0.113.1:80: [http]
    dial 203.0.113.1:81: [http]
  then: {http: true}
- when:
    dial 10.96.0.1:80: [sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      tcp, tls]
    dial 10.96.0.1:81: [sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      tcp, tls]
    dial 203.0.113.1:7: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      tcp, tls]
    dial 203.0.113.1:80: [sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      tcp, tls]
    dial 203.0.113.1:81: [sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      tcp, tls]
    dial 203.0.113.1:82: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      tcp, tls]
    dial 203.0.113.1:83: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      tcp, tls]
    dial 203.0.113.1:84: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      tcp, tls]
  then: {tcp.cluster: PassthroughCluster}
- when:
    dial 10.96.0.1:81: [host=api, host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.]
    dial 203.0.113.1:81: [host=api, host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.]
  then: {1.cluster: outbound|81||api.shop.svc.cluster.local, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.retries: true,
    1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.96.0.1:82: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      tcp, tls]
  then: {tcp.cluster: outbound|82||api.shop.svc.cluster.local}
- when:
    dial 10.96.0.1:83: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      tcp, tls]
  then: {tcp.cluster: outbound|83||api.shop.svc.cluster.local}
- when:
    dial 10.96.0.1:84: [host=api, host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.,
      host=other.test]
  then: {1.cluster: outbound|84||api.shop.svc.cluster.local, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.retries: true,
    1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.96.0.1:84: [sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      tcp, tls]
  then: {tcp.cluster: outbound|84||api.shop.svc.cluster.local}
