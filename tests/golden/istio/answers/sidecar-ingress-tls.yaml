# What Istio 1.29.6 does with this mesh. 'make istio-answers' writes it.
api.shop:
- when:
    accept 10.0.0.1:7: [http, tcp]
    accept 10.0.0.1:8443: [http, tcp]
    accept 10.0.0.1:9443: [http, tcp]
  then: {closed: true}
- when:
    accept 10.0.0.1:7: [mesh-http]
  then: {enforced.ALLOW: true, enforced.ALLOW.shop-callers-0: true, forward_client_cert_details: APPEND_FORWARD,
    http: true, server_name: istio-envoy, set_current_client_cert_details.dns: true, set_current_client_cert_details.subject: true,
    set_current_client_cert_details.uri: true, tls.alpn_protocols: h2 http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384
      ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256,
    tls.peer.prefix: 'spiffe://cluster.local/', tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.1:7: [mesh-tcp, tls]
  then: {enforced.ALLOW: true, enforced.ALLOW.shop-callers-0: true, tcp.cluster: InboundPassthroughCluster, tls.alpn_protocols: h2
      http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384 ECDHE-RSA-AES256-GCM-SHA384
      ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256, tls.peer.prefix: 'spiffe://cluster.local/',
    tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.1:7: [silent]
    accept 10.0.0.1:8443: [silent]
    accept 10.0.0.1:9443: [silent]
  then: {waits: 0s}
- when:
    accept 10.0.0.1:7 with mesh-http: [host=other.test]
  then: {1.cluster: InboundPassthroughCluster, 1.match.prefix: /, 1.max_stream_duration.grpc_timeout_header_max: 0s,
    1.retry_policy.num_retries: 2, 1.retry_policy.retry_on: reset-before-request, 1.timeout: 0s}
- when:
    accept 10.0.0.1:8443: [mesh-http, mesh-tcp, tls]
  then: {enforced.ALLOW: true, enforced.ALLOW.shop-callers-0: true, forward_client_cert_details: APPEND_FORWARD,
    http: true, server_name: istio-envoy, set_current_client_cert_details.dns: true, set_current_client_cert_details.subject: true,
    set_current_client_cert_details.uri: true, tls.alpn_protocols: h2 http/1.1, tls.certificate: 'file-cert:/crt.pem~/key.pem',
    tls.require_client_certificate: true, tls.roots: 'file-root:/ca.pem'}
- when:
    accept 10.0.0.1:8443 with mesh-http: [host=other.test]
    accept 10.0.0.1:8443 with tls: [host=other.test]
  then: {1.cluster: inbound|8443||, 1.match.prefix: /, 1.max_stream_duration.grpc_timeout_header_max: 0s, 1.retry_policy.num_retries: 2,
    1.retry_policy.retry_on: reset-before-request, 1.timeout: 0s}
- when:
    accept 10.0.0.1:9443: [mesh-http, mesh-tcp, tls]
  then: {enforced.ALLOW: true, enforced.ALLOW.shop-callers-0: true, tcp.cluster: inbound|9443||, tls.alpn_protocols: h2
      http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384 ECDHE-RSA-AES256-GCM-SHA384
      ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256, tls.peer.prefix: 'spiffe://cluster.local/',
    tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    cluster: [InboundPassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, upstream_bind_config.source_address.address: 127.0.0.6,
    upstream_bind_config.source_address.port_value: 0, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [PassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [inbound|8443||]
  then: {lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, upstream_bind_config.source_address.address: 127.0.0.6,
    upstream_bind_config.source_address.port_value: 0}
- when:
    cluster: [inbound|9443||]
  then: {'127.0.0.1:9000': 100% of priority 0, type: STATIC}
- when:
    dial 203.0.113.1:7: [http, silent, tcp, tls]
    dial 203.0.113.1:8443: [http, silent, tcp, tls]
    dial 203.0.113.1:9443: [http, silent, tcp, tls]
  then: {tcp.cluster: PassthroughCluster}
