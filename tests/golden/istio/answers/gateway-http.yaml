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
    dial 203.0.113.1:8080: [host=old.example]
  then: {include_request_attempt_count: true, require_tls: ALL}
- when:
    dial 203.0.113.1:8080: [host=shop.example]
  then: {1.direct_response.status: 204, 1.match.path: /ping, 2.cluster: outbound|80||api.shop.svc.cluster.local,
    2.match.prefix: /, 2.max_grpc_timeout: 0s, 2.retries: true, 2.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 203.0.113.1:8080: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=old.example, sni=shop.example, tcp, tls]
  then: {forward_client_cert_details: SANITIZE_SET, http: true, server_name: istio-envoy, set_current_client_cert_details.cert: true,
    set_current_client_cert_details.dns: true, set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true,
    use_remote_address: true, xff_num_trusted_hops: 1}
