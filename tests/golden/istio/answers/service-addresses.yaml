# What Istio 1.29.6 does with this mesh. 'make istio-answers' writes it.
web.shop:
- when:
    accept 10.0.0.9:443: [host=other.test]
    accept 10.0.0.9:443 with mesh-http: [host=other.test]
    accept 10.0.0.9:5432: [host=other.test]
    accept 10.0.0.9:5432 with mesh-http: [host=other.test]
    accept 10.0.0.9:7: [host=other.test]
    accept 10.0.0.9:7 with mesh-http: [host=other.test]
    accept 10.0.0.9:80: [host=other.test]
    accept 10.0.0.9:80 with mesh-http: [host=other.test]
  then: {1.cluster: InboundPassthroughCluster, 1.match.prefix: /, 1.max_stream_duration.grpc_timeout_header_max: 0s,
    1.retry_policy.num_retries: 2, 1.retry_policy.retry_on: reset-before-request, 1.timeout: 0s}
- when:
    accept 10.0.0.9:443: [http]
    accept 10.0.0.9:5432: [http]
    accept 10.0.0.9:7: [http]
    accept 10.0.0.9:80: [http]
  then: {forward_client_cert_details: APPEND_FORWARD, http: true, server_name: istio-envoy, set_current_client_cert_details.dns: true,
    set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true}
