# What Istio 1.29.6 does with this mesh. 'make istio-answers' writes it.
web.shop:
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
  then: {forward_client_cert_details: APPEND_FORWARD, http: true, server_name: istio-envoy, set_current_client_cert_details.dns: true,
    set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true, tls.alpn_protocols: h2
      http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384 ECDHE-RSA-AES256-GCM-SHA384
      ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256, tls.peer.prefix: 'spiffe://cluster.local/',
    tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.9:5432: [mesh-tcp, tls]
    accept 10.0.0.9:7: [mesh-tcp, tls]
    accept 10.0.0.9:80: [mesh-tcp, tls]
    accept 10.0.0.9:8080: [mesh-tcp, tls]
  then: {tcp.cluster: InboundPassthroughCluster, tls.alpn_protocols: h2 http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384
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
  then: {lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST}
- when:
    cluster: [outbound|80||api.shop.svc.cluster.local]
  then: {'10.0.0.1:8080': 100% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_._.api.shop.svc.cluster.local, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    lb_policy: LEAST_REQUEST, type: EDS}
- when:
    dial 10.0.0.3:5432: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=db, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local., sni=old-api, sni=old-api.shop,
      sni=old-api.shop.svc.cluster.local, sni=old-api.shop.svc.cluster.local., tcp, tls]
    dial 10.96.0.1:80: [sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=db, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local., sni=old-api, sni=old-api.shop,
      sni=old-api.shop.svc.cluster.local, sni=old-api.shop.svc.cluster.local., tcp, tls]
    dial 203.0.113.1:5432: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=db, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local., sni=old-api, sni=old-api.shop,
      sni=old-api.shop.svc.cluster.local, sni=old-api.shop.svc.cluster.local., tcp, tls]
    dial 203.0.113.1:7: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=db, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local., sni=old-api, sni=old-api.shop,
      sni=old-api.shop.svc.cluster.local, sni=old-api.shop.svc.cluster.local., tcp, tls]
    dial 203.0.113.1:80: [sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=db, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local., sni=old-api, sni=old-api.shop,
      sni=old-api.shop.svc.cluster.local, sni=old-api.shop.svc.cluster.local., tcp, tls]
    dial 203.0.113.1:8080: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=db, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local., sni=old-api, sni=old-api.shop,
      sni=old-api.shop.svc.cluster.local, sni=old-api.shop.svc.cluster.local., tcp, tls]
  then: {tcp.cluster: PassthroughCluster}
- when:
    dial 10.96.0.1:80: [host=api, host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.,
      host=old-api, host=old-api.shop, host=old-api.shop.svc.cluster.local, host=old-api.shop.svc.cluster.local.]
    dial 203.0.113.1:80: [host=api, host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.,
      host=old-api, host=old-api.shop, host=old-api.shop.svc.cluster.local, host=old-api.shop.svc.cluster.local.]
  then: {1.cluster: outbound|80||api.shop.svc.cluster.local, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.retries: true,
    1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.96.0.1:80: [host=db, host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.,
      host=other.test]
    dial 203.0.113.1:80: [host=db, host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.,
      host=other.test]
  then: {1.cluster: PassthroughCluster, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.96.0.1:80: [http]
    dial 203.0.113.1:80: [http]
  then: {http: true}
- when:
    resolve: [api.shop.svc.cluster.local]
  then: {ips: 10.96.0.1, namespace: shop, registry: Kubernetes, shortname: api}
