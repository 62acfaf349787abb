# What Istio 1.29.6 does with this mesh. 'make istio-answers' writes it.
edge.shop:
- when:
    cluster: [outbound|80||api.shop.svc.cluster.local]
  then: {'10.0.0.1:8080': 100% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_._.api.shop.svc.cluster.local, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    lb_policy: LEAST_REQUEST, type: EDS}
- when:
    dial 203.0.113.1:8443: [http, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      tcp, tls]
  then: {closed: true}
- when:
    dial 203.0.113.1:8443: [silent]
  then: {waits: 15s}
- when:
    dial 203.0.113.1:8443: [sni=a.example, sni=shop.example]
  then: {forward_client_cert_details: SANITIZE_SET, http: true, server_name: istio-envoy, set_current_client_cert_details.cert: true,
    set_current_client_cert_details.dns: true, set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true,
    tls.alpn_protocols: h2 http/1.1, tls.certificate: 'kubernetes://public', tls.handshake_timeout: 15s, use_remote_address: true}
- when:
    dial 203.0.113.1:8443: [sni=mesh.internal]
  then: {forward_client_cert_details: SANITIZE_SET, http: true, server_name: istio-envoy, set_current_client_cert_details.cert: true,
    set_current_client_cert_details.dns: true, set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true,
    tls.alpn_protocols: h2 http/1.1, tls.certificate: default, tls.handshake_timeout: 15s, tls.require_client_certificate: true,
    tls.roots: ROOTCA, use_remote_address: true}
- when:
    dial 203.0.113.1:8443: [sni=partner.example]
  then: {forward_client_cert_details: SANITIZE_SET, http: true, server_name: istio-envoy, set_current_client_cert_details.cert: true,
    set_current_client_cert_details.dns: true, set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true,
    tls.alpn_protocols: h2 http/1.1, tls.certificate: 'kubernetes://partner', tls.handshake_timeout: 15s, tls.require_client_certificate: true,
    tls.roots: 'kubernetes://partner-cacert', tls.tls_minimum_protocol_version: TLSv1_3, use_remote_address: true}
- when:
    dial 203.0.113.1:8443 with sni=a.example: [host=a.example, host=api, host=api.shop, host=api.shop.svc.cluster.local,
      host=api.shop.svc.cluster.local., host=mesh.internal, host=other.test]
    dial 203.0.113.1:8443 with sni=mesh.internal: [host=a.example, host=api, host=api.shop, host=api.shop.svc.cluster.local,
      host=api.shop.svc.cluster.local., host=other.test, host=partner.example, host=shop.example]
    dial 203.0.113.1:8443 with sni=partner.example: [host=a.example, host=api, host=api.shop, host=api.shop.svc.cluster.local,
      host=api.shop.svc.cluster.local., host=mesh.internal, host=other.test, host=shop.example]
    dial 203.0.113.1:8443 with sni=shop.example: [host=a.example, host=api, host=api.shop, host=api.shop.svc.cluster.local,
      host=api.shop.svc.cluster.local., host=mesh.internal, host=other.test]
  then: {routes: 0}
- when:
    dial 203.0.113.1:8443 with sni=a.example: [host=partner.example, host=shop.example]
    dial 203.0.113.1:8443 with sni=mesh.internal: [host=mesh.internal]
    dial 203.0.113.1:8443 with sni=partner.example: [host=partner.example]
    dial 203.0.113.1:8443 with sni=shop.example: [host=partner.example, host=shop.example]
  then: {1.cluster: outbound|80||api.shop.svc.cluster.local, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.retries: true,
    1.timeout: 0s, include_request_attempt_count: true}
