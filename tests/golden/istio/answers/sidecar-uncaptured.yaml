# What Istio 1.29.6 does with this mesh. 'make istio-answers' writes it.
api.shop:
- when:
    accept 10.0.0.1:8080: [host=other.test]
    accept 10.0.0.1:8080 with mesh-http: [host=other.test]
  then: {1.cluster: inbound|8080||, 1.match.prefix: /, 1.max_stream_duration.grpc_timeout_header_max: 0s, 1.retry_policy.num_retries: 2,
    1.retry_policy.retry_on: reset-before-request, 1.timeout: 0s}
- when:
    accept 10.0.0.1:8080: [http, tcp]
  then: {forward_client_cert_details: APPEND_FORWARD, http: true, server_name: istio-envoy, set_current_client_cert_details.dns: true,
    set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true}
- when:
    accept 10.0.0.1:8080: [mesh-http, mesh-tcp]
  then: {forward_client_cert_details: APPEND_FORWARD, http: true, server_name: istio-envoy, set_current_client_cert_details.dns: true,
    set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true, tls.alpn_protocols: h2
      http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384 ECDHE-RSA-AES256-GCM-SHA384
      ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256, tls.peer.prefix: 'spiffe://cluster.local/',
    tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.1:8080: [silent]
    accept 10.0.0.1:9090: [silent]
  then: {waits: 0s}
- when:
    accept 10.0.0.1:8080: [tls]
  then: {closed: true}
- when:
    accept 10.0.0.1:9090: [http, tcp, tls]
  then: {tcp.cluster: inbound|9090||}
- when:
    accept 10.0.0.1:9090: [mesh-http, mesh-tcp]
  then: {tcp.cluster: inbound|9090||, tls.alpn_protocols: h2 http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384
      ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256,
    tls.peer.prefix: 'spiffe://cluster.local/', tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    cluster: [inbound|8080||]
  then: {'127.0.0.1:8000': 100% of priority 0, type: STATIC}
- when:
    cluster: [inbound|9090||]
  then: {lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, upstream_bind_config.source_address.address: 127.0.0.6,
    upstream_bind_config.source_address.port_value: 0}
- when:
    cluster: [outbound|5432||db.shop.svc.cluster.local]
  then: {'10.0.0.3:5432': 100% of priority 0, '10.0.0.3:5432.tls.alpn_protocols': istio, '10.0.0.3:5432.tls.certificate': default,
    '10.0.0.3:5432.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/db', '10.0.0.3:5432.tls.roots': ROOTCA, '10.0.0.3:5432.tls.sni': outbound_.5432_._.db.shop.svc.cluster.local,
    '10.0.0.3:5432.tls.tls_maximum_protocol_version': TLSv1_3, lb_policy: LEAST_REQUEST, type: EDS}
- when:
    dial 10.96.0.2:5432: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=db, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local., tcp, tls]
    dial 203.0.113.1:5432: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=db, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local., tcp, tls]
  then: {tcp.cluster: outbound|5432||db.shop.svc.cluster.local}
