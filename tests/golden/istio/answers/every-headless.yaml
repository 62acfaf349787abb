# What Istio 1.29.6 does with this mesh. 'make istio-answers' writes it.
web.shop:
- when:
    accept 10.0.0.9:5432: [host=other.test]
    accept 10.0.0.9:5432 with mesh-http: [host=other.test]
    accept 10.0.0.9:7: [host=other.test]
    accept 10.0.0.9:7 with mesh-http: [host=other.test]
    accept 10.0.0.9:8080: [host=other.test]
    accept 10.0.0.9:8080 with mesh-http: [host=other.test]
    accept 10.0.0.9:9000: [host=other.test]
    accept 10.0.0.9:9000 with mesh-http: [host=other.test]
  then: {1.cluster: InboundPassthroughCluster, 1.match.prefix: /, 1.max_stream_duration.grpc_timeout_header_max: 0s,
    1.retry_policy.num_retries: 2, 1.retry_policy.retry_on: reset-before-request, 1.timeout: 0s}
- when:
    accept 10.0.0.9:5432: [http]
    accept 10.0.0.9:7: [http]
    accept 10.0.0.9:8080: [http]
    accept 10.0.0.9:9000: [http]
  then: {forward_client_cert_details: APPEND_FORWARD, http: true, server_name: istio-envoy, set_current_client_cert_details.dns: true,
    set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true}