- when:
    accept 10.0.0.9:443: [mesh-http]
    accept 10.0.0.9:5432: [mesh-http]
    accept 10.0.0.9:7: [mesh-http]
    accept 10.0.0.9:80: [mesh-http]
  then: {forward_client_cert_details: APPEND_FORWARD, http: true, server_name: istio-envoy, set_current_client_cert_details.dns: true,
    set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true, tls.alpn_protocols: h2
      http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384 ECDHE-RSA-AES256-GCM-SHA384
      ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256, tls.peer.prefix: 'spiffe://cluster.local/',
    tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.9:443: [mesh-tcp]
    accept 10.0.0.9:5432: [mesh-tcp]
    accept 10.0.0.9:7: [mesh-tcp]
    accept 10.0.0.9:80: [mesh-tcp]
  then: {tcp.cluster: InboundPassthroughCluster, tls.alpn_protocols: h2 http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384
      ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256,
    tls.peer.prefix: 'spiffe://cluster.local/', tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.9:443: [silent]
    accept 10.0.0.9:5432: [silent]
    accept 10.0.0.9:7: [silent]
    accept 10.0.0.9:80: [silent]
  then: {waits: 0s}
- when:
    accept 10.0.0.9:443: [tcp, tls]
    accept 10.0.0.9:5432: [tcp, tls]
    accept 10.0.0.9:7: [tcp, tls]
    accept 10.0.0.9:80: [tcp, tls]
  then: {tcp.cluster: InboundPassthroughCluster}
- when:
    cluster: [InboundPassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, upstream_bind_config.source_address.address: 127.0.0.6,
    upstream_bind_config.source_address.port_value: 0, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [PassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [outbound|5432||one.example.]
  then: {dns_jitter: 0.100s, dns_lookup_family: V4_ONLY, dns_refresh_rate: 60s, lb_policy: LEAST_REQUEST, 'one.example.:5432': 100%
      of priority 0, respect_dns_ttl: true, type: STRICT_DNS, typed_dns_resolver_config: CaresDnsResolverConfig,
    typed_dns_resolver_config.udp_max_queries: 100}
- when:
    dial 203.0.113.1:443: [http, silent, sni=a.example., sni=alias.example., sni=none.example, sni=one.example,
      sni=one.example., sni=two.example, tcp, tls]
    dial 203.0.113.1:5432: [http, silent, sni=a.example., sni=alias.example., sni=none.example, sni=one.example,
      sni=one.example., sni=two.example, tcp, tls]
    dial 203.0.113.1:7: [http, silent, sni=a.example., sni=alias.example., sni=none.example, sni=one.example, sni=one.example.,
      sni=two.example, tcp, tls]
    dial 203.0.113.1:80: [http, silent, sni=a.example., sni=alias.example., sni=none.example, sni=one.example, sni=one.example.,
      sni=two.example, tcp, tls]
    dial one.example.:443: [http, silent, sni=one.example., tcp, tls]
    dial one.example.:7: [http, silent, sni=one.example., tcp, tls]
    dial one.example.:80: [http, silent, sni=one.example., tcp, tls]
  then: {tcp.cluster: PassthroughCluster}
- when:
    dial one.example.:5432: [http, silent, sni=one.example., tcp, tls]
  then: {tcp.cluster: outbound|5432||one.example.}
- when:
    resolve: [one.example.]
  then: {ips: allotted, registry: External}
old.shop:
- when:
    accept 10.0.0.9:443: [host=other.test]
    accept 10.0.0.9:443 with mesh-http: [host=other.test]
    accept 10.0.0.9:5432: [host=other.test]
    accept 10.0.0.9:5432 with mesh-http: [host=other.test]
    accept 10.0.0.9:7: [host=other.test]
    accept 10.0.0.9:7 with mesh-http: [host=other.test]
    accept 10.0.0.9:80: [host=other.test]
    accept 10.0.0.9:80 with mesh-http: [host=other.test]
  then: {1.cluster: InboundPassthroughCluster, 1.match.prefix: /, 1.max_stream_duration.grpc_timeout_header_max: 0s,
    1.retry_policy.num_retries: 2, 1.retry_policy.retry_on: reset-before-request, 1.timeout: 0s}
- when:
    accept 10.0.0.9:443: [http]
    accept 10.0.0.9:5432: [http]
    accept 10.0.0.9:7: [http]
    accept 10.0.0.9:80: [http]
  then: {forward_client_cert_details: APPEND_FORWARD, http: true, server_name: istio-envoy, set_current_client_cert_details.dns: true,
    set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true}
- when:
    accept 10.0.0.9:443: [mesh-http]
    accept 10.0.0.9:5432: [mesh-http]
    accept 10.0.0.9:7: [mesh-http]
    accept 10.0.0.9:80: [mesh-http]
  then: {forward_client_cert_details: APPEND_FORWARD, http: true, server_name: istio-envoy, set_current_client_cert_details.dns: true,
    set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true, tls.alpn_protocols: h2
      http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384 ECDHE-RSA-AES256-GCM-SHA384
      ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256, tls.peer.prefix: 'spiffe://cluster.local/',
    tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.9:443: [mesh-tcp]
    accept 10.0.0.9:5432: [mesh-tcp]
    accept 10.0.0.9:7: [mesh-tcp]
    accept 10.0.0.9:80: [mesh-tcp]
  then: {tcp.cluster: InboundPassthroughCluster, tls.alpn_protocols: h2 http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384
      ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256,
    tls.peer.prefix: 'spiffe://cluster.local/', tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.9:443: [silent]
    accept 10.0.0.9:5432: [silent]
    accept 10.0.0.9:7: [silent]
    accept 10.0.0.9:80: [silent]
  then: {waits: 0s}
- when:
    accept 10.0.0.9:443: [tcp, tls]
    accept 10.0.0.9:5432: [tcp, tls]
    accept 10.0.0.9:7: [tcp, tls]
    accept 10.0.0.9:80: [tcp, tls]
  then: {tcp.cluster: InboundPassthroughCluster}
- when:
    cluster: [InboundPassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, upstream_bind_config.source_address.address: 127.0.0.6,
    upstream_bind_config.source_address.port_value: 0, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [PassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [outbound|5432||one.example.]
  then: {dns_jitter: 0.100s, dns_lookup_family: V4_ONLY, dns_refresh_rate: 60s, lb_policy: LEAST_REQUEST, 'one.example.:5432': 100%
      of priority 0, respect_dns_ttl: true, type: STRICT_DNS, typed_dns_resolver_config: CaresDnsResolverConfig,
    typed_dns_resolver_config.udp_max_queries: 100}
- when:
    dial 203.0.113.1:443: [http, silent, sni=a.example., sni=alias.example., sni=none.example, sni=one.example,
      sni=one.example., sni=two.example, tcp, tls]
    dial 203.0.113.1:7: [http, silent, sni=a.example., sni=alias.example., sni=none.example, sni=one.example, sni=one.example.,
      sni=two.example, tcp, tls]
    dial 203.0.113.1:80: [http, silent, sni=a.example., sni=alias.example., sni=none.example, sni=one.example, sni=one.example.,
      sni=two.example, tcp, tls]
  then: {tcp.cluster: PassthroughCluster}
- when:
    dial 203.0.113.1:5432: [http, silent, sni=a.example., sni=alias.example., sni=none.example, sni=one.example,
      sni=one.example., sni=two.example, tcp, tls]
  then: {tcp.cluster: outbound|5432||one.example.}