- when:
    accept 10.0.0.9:5432: [mesh-http]
    accept 10.0.0.9:7: [mesh-http]
    accept 10.0.0.9:8080: [mesh-http]
    accept 10.0.0.9:9000: [mesh-http]
  then: {forward_client_cert_details: APPEND_FORWARD, http: true, server_name: istio-envoy, set_current_client_cert_details.dns: true,
    set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true, tls.alpn_protocols: h2
      http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384 ECDHE-RSA-AES256-GCM-SHA384
      ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256, tls.peer.prefix: 'spiffe://cluster.local/',
    tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.9:5432: [mesh-tcp]
    accept 10.0.0.9:7: [mesh-tcp]
    accept 10.0.0.9:8080: [mesh-tcp]
    accept 10.0.0.9:9000: [mesh-tcp]
  then: {tcp.cluster: InboundPassthroughCluster, tls.alpn_protocols: h2 http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384
      ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256,
    tls.peer.prefix: 'spiffe://cluster.local/', tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.9:5432: [silent]
    accept 10.0.0.9:7: [silent]
    accept 10.0.0.9:8080: [silent]
    accept 10.0.0.9:9000: [silent]
    dial 10.0.0.1:8080: [silent]
    dial 10.0.0.1:9000: [silent]
    dial 10.0.0.2:8080: [silent]
    dial 10.0.0.2:9000: [silent]
    dial 10.0.0.3:8080: [silent]
    dial 10.0.0.3:9000: [silent]
    dial 203.0.113.1:8080: [silent]
  then: {waits: 0s}
- when:
    accept 10.0.0.9:5432: [tcp, tls]
    accept 10.0.0.9:7: [tcp, tls]
    accept 10.0.0.9:8080: [tcp, tls]
    accept 10.0.0.9:9000: [tcp, tls]
  then: {tcp.cluster: InboundPassthroughCluster}
- when:
    cluster: [InboundPassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, upstream_bind_config.source_address.address: 127.0.0.6,
    upstream_bind_config.source_address.port_value: 0, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [PassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [outbound|5432||db.shop.svc.cluster.local]
  then: {connect_timeout: 3s, lb_policy: CLUSTER_PROVIDED, tls.alpn_protocols: istio, tls.certificate: default,
    tls.peer.exact: 'spiffe://cluster.local/ns/shop/sa/db', tls.roots: ROOTCA, tls.sni: outbound_.5432_._.db.shop.svc.cluster.local,
    tls.tls_maximum_protocol_version: TLSv1_3, type: ORIGINAL_DST}
- when:
    cluster: [outbound|5432||mixed.shop.svc.cluster.local]
  then: {lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST}
- when:
    cluster: [outbound|8080||db.shop.svc.cluster.local]
  then: {connect_timeout: 3s, lb_policy: CLUSTER_PROVIDED, tls.alpn_protocols: istio, tls.certificate: default,
    tls.peer.exact: 'spiffe://cluster.local/ns/shop/sa/db', tls.roots: ROOTCA, tls.sni: outbound_.8080_._.db.shop.svc.cluster.local,
    tls.tls_maximum_protocol_version: TLSv1_3, type: ORIGINAL_DST}
- when:
    cluster: [outbound|9000||db.shop.svc.cluster.local]
  then: {connect_timeout: 3s, lb_policy: CLUSTER_PROVIDED, tls.alpn_protocols: istio, tls.certificate: default,
    tls.peer.exact: 'spiffe://cluster.local/ns/shop/sa/db', tls.roots: ROOTCA, tls.sni: outbound_.9000_._.db.shop.svc.cluster.local,
    tls.tls_maximum_protocol_version: TLSv1_3, type: ORIGINAL_DST, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    dial 10.0.0.1:5432: [http, silent, sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 10.0.0.2:5432: [http, silent, sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 10.0.0.3:5432: [http, silent, sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
  then: {tcp.cluster: outbound|5432||db.shop.svc.cluster.local}
- when:
    dial 10.0.0.1:8080: [host=db, host=db-0.db, host=db-0.db.shop.svc.cluster.local, host=db-1.db, host=db-1.db.shop.svc.cluster.local,
      host=db-2.db, host=db-2.db.shop.svc.cluster.local, host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.]
    dial 10.0.0.2:8080: [host=db, host=db-0.db, host=db-0.db.shop.svc.cluster.local, host=db-1.db, host=db-1.db.shop.svc.cluster.local,
      host=db-2.db, host=db-2.db.shop.svc.cluster.local, host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.]
    dial 10.0.0.3:8080: [host=db, host=db-0.db, host=db-0.db.shop.svc.cluster.local, host=db-1.db, host=db-1.db.shop.svc.cluster.local,
      host=db-2.db, host=db-2.db.shop.svc.cluster.local, host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.]
    dial 203.0.113.1:8080: [host=db, host=db-0.db, host=db-0.db.shop.svc.cluster.local, host=db-1.db, host=db-1.db.shop.svc.cluster.local,
      host=db-2.db, host=db-2.db.shop.svc.cluster.local, host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.]
  then: {1.cluster: outbound|8080||db.shop.svc.cluster.local, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.retries: true,
    1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.0.0.1:8080: [host=mixed, host=mixed-0.mixed, host=mixed-0.mixed.shop.svc.cluster.local, host=mixed-1.mixed,
      host=mixed-1.mixed.shop.svc.cluster.local, host=mixed.shop, host=mixed.shop.svc.cluster.local, host=mixed.shop.svc.cluster.local.,
      host=other.test, host=shop.example]
    dial 10.0.0.2:8080: [host=mixed, host=mixed-0.mixed, host=mixed-0.mixed.shop.svc.cluster.local, host=mixed-1.mixed,
      host=mixed-1.mixed.shop.svc.cluster.local, host=mixed.shop, host=mixed.shop.svc.cluster.local, host=mixed.shop.svc.cluster.local.,
      host=other.test, host=shop.example]
    dial 10.0.0.3:8080: [host=mixed, host=mixed-0.mixed, host=mixed-0.mixed.shop.svc.cluster.local, host=mixed-1.mixed,
      host=mixed-1.mixed.shop.svc.cluster.local, host=mixed.shop, host=mixed.shop.svc.cluster.local, host=mixed.shop.svc.cluster.local.,
      host=other.test, host=shop.example]
    dial 203.0.113.1:8080: [host=mixed, host=mixed-0.mixed, host=mixed-0.mixed.shop.svc.cluster.local, host=mixed-1.mixed,
      host=mixed-1.mixed.shop.svc.cluster.local, host=mixed.shop, host=mixed.shop.svc.cluster.local, host=mixed.shop.svc.cluster.local.,
      host=other.test, host=shop.example]
  then: {1.cluster: PassthroughCluster, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.0.0.1:8080: [http]
    dial 10.0.0.1:9000: [http]
    dial 10.0.0.2:8080: [http]
    dial 10.0.0.2:9000: [http]
    dial 10.0.0.3:8080: [http]
    dial 10.0.0.3:9000: [http]
    dial 203.0.113.1:8080: [http]
  then: {http: true}
- when:
    dial 10.0.0.1:8080: [sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 10.0.0.2:8080: [sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 10.0.0.3:8080: [sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 203.0.113.1:5432: [http, silent, sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db,
      sni=db-1.db.shop.svc.cluster.local, sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local,
      sni=db.shop.svc.cluster.local., sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed,
      sni=mixed-1.mixed.shop.svc.cluster.local, sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local.,
      sni=shop.example, tcp, tls]
    dial 203.0.113.1:7: [http, silent, sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 203.0.113.1:8080: [sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 203.0.113.1:9000: [http, silent, sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db,
      sni=db-1.db.shop.svc.cluster.local, sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local,
      sni=db.shop.svc.cluster.local., sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed,
      sni=mixed-1.mixed.shop.svc.cluster.local, sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local.,
      sni=shop.example, tcp, tls]
  then: {tcp.cluster: PassthroughCluster}
- when:
    dial 10.0.0.1:9000: [host=db, host=db-0.db, host=db-0.db.shop.svc.cluster.local, host=db-1.db, host=db-1.db.shop.svc.cluster.local,
      host=db-2.db, host=db-2.db.shop.svc.cluster.local, host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.,
      host=mixed, host=mixed-0.mixed, host=mixed-0.mixed.shop.svc.cluster.local, host=mixed-1.mixed, host=mixed-1.mixed.shop.svc.cluster.local,
      host=mixed.shop, host=mixed.shop.svc.cluster.local, host=mixed.shop.svc.cluster.local., host=other.test, host=shop.example]
    dial 10.0.0.2:9000: [host=db, host=db-0.db, host=db-0.db.shop.svc.cluster.local, host=db-1.db, host=db-1.db.shop.svc.cluster.local,
      host=db-2.db, host=db-2.db.shop.svc.cluster.local, host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.,
      host=mixed, host=mixed-0.mixed, host=mixed-0.mixed.shop.svc.cluster.local, host=mixed-1.mixed, host=mixed-1.mixed.shop.svc.cluster.local,
      host=mixed.shop, host=mixed.shop.svc.cluster.local, host=mixed.shop.svc.cluster.local., host=other.test, host=shop.example]
    dial 10.0.0.3:9000: [host=db, host=db-0.db, host=db-0.db.shop.svc.cluster.local, host=db-1.db, host=db-1.db.shop.svc.cluster.local,
      host=db-2.db, host=db-2.db.shop.svc.cluster.local, host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.,
      host=mixed, host=mixed-0.mixed, host=mixed-0.mixed.shop.svc.cluster.local, host=mixed-1.mixed, host=mixed-1.mixed.shop.svc.cluster.local,
      host=mixed.shop, host=mixed.shop.svc.cluster.local, host=mixed.shop.svc.cluster.local., host=other.test, host=shop.example]
  then: {1.cluster: outbound|9000||db.shop.svc.cluster.local, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.retries: true,
    1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.0.0.1:9000: [sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 10.0.0.2:9000: [sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 10.0.0.3:9000: [sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
  then: {tcp.cluster: outbound|9000||db.shop.svc.cluster.local}
- when:
    dial 10.0.1.1:5432: [http, silent, sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 10.0.1.2:5432: [http, silent, sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
  then: {tcp.cluster: outbound|5432||mixed.shop.svc.cluster.local}
- when:
    resolve: [db-0.db.shop.svc.cluster.local]
  then: {ips: 10.0.0.1, namespace: shop, registry: Kubernetes, shortname: db-0.db}
- when:
    resolve: [db-1.db.shop.svc.cluster.local]
  then: {ips: 10.0.0.2, namespace: shop, registry: Kubernetes, shortname: db-1.db}
- when:
    resolve: [db.shop.svc.cluster.local]
  then: {ips: 10.0.0.1 10.0.0.2, namespace: shop, registry: Kubernetes, shortname: db}
- when:
    resolve: [mixed-0.mixed.shop.svc.cluster.local]
  then: {ips: 10.0.1.1, namespace: shop, registry: Kubernetes, shortname: mixed-0.mixed}
- when:
    resolve: [mixed-1.mixed.shop.svc.cluster.local]
  then: {ips: 10.0.1.2, namespace: shop, registry: Kubernetes, shortname: mixed-1.mixed}
- when:
    resolve: [mixed.shop.svc.cluster.local]
  then: {ips: 10.0.1.1 10.0.1.2, namespace: shop, registry: Kubernetes, shortname: mixed}
web.bank:
- when:
    accept 10.0.0.9:5432: [host=other.test]
    accept 10.0.0.9:5432 with mesh-http: [host=other.test]
    accept 10.0.0.9:7: [host=other.test]
    accept 10.0.0.9:7 with mesh-http: [host=other.test]
    accept 10.0.0.9:8080: [host=other.test]
    accept 10.0.0.9:8080 with mesh-http: [host=other.test]
    accept 10.0.0.9:9000: [host=other.test]
    accept 10.0.0.9:9000 with mesh-http: [host=other.test]
  then: {1.cluster: InboundPassthroughCluster, 1.match.prefix: /, 1.max_stream_duration.grpc_timeout_header_max: 0s,
    1.retry_policy.num_retries: 2, 1.retry_policy.retry_on: reset-before-request, 1.timeout: 0s}
- when:
    accept 10.0.0.9:5432: [http]
    accept 10.0.0.9:7: [http]
    accept 10.0.0.9:8080: [http]
    accept 10.0.0.9:9000: [http]
  then: {forward_client_cert_details: APPEND_FORWARD, http: true, server_name: istio-envoy, set_current_client_cert_details.dns: true,
    set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true}
- when:
    accept 10.0.0.9:5432: [mesh-http]
    accept 10.0.0.9:7: [mesh-http]
    accept 10.0.0.9:8080: [mesh-http]
    accept 10.0.0.9:9000: [mesh-http]
  then: {forward_client_cert_details: APPEND_FORWARD, http: true, server_name: istio-envoy, set_current_client_cert_details.dns: true,
    set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true, tls.alpn_protocols: h2
      http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384 ECDHE-RSA-AES256-GCM-SHA384
      ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256, tls.peer.prefix: 'spiffe://cluster.local/',
    tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.9:5432: [mesh-tcp]
    accept 10.0.0.9:7: [mesh-tcp]
    accept 10.0.0.9:8080: [mesh-tcp]
    accept 10.0.0.9:9000: [mesh-tcp]
  then: {tcp.cluster: InboundPassthroughCluster, tls.alpn_protocols: h2 http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384
      ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256,
    tls.peer.prefix: 'spiffe://cluster.local/', tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.9:5432: [silent]
    accept 10.0.0.9:7: [silent]
    accept 10.0.0.9:8080: [silent]
    accept 10.0.0.9:9000: [silent]
    dial 10.0.0.1:8080: [silent]
    dial 10.0.0.1:9000: [silent]
    dial 10.0.0.2:8080: [silent]
    dial 10.0.0.2:9000: [silent]
    dial 10.0.0.3:8080: [silent]
    dial 10.0.0.3:9000: [silent]
    dial 203.0.113.1:8080: [silent]
  then: {waits: 0s}
- when:
    accept 10.0.0.9:5432: [tcp, tls]
    accept 10.0.0.9:7: [tcp, tls]
    accept 10.0.0.9:8080: [tcp, tls]
    accept 10.0.0.9:9000: [tcp, tls]
  then: {tcp.cluster: InboundPassthroughCluster}
- when:
    cluster: [InboundPassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, upstream_bind_config.source_address.address: 127.0.0.6,
    upstream_bind_config.source_address.port_value: 0, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [PassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [outbound|5432||db.shop.svc.cluster.local]
  then: {connect_timeout: 3s, lb_policy: CLUSTER_PROVIDED, tls.alpn_protocols: istio, tls.certificate: default,
    tls.peer.exact: 'spiffe://cluster.local/ns/shop/sa/db', tls.roots: ROOTCA, tls.sni: outbound_.5432_._.db.shop.svc.cluster.local,
    tls.tls_maximum_protocol_version: TLSv1_3, type: ORIGINAL_DST}
- when:
    cluster: [outbound|5432||mixed.shop.svc.cluster.local]
  then: {lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST}
- when:
    cluster: [outbound|8080||db.shop.svc.cluster.local]
  then: {connect_timeout: 3s, lb_policy: CLUSTER_PROVIDED, tls.alpn_protocols: istio, tls.certificate: default,
    tls.peer.exact: 'spiffe://cluster.local/ns/shop/sa/db', tls.roots: ROOTCA, tls.sni: outbound_.8080_._.db.shop.svc.cluster.local,
    tls.tls_maximum_protocol_version: TLSv1_3, type: ORIGINAL_DST}
- when:
    cluster: [outbound|9000||db.shop.svc.cluster.local]
  then: {connect_timeout: 3s, lb_policy: CLUSTER_PROVIDED, tls.alpn_protocols: istio, tls.certificate: default,
    tls.peer.exact: 'spiffe://cluster.local/ns/shop/sa/db', tls.roots: ROOTCA, tls.sni: outbound_.9000_._.db.shop.svc.cluster.local,
    tls.tls_maximum_protocol_version: TLSv1_3, type: ORIGINAL_DST, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    dial 10.0.0.1:5432: [http, silent, sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 10.0.0.2:5432: [http, silent, sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 10.0.0.3:5432: [http, silent, sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
  then: {tcp.cluster: outbound|5432||db.shop.svc.cluster.local}
- when:
    dial 10.0.0.1:8080: [host=db, host=db-0.db, host=db-1.db, host=db-2.db, host=mixed, host=mixed-0.mixed, host=mixed-0.mixed.shop.svc.cluster.local,
      host=mixed-1.mixed, host=mixed-1.mixed.shop.svc.cluster.local, host=mixed.shop, host=mixed.shop.svc.cluster.local,
      host=mixed.shop.svc.cluster.local., host=other.test, host=shop.example]
    dial 10.0.0.2:8080: [host=db, host=db-0.db, host=db-1.db, host=db-2.db, host=mixed, host=mixed-0.mixed, host=mixed-0.mixed.shop.svc.cluster.local,
      host=mixed-1.mixed, host=mixed-1.mixed.shop.svc.cluster.local, host=mixed.shop, host=mixed.shop.svc.cluster.local,
      host=mixed.shop.svc.cluster.local., host=other.test, host=shop.example]
    dial 10.0.0.3:8080: [host=db, host=db-0.db, host=db-1.db, host=db-2.db, host=mixed, host=mixed-0.mixed, host=mixed-0.mixed.shop.svc.cluster.local,
      host=mixed-1.mixed, host=mixed-1.mixed.shop.svc.cluster.local, host=mixed.shop, host=mixed.shop.svc.cluster.local,
      host=mixed.shop.svc.cluster.local., host=other.test, host=shop.example]
    dial 203.0.113.1:8080: [host=db, host=db-0.db, host=db-1.db, host=db-2.db, host=mixed, host=mixed-0.mixed, host=mixed-0.mixed.shop.svc.cluster.local,
      host=mixed-1.mixed, host=mixed-1.mixed.shop.svc.cluster.local, host=mixed.shop, host=mixed.shop.svc.cluster.local,
      host=mixed.shop.svc.cluster.local., host=other.test, host=shop.example]
  then: {1.cluster: PassthroughCluster, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.0.0.1:8080: [host=db-0.db.shop.svc.cluster.local, host=db-1.db.shop.svc.cluster.local, host=db-2.db.shop.svc.cluster.local,
      host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.]
    dial 10.0.0.2:8080: [host=db-0.db.shop.svc.cluster.local, host=db-1.db.shop.svc.cluster.local, host=db-2.db.shop.svc.cluster.local,
      host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.]
    dial 10.0.0.3:8080: [host=db-0.db.shop.svc.cluster.local, host=db-1.db.shop.svc.cluster.local, host=db-2.db.shop.svc.cluster.local,
      host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.]
    dial 203.0.113.1:8080: [host=db-0.db.shop.svc.cluster.local, host=db-1.db.shop.svc.cluster.local, host=db-2.db.shop.svc.cluster.local,
      host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.]
  then: {1.cluster: outbound|8080||db.shop.svc.cluster.local, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.retries: true,
    1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.0.0.1:8080: [http]
    dial 10.0.0.1:9000: [http]
    dial 10.0.0.2:8080: [http]
    dial 10.0.0.2:9000: [http]
    dial 10.0.0.3:8080: [http]
    dial 10.0.0.3:9000: [http]
    dial 203.0.113.1:8080: [http]
  then: {http: true}
- when:
    dial 10.0.0.1:8080: [sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 10.0.0.2:8080: [sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 10.0.0.3:8080: [sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 203.0.113.1:5432: [http, silent, sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db,
      sni=db-1.db.shop.svc.cluster.local, sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local,
      sni=db.shop.svc.cluster.local., sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed,
      sni=mixed-1.mixed.shop.svc.cluster.local, sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local.,
      sni=shop.example, tcp, tls]
    dial 203.0.113.1:7: [http, silent, sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 203.0.113.1:8080: [sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 203.0.113.1:9000: [http, silent, sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db,
      sni=db-1.db.shop.svc.cluster.local, sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local,
      sni=db.shop.svc.cluster.local., sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed,
      sni=mixed-1.mixed.shop.svc.cluster.local, sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local.,
      sni=shop.example, tcp, tls]
  then: {tcp.cluster: PassthroughCluster}
- when:
    dial 10.0.0.1:9000: [host=db, host=db-0.db, host=db-0.db.shop.svc.cluster.local, host=db-1.db, host=db-1.db.shop.svc.cluster.local,
      host=db-2.db, host=db-2.db.shop.svc.cluster.local, host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.,
      host=mixed, host=mixed-0.mixed, host=mixed-0.mixed.shop.svc.cluster.local, host=mixed-1.mixed, host=mixed-1.mixed.shop.svc.cluster.local,
      host=mixed.shop, host=mixed.shop.svc.cluster.local, host=mixed.shop.svc.cluster.local., host=other.test, host=shop.example]
    dial 10.0.0.2:9000: [host=db, host=db-0.db, host=db-0.db.shop.svc.cluster.local, host=db-1.db, host=db-1.db.shop.svc.cluster.local,
      host=db-2.db, host=db-2.db.shop.svc.cluster.local, host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.,
      host=mixed, host=mixed-0.mixed, host=mixed-0.mixed.shop.svc.cluster.local, host=mixed-1.mixed, host=mixed-1.mixed.shop.svc.cluster.local,
      host=mixed.shop, host=mixed.shop.svc.cluster.local, host=mixed.shop.svc.cluster.local., host=other.test, host=shop.example]
    dial 10.0.0.3:9000: [host=db, host=db-0.db, host=db-0.db.shop.svc.cluster.local, host=db-1.db, host=db-1.db.shop.svc.cluster.local,
      host=db-2.db, host=db-2.db.shop.svc.cluster.local, host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.,
      host=mixed, host=mixed-0.mixed, host=mixed-0.mixed.shop.svc.cluster.local, host=mixed-1.mixed, host=mixed-1.mixed.shop.svc.cluster.local,
      host=mixed.shop, host=mixed.shop.svc.cluster.local, host=mixed.shop.svc.cluster.local., host=other.test, host=shop.example]
  then: {1.cluster: outbound|9000||db.shop.svc.cluster.local, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.retries: true,
    1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.0.0.1:9000: [sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 10.0.0.2:9000: [sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 10.0.0.3:9000: [sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
  then: {tcp.cluster: outbound|9000||db.shop.svc.cluster.local}
- when:
    dial 10.0.1.1:5432: [http, silent, sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 10.0.1.2:5432: [http, silent, sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
  then: {tcp.cluster: outbound|5432||mixed.shop.svc.cluster.local}
db-0.shop:
- when:
    accept 10.0.0.1:5432: [http, tcp, tls]
  then: {tcp.cluster: inbound|5432||}
- when:
    accept 10.0.0.1:5432: [mesh-http, mesh-tcp]
  then: {tcp.cluster: inbound|5432||, tls.alpn_protocols: h2 http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384
      ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256,
    tls.peer.prefix: 'spiffe://cluster.local/', tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.1:5432: [silent]
    accept 10.0.0.1:7: [silent]
    accept 10.0.0.1:8080: [silent]
    accept 10.0.0.1:9000: [silent]
    dial 10.0.0.1:8080: [silent]
    dial 10.0.0.2:8080: [silent]
    dial 10.0.0.2:9000: [silent]
    dial 10.0.0.3:8080: [silent]
    dial 10.0.0.3:9000: [silent]
    dial 203.0.113.1:8080: [silent]
  then: {waits: 0s}
- when:
    accept 10.0.0.1:7: [host=other.test]
    accept 10.0.0.1:7 with mesh-http: [host=other.test]
  then: {1.cluster: InboundPassthroughCluster, 1.match.prefix: /, 1.max_stream_duration.grpc_timeout_header_max: 0s,
    1.retry_policy.num_retries: 2, 1.retry_policy.retry_on: reset-before-request, 1.timeout: 0s}
- when:
    accept 10.0.0.1:7: [http]
    accept 10.0.0.1:8080: [http, tcp]
    accept 10.0.0.1:9000: [http]
  then: {forward_client_cert_details: APPEND_FORWARD, http: true, server_name: istio-envoy, set_current_client_cert_details.dns: true,
    set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true}
- when:
    accept 10.0.0.1:7: [mesh-http]
    accept 10.0.0.1:8080: [mesh-http, mesh-tcp]
    accept 10.0.0.1:9000: [mesh-http]
  then: {forward_client_cert_details: APPEND_FORWARD, http: true, server_name: istio-envoy, set_current_client_cert_details.dns: true,
    set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true, tls.alpn_protocols: h2
      http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384 ECDHE-RSA-AES256-GCM-SHA384
      ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256, tls.peer.prefix: 'spiffe://cluster.local/',
    tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.1:7: [mesh-tcp]
  then: {tcp.cluster: InboundPassthroughCluster, tls.alpn_protocols: h2 http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384
      ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256,
    tls.peer.prefix: 'spiffe://cluster.local/', tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.1:7: [tcp, tls]
  then: {tcp.cluster: InboundPassthroughCluster}
- when:
    accept 10.0.0.1:8080: [host=other.test]
    accept 10.0.0.1:8080 with mesh-http: [host=other.test]
  then: {1.cluster: inbound|8080||, 1.match.prefix: /, 1.max_stream_duration.grpc_timeout_header_max: 0s, 1.retry_policy.num_retries: 2,
    1.retry_policy.retry_on: reset-before-request, 1.timeout: 0s}
- when:
    accept 10.0.0.1:8080: [tls]
  then: {closed: true}
- when:
    accept 10.0.0.1:9000: [host=other.test]
    accept 10.0.0.1:9000 with mesh-http: [host=other.test]
  then: {1.cluster: inbound|9000||, 1.match.prefix: /, 1.max_stream_duration.grpc_timeout_header_max: 0s, 1.retry_policy.num_retries: 2,
    1.retry_policy.retry_on: reset-before-request, 1.timeout: 0s}
- when:
    accept 10.0.0.1:9000: [mesh-tcp]
  then: {tcp.cluster: inbound|9000||, tls.alpn_protocols: h2 http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384
      ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256,
    tls.peer.prefix: 'spiffe://cluster.local/', tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.1:9000: [tcp, tls]
  then: {tcp.cluster: inbound|9000||}
- when:
    cluster: [InboundPassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, upstream_bind_config.source_address.address: 127.0.0.6,
    upstream_bind_config.source_address.port_value: 0, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [PassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [inbound|5432||, inbound|8080||]
  then: {connect_timeout: 3s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, upstream_bind_config.source_address.address: 127.0.0.6,
    upstream_bind_config.source_address.port_value: 0}
- when:
    cluster: [inbound|9000||]
  then: {connect_timeout: 3s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, upstream_bind_config.source_address.address: 127.0.0.6,
    upstream_bind_config.source_address.port_value: 0, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [outbound|5432||db.shop.svc.cluster.local]
  then: {connect_timeout: 3s, lb_policy: CLUSTER_PROVIDED, tls.alpn_protocols: istio, tls.certificate: default,
    tls.peer.exact: 'spiffe://cluster.local/ns/shop/sa/db', tls.roots: ROOTCA, tls.sni: outbound_.5432_._.db.shop.svc.cluster.local,
    tls.tls_maximum_protocol_version: TLSv1_3, type: ORIGINAL_DST}
- when:
    cluster: [outbound|5432||mixed.shop.svc.cluster.local]
  then: {lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST}
- when:
    cluster: [outbound|8080||db.shop.svc.cluster.local]
  then: {connect_timeout: 3s, lb_policy: CLUSTER_PROVIDED, tls.alpn_protocols: istio, tls.certificate: default,
    tls.peer.exact: 'spiffe://cluster.local/ns/shop/sa/db', tls.roots: ROOTCA, tls.sni: outbound_.8080_._.db.shop.svc.cluster.local,
    tls.tls_maximum_protocol_version: TLSv1_3, type: ORIGINAL_DST}
- when:
    cluster: [outbound|9000||db.shop.svc.cluster.local]
  then: {connect_timeout: 3s, lb_policy: CLUSTER_PROVIDED, tls.alpn_protocols: istio, tls.certificate: default,
    tls.peer.exact: 'spiffe://cluster.local/ns/shop/sa/db', tls.roots: ROOTCA, tls.sni: outbound_.9000_._.db.shop.svc.cluster.local,
    tls.tls_maximum_protocol_version: TLSv1_3, type: ORIGINAL_DST, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    dial 10.0.0.1:5432: [http, silent, sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 10.0.0.1:8080: [sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 10.0.0.1:9000: [http, silent, sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 10.0.0.2:8080: [sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 10.0.0.3:8080: [sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 203.0.113.1:5432: [http, silent, sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db,
      sni=db-1.db.shop.svc.cluster.local, sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local,
      sni=db.shop.svc.cluster.local., sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed,
      sni=mixed-1.mixed.shop.svc.cluster.local, sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local.,
      sni=shop.example, tcp, tls]
    dial 203.0.113.1:7: [http, silent, sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 203.0.113.1:8080: [sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 203.0.113.1:9000: [http, silent, sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db,
      sni=db-1.db.shop.svc.cluster.local, sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local,
      sni=db.shop.svc.cluster.local., sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed,
      sni=mixed-1.mixed.shop.svc.cluster.local, sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local.,
      sni=shop.example, tcp, tls]
  then: {tcp.cluster: PassthroughCluster}
- when:
    dial 10.0.0.1:8080: [host=db, host=db-0.db, host=db-0.db.shop.svc.cluster.local, host=db-1.db, host=db-1.db.shop.svc.cluster.local,
      host=db-2.db, host=db-2.db.shop.svc.cluster.local, host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.]
    dial 10.0.0.2:8080: [host=db, host=db-0.db, host=db-0.db.shop.svc.cluster.local, host=db-1.db, host=db-1.db.shop.svc.cluster.local,
      host=db-2.db, host=db-2.db.shop.svc.cluster.local, host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.]
    dial 10.0.0.3:8080: [host=db, host=db-0.db, host=db-0.db.shop.svc.cluster.local, host=db-1.db, host=db-1.db.shop.svc.cluster.local,
      host=db-2.db, host=db-2.db.shop.svc.cluster.local, host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.]
    dial 203.0.113.1:8080: [host=db, host=db-0.db, host=db-0.db.shop.svc.cluster.local, host=db-1.db, host=db-1.db.shop.svc.cluster.local,
      host=db-2.db, host=db-2.db.shop.svc.cluster.local, host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.]
  then: {1.cluster: outbound|8080||db.shop.svc.cluster.local, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.retries: true,
    1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.0.0.1:8080: [host=mixed, host=mixed-0.mixed, host=mixed-0.mixed.shop.svc.cluster.local, host=mixed-1.mixed,
      host=mixed-1.mixed.shop.svc.cluster.local, host=mixed.shop, host=mixed.shop.svc.cluster.local, host=mixed.shop.svc.cluster.local.,
      host=other.test, host=shop.example]
    dial 10.0.0.2:8080: [host=mixed, host=mixed-0.mixed, host=mixed-0.mixed.shop.svc.cluster.local, host=mixed-1.mixed,
      host=mixed-1.mixed.shop.svc.cluster.local, host=mixed.shop, host=mixed.shop.svc.cluster.local, host=mixed.shop.svc.cluster.local.,
      host=other.test, host=shop.example]
    dial 10.0.0.3:8080: [host=mixed, host=mixed-0.mixed, host=mixed-0.mixed.shop.svc.cluster.local, host=mixed-1.mixed,
      host=mixed-1.mixed.shop.svc.cluster.local, host=mixed.shop, host=mixed.shop.svc.cluster.local, host=mixed.shop.svc.cluster.local.,
      host=other.test, host=shop.example]
    dial 203.0.113.1:8080: [host=mixed, host=mixed-0.mixed, host=mixed-0.mixed.shop.svc.cluster.local, host=mixed-1.mixed,
      host=mixed-1.mixed.shop.svc.cluster.local, host=mixed.shop, host=mixed.shop.svc.cluster.local, host=mixed.shop.svc.cluster.local.,
      host=other.test, host=shop.example]
  then: {1.cluster: PassthroughCluster, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.0.0.1:8080: [http]
    dial 10.0.0.2:8080: [http]
    dial 10.0.0.2:9000: [http]
    dial 10.0.0.3:8080: [http]
    dial 10.0.0.3:9000: [http]
    dial 203.0.113.1:8080: [http]
  then: {http: true}
- when:
    dial 10.0.0.2:5432: [http, silent, sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 10.0.0.3:5432: [http, silent, sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
  then: {tcp.cluster: outbound|5432||db.shop.svc.cluster.local}
- when:
    dial 10.0.0.2:9000: [host=db, host=db-0.db, host=db-0.db.shop.svc.cluster.local, host=db-1.db, host=db-1.db.shop.svc.cluster.local,
      host=db-2.db, host=db-2.db.shop.svc.cluster.local, host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.,
      host=mixed, host=mixed-0.mixed, host=mixed-0.mixed.shop.svc.cluster.local, host=mixed-1.mixed, host=mixed-1.mixed.shop.svc.cluster.local,
      host=mixed.shop, host=mixed.shop.svc.cluster.local, host=mixed.shop.svc.cluster.local., host=other.test, host=shop.example]
    dial 10.0.0.3:9000: [host=db, host=db-0.db, host=db-0.db.shop.svc.cluster.local, host=db-1.db, host=db-1.db.shop.svc.cluster.local,
      host=db-2.db, host=db-2.db.shop.svc.cluster.local, host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.,
      host=mixed, host=mixed-0.mixed, host=mixed-0.mixed.shop.svc.cluster.local, host=mixed-1.mixed, host=mixed-1.mixed.shop.svc.cluster.local,
      host=mixed.shop, host=mixed.shop.svc.cluster.local, host=mixed.shop.svc.cluster.local., host=other.test, host=shop.example]
  then: {1.cluster: outbound|9000||db.shop.svc.cluster.local, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.retries: true,
    1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.0.0.2:9000: [sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 10.0.0.3:9000: [sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
  then: {tcp.cluster: outbound|9000||db.shop.svc.cluster.local}
- when:
    dial 10.0.1.1:5432: [http, silent, sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 10.0.1.2:5432: [http, silent, sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
  then: {tcp.cluster: outbound|5432||mixed.shop.svc.cluster.local}
edge.shop:
- when:
    cluster: [outbound|5432||db.shop.svc.cluster.local]
  then: {'10.0.0.1:5432': 50% of priority 0, '10.0.0.1:5432.tls.alpn_protocols': istio, '10.0.0.1:5432.tls.certificate': default,
    '10.0.0.1:5432.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/db', '10.0.0.1:5432.tls.roots': ROOTCA, '10.0.0.1:5432.tls.sni': outbound_.5432_._.db.shop.svc.cluster.local,
    '10.0.0.1:5432.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:5432': 50% of priority 0, '10.0.0.2:5432.tls.alpn_protocols': istio,
    '10.0.0.2:5432.tls.certificate': default, '10.0.0.2:5432.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/db',
    '10.0.0.2:5432.tls.roots': ROOTCA, '10.0.0.2:5432.tls.sni': outbound_.5432_._.db.shop.svc.cluster.local, '10.0.0.2:5432.tls.tls_maximum_protocol_version': TLSv1_3,
    connect_timeout: 3s, lb_policy: LEAST_REQUEST, type: EDS}
- when:
    cluster: [outbound|5432||mixed.shop.svc.cluster.local]
  then: {'10.0.1.1:5432': 50% of priority 0, '10.0.1.2:5432': 50% of priority 0, lb_policy: LEAST_REQUEST, type: EDS}
- when:
    cluster: [outbound|8080||db.shop.svc.cluster.local]
  then: {'10.0.0.1:8080': 50% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/db', '10.0.0.1:8080.tls.roots': ROOTCA, '10.0.0.1:8080.tls.sni': outbound_.8080_._.db.shop.svc.cluster.local,
    '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:8080': 50% of priority 0, '10.0.0.2:8080.tls.alpn_protocols': istio,
    '10.0.0.2:8080.tls.certificate': default, '10.0.0.2:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/db',
    '10.0.0.2:8080.tls.roots': ROOTCA, '10.0.0.2:8080.tls.sni': outbound_.8080_._.db.shop.svc.cluster.local, '10.0.0.2:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    connect_timeout: 3s, lb_policy: LEAST_REQUEST, type: EDS}
- when:
    cluster: [outbound|9000||db.shop.svc.cluster.local]
  then: {'10.0.0.1:9000': 50% of priority 0, '10.0.0.1:9000.tls.alpn_protocols': istio, '10.0.0.1:9000.tls.certificate': default,
    '10.0.0.1:9000.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/db', '10.0.0.1:9000.tls.roots': ROOTCA, '10.0.0.1:9000.tls.sni': outbound_.9000_._.db.shop.svc.cluster.local,
    '10.0.0.1:9000.tls.tls_maximum_protocol_version': TLSv1_3, '10.0.0.2:9000': 50% of priority 0, '10.0.0.2:9000.tls.alpn_protocols': istio,
    '10.0.0.2:9000.tls.certificate': default, '10.0.0.2:9000.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/db',
    '10.0.0.2:9000.tls.roots': ROOTCA, '10.0.0.2:9000.tls.sni': outbound_.9000_._.db.shop.svc.cluster.local, '10.0.0.2:9000.tls.tls_maximum_protocol_version': TLSv1_3,
    connect_timeout: 3s, lb_policy: LEAST_REQUEST, type: EDS}
- when:
    dial 10.0.0.1:8080: [host=db, host=db-0.db, host=db-0.db.shop.svc.cluster.local, host=db-1.db, host=db-1.db.shop.svc.cluster.local,
      host=db-2.db, host=db-2.db.shop.svc.cluster.local, host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.,
      host=mixed, host=mixed-0.mixed, host=mixed-0.mixed.shop.svc.cluster.local, host=mixed-1.mixed, host=mixed-1.mixed.shop.svc.cluster.local,
      host=mixed.shop, host=mixed.shop.svc.cluster.local, host=mixed.shop.svc.cluster.local., host=other.test]
    dial 10.0.0.2:8080: [host=db, host=db-0.db, host=db-0.db.shop.svc.cluster.local, host=db-1.db, host=db-1.db.shop.svc.cluster.local,
      host=db-2.db, host=db-2.db.shop.svc.cluster.local, host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.,
      host=mixed, host=mixed-0.mixed, host=mixed-0.mixed.shop.svc.cluster.local, host=mixed-1.mixed, host=mixed-1.mixed.shop.svc.cluster.local,
      host=mixed.shop, host=mixed.shop.svc.cluster.local, host=mixed.shop.svc.cluster.local., host=other.test]
    dial 10.0.0.3:8080: [host=db, host=db-0.db, host=db-0.db.shop.svc.cluster.local, host=db-1.db, host=db-1.db.shop.svc.cluster.local,
      host=db-2.db, host=db-2.db.shop.svc.cluster.local, host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.,
      host=mixed, host=mixed-0.mixed, host=mixed-0.mixed.shop.svc.cluster.local, host=mixed-1.mixed, host=mixed-1.mixed.shop.svc.cluster.local,
      host=mixed.shop, host=mixed.shop.svc.cluster.local, host=mixed.shop.svc.cluster.local., host=other.test]
    dial 203.0.113.1:8080: [host=db, host=db-0.db, host=db-0.db.shop.svc.cluster.local, host=db-1.db, host=db-1.db.shop.svc.cluster.local,
      host=db-2.db, host=db-2.db.shop.svc.cluster.local, host=db.shop, host=db.shop.svc.cluster.local, host=db.shop.svc.cluster.local.,
      host=mixed, host=mixed-0.mixed, host=mixed-0.mixed.shop.svc.cluster.local, host=mixed-1.mixed, host=mixed-1.mixed.shop.svc.cluster.local,
      host=mixed.shop, host=mixed.shop.svc.cluster.local, host=mixed.shop.svc.cluster.local., host=other.test]
  then: {routes: 0}
- when:
    dial 10.0.0.1:8080: [host=shop.example]
    dial 10.0.0.2:8080: [host=shop.example]
    dial 10.0.0.3:8080: [host=shop.example]
    dial 203.0.113.1:8080: [host=shop.example]
  then: {1.cluster: outbound|8080||db.shop.svc.cluster.local, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.retries: true,
    1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.0.0.1:8080: [http, silent, sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 10.0.0.2:8080: [http, silent, sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 10.0.0.3:8080: [http, silent, sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db, sni=db-1.db.shop.svc.cluster.local,
      sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local, sni=db.shop.svc.cluster.local.,
      sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed, sni=mixed-1.mixed.shop.svc.cluster.local,
      sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local., sni=shop.example, tcp,
      tls]
    dial 203.0.113.1:8080: [http, silent, sni=db, sni=db-0.db, sni=db-0.db.shop.svc.cluster.local, sni=db-1.db,
      sni=db-1.db.shop.svc.cluster.local, sni=db-2.db, sni=db-2.db.shop.svc.cluster.local, sni=db.shop, sni=db.shop.svc.cluster.local,
      sni=db.shop.svc.cluster.local., sni=mixed, sni=mixed-0.mixed, sni=mixed-0.mixed.shop.svc.cluster.local, sni=mixed-1.mixed,
      sni=mixed-1.mixed.shop.svc.cluster.local, sni=mixed.shop, sni=mixed.shop.svc.cluster.local, sni=mixed.shop.svc.cluster.local.,
      sni=shop.example, tcp, tls]
  then: {forward_client_cert_details: SANITIZE_SET, http: true, server_name: istio-envoy, set_current_client_cert_details.cert: true,
    set_current_client_cert_details.dns: true, set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true,
    use_remote_address: true}
