# What Istio 1.29.6 does with this mesh. 'make istio-answers' writes it.
api.shop:
- when:
    accept 10.0.0.1:7: [host=other.test]
    accept 10.0.0.1:7 with mesh-http: [host=other.test]
    accept 10.0.0.1:80: [host=other.test]
    accept 10.0.0.1:80 with mesh-http: [host=other.test]
  then: {1.cluster: InboundPassthroughCluster, 1.match.prefix: /, 1.max_stream_duration.grpc_timeout_header_max: 0s,
    1.retry_policy.num_retries: 2, 1.retry_policy.retry_on: reset-before-request, 1.timeout: 0s}
- when:
    accept 10.0.0.1:7: [http]
    accept 10.0.0.1:80: [http]
    accept 10.0.0.1:8080: [http, tcp]
  then: {forward_client_cert_details: APPEND_FORWARD, http: true, log./text.log: true, log./text.log.if.extension_filter: ExpressionFilter,
    log./text.log.if.extension_filter.expression: response.code >= 500, server_name: istio-envoy, set_current_client_cert_details.dns: true,
    set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true, tracing.max_path_tag_length: 64,
    tracing.provider: OpenTelemetryConfig, tracing.provider.http_service.http_uri.cluster: outbound|80||api.shop.svc.cluster.local,
    tracing.provider.http_service.http_uri.timeout: 2s, tracing.provider.http_service.http_uri.uri: api.shop.svc.cluster.local/v1/traces,
    tracing.provider.http_service.request_headers_to_add.append_action: OVERWRITE_IF_EXISTS_OR_ADD, tracing.provider.http_service.request_headers_to_add.header.key: x-key,
    tracing.provider.http_service.request_headers_to_add.header.value: a, tracing.provider.service_name: api.shop,
    tracing.random_sampling.value: 20.0, tracing.tag.pod.environment.name: POD_NAME, tracing.tag.tenant.request_header.default_value: none,
    tracing.tag.tenant.request_header.name: x-tenant, tracing.use_request_id_for_trace_sampling: false}
- when:
    accept 10.0.0.1:7: [mesh-http]
    accept 10.0.0.1:80: [mesh-http]
    accept 10.0.0.1:8080: [mesh-http, mesh-tcp]
  then: {forward_client_cert_details: APPEND_FORWARD, http: true, log./text.log: true, log./text.log.if.extension_filter: ExpressionFilter,
    log./text.log.if.extension_filter.expression: response.code >= 500, server_name: istio-envoy, set_current_client_cert_details.dns: true,
    set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true, tls.alpn_protocols: h2
      http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384 ECDHE-RSA-AES256-GCM-SHA384
      ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256, tls.peer.prefix: 'spiffe://cluster.local/',
    tls.require_client_certificate: true, tls.roots: ROOTCA, tracing.max_path_tag_length: 64, tracing.provider: OpenTelemetryConfig,
    tracing.provider.http_service.http_uri.cluster: outbound|80||api.shop.svc.cluster.local, tracing.provider.http_service.http_uri.timeout: 2s,
    tracing.provider.http_service.http_uri.uri: api.shop.svc.cluster.local/v1/traces, tracing.provider.http_service.request_headers_to_add.append_action: OVERWRITE_IF_EXISTS_OR_ADD,
    tracing.provider.http_service.request_headers_to_add.header.key: x-key, tracing.provider.http_service.request_headers_to_add.header.value: a,
    tracing.provider.service_name: api.shop, tracing.random_sampling.value: 20.0, tracing.tag.pod.environment.name: POD_NAME,
    tracing.tag.tenant.request_header.default_value: none, tracing.tag.tenant.request_header.name: x-tenant, tracing.use_request_id_for_trace_sampling: false}
- when:
    accept 10.0.0.1:7: [mesh-tcp]
    accept 10.0.0.1:80: [mesh-tcp]
  then: {log./text.log: true, log./text.log.if.extension_filter: ExpressionFilter, log./text.log.if.extension_filter.expression: response.code
      >= 500, tcp.cluster: InboundPassthroughCluster, tls.alpn_protocols: h2 http/1.1, tls.certificate: default,
    tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384 ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256
      AES256-GCM-SHA384 AES128-GCM-SHA256, tls.peer.prefix: 'spiffe://cluster.local/', tls.require_client_certificate: true,
    tls.roots: ROOTCA}
- when:
    accept 10.0.0.1:7: [silent]
    accept 10.0.0.1:80: [silent]
    accept 10.0.0.1:8080: [silent]
    dial 10.96.0.1:80: [silent]
    dial 203.0.113.1:80: [silent]
  then: {waits: 0s}
- when:
    accept 10.0.0.1:7: [tcp, tls]
    accept 10.0.0.1:80: [tcp, tls]
  then: {log./text.log: true, log./text.log.if.extension_filter: ExpressionFilter, log./text.log.if.extension_filter.expression: response.code
      >= 500, tcp.cluster: InboundPassthroughCluster}
- when:
    accept 10.0.0.1:8080: [host=other.test]
    accept 10.0.0.1:8080 with mesh-http: [host=other.test]
  then: {1.cluster: inbound|8080||, 1.match.prefix: /, 1.max_stream_duration.grpc_timeout_header_max: 0s, 1.retry_policy.num_retries: 2,
    1.retry_policy.retry_on: reset-before-request, 1.timeout: 0s}
- when:
    accept 10.0.0.1:8080: [tls]
  then: {closed: true, log./text.log: true, log./text.log.if.and_filter.filters.1.response_flag_filter.flags: NR,
    log./text.log.if.and_filter.filters.2.extension_filter: ExpressionFilter, log./text.log.if.and_filter.filters.2.extension_filter.expression: response.code
      >= 500}
- when:
    cluster: [InboundPassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, upstream_bind_config.source_address.address: 127.0.0.6,
    upstream_bind_config.source_address.port_value: 0, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [PassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [inbound|8080||]
  then: {lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, upstream_bind_config.source_address.address: 127.0.0.6,
    upstream_bind_config.source_address.port_value: 0}
- when:
    cluster: [outbound|80||api.shop.svc.cluster.local]
  then: {'10.0.0.1:8080': 100% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_._.api.shop.svc.cluster.local, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    lb_policy: LEAST_REQUEST, type: EDS}
- when:
    dial 10.96.0.1:80: [host=api, host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.]
    dial 203.0.113.1:80: [host=api, host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.]
  then: {1.cluster: outbound|80||api.shop.svc.cluster.local, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.retries: true,
    1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.96.0.1:80: [host=other.test, host=shop.example]
    dial 203.0.113.1:80: [host=other.test, host=shop.example]
  then: {1.cluster: PassthroughCluster, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.96.0.1:80: [http]
    dial 203.0.113.1:80: [http]
  then: {http: true, log./text.log: true, log./text.log.if.extension_filter: ExpressionFilter, log./text.log.if.extension_filter.expression: response.code
      >= 500}
- when:
    dial 10.96.0.1:80: [sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=shop.example, tcp, tls]
    dial 203.0.113.1:7: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=shop.example, tcp, tls]
    dial 203.0.113.1:80: [sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=shop.example, tcp, tls]
    dial 203.0.113.1:8080: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=shop.example, tcp, tls]
  then: {log./text.log: true, log./text.log.if.extension_filter: ExpressionFilter, log./text.log.if.extension_filter.expression: response.code
      >= 500, tcp.cluster: PassthroughCluster}
- when:
    log on accept: [/text.log]
    log on dial: [/text.log]
  then: {omit_empty_values: true, word.1: '%RESPONSE_CODE%', word.2: '%DURATION%

      '}
web.shop:
- when:
    accept 10.0.0.9:7: [host=other.test]
    accept 10.0.0.9:7 with mesh-http: [host=other.test]
    accept 10.0.0.9:80: [host=other.test]
    accept 10.0.0.9:80 with mesh-http: [host=other.test]
    accept 10.0.0.9:8080: [host=other.test]
    accept 10.0.0.9:8080 with mesh-http: [host=other.test]
  then: {1.cluster: InboundPassthroughCluster, 1.match.prefix: /, 1.max_stream_duration.grpc_timeout_header_max: 0s,
    1.retry_policy.num_retries: 2, 1.retry_policy.retry_on: reset-before-request, 1.timeout: 0s}
- when:
    accept 10.0.0.9:7: [http]
    accept 10.0.0.9:80: [http]
    accept 10.0.0.9:8080: [http]
  then: {forward_client_cert_details: APPEND_FORWARD, http: true, log./plain.log: true, log./text.log: true, server_name: istio-envoy,
    set_current_client_cert_details.dns: true, set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true,
    tracing.max_path_tag_length: 64, tracing.provider: OpenTelemetryConfig, tracing.provider.http_service.http_uri.cluster: outbound|80||api.shop.svc.cluster.local,
    tracing.provider.http_service.http_uri.timeout: 2s, tracing.provider.http_service.http_uri.uri: api.shop.svc.cluster.local/v1/traces,
    tracing.provider.http_service.request_headers_to_add.append_action: OVERWRITE_IF_EXISTS_OR_ADD, tracing.provider.http_service.request_headers_to_add.header.key: x-key,
    tracing.provider.http_service.request_headers_to_add.header.value: a, tracing.provider.service_name: web.shop,
    tracing.random_sampling.value: 20.0, tracing.tag.istio.canonical_revision.literal.value: latest, tracing.tag.istio.canonical_service.literal.value: web,
    tracing.tag.istio.cluster_id.literal.value: Kubernetes, tracing.tag.istio.mesh_id.literal.value: unknown, tracing.tag.istio.namespace.literal.value: shop,
    tracing.tag.pod.environment.name: POD_NAME, tracing.tag.tenant.request_header.default_value: none, tracing.tag.tenant.request_header.name: x-tenant,
    tracing.use_request_id_for_trace_sampling: true}
- when:
    accept 10.0.0.9:7: [mesh-http]
    accept 10.0.0.9:80: [mesh-http]
    accept 10.0.0.9:8080: [mesh-http]
  then: {forward_client_cert_details: APPEND_FORWARD, http: true, log./plain.log: true, log./text.log: true, server_name: istio-envoy,
    set_current_client_cert_details.dns: true, set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true,
    tls.alpn_protocols: h2 http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384
      ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256,
    tls.peer.prefix: 'spiffe://cluster.local/', tls.require_client_certificate: true, tls.roots: ROOTCA, tracing.max_path_tag_length: 64,
    tracing.provider: OpenTelemetryConfig, tracing.provider.http_service.http_uri.cluster: outbound|80||api.shop.svc.cluster.local,
    tracing.provider.http_service.http_uri.timeout: 2s, tracing.provider.http_service.http_uri.uri: api.shop.svc.cluster.local/v1/traces,
    tracing.provider.http_service.request_headers_to_add.append_action: OVERWRITE_IF_EXISTS_OR_ADD, tracing.provider.http_service.request_headers_to_add.header.key: x-key,
    tracing.provider.http_service.request_headers_to_add.header.value: a, tracing.provider.service_name: web.shop,
    tracing.random_sampling.value: 20.0, tracing.tag.istio.canonical_revision.literal.value: latest, tracing.tag.istio.canonical_service.literal.value: web,
    tracing.tag.istio.cluster_id.literal.value: Kubernetes, tracing.tag.istio.mesh_id.literal.value: unknown, tracing.tag.istio.namespace.literal.value: shop,
    tracing.tag.pod.environment.name: POD_NAME, tracing.tag.tenant.request_header.default_value: none, tracing.tag.tenant.request_header.name: x-tenant,
    tracing.use_request_id_for_trace_sampling: true}
- when:
    accept 10.0.0.9:7: [mesh-tcp]
    accept 10.0.0.9:80: [mesh-tcp]
    accept 10.0.0.9:8080: [mesh-tcp]
  then: {log./plain.log: true, log./text.log: true, tcp.cluster: InboundPassthroughCluster, tls.alpn_protocols: h2
      http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384 ECDHE-RSA-AES256-GCM-SHA384
      ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256, tls.peer.prefix: 'spiffe://cluster.local/',
    tls.require_client_certificate: true, tls.roots: ROOTCA}
- when:
    accept 10.0.0.9:7: [silent]
    accept 10.0.0.9:80: [silent]
    accept 10.0.0.9:8080: [silent]
    dial 10.96.0.1:80: [silent]
    dial 203.0.113.1:80: [silent]
  then: {waits: 0s}
- when:
    accept 10.0.0.9:7: [tcp, tls]
    accept 10.0.0.9:80: [tcp, tls]
    accept 10.0.0.9:8080: [tcp, tls]
  then: {log./plain.log: true, log./text.log: true, tcp.cluster: InboundPassthroughCluster}
- when:
    cluster: [InboundPassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, upstream_bind_config.source_address.address: 127.0.0.6,
    upstream_bind_config.source_address.port_value: 0, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [PassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [outbound|80||api.shop.svc.cluster.local]
  then: {'10.0.0.1:8080': 100% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_._.api.shop.svc.cluster.local, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    lb_policy: LEAST_REQUEST, type: EDS}
- when:
    dial 10.96.0.1:80: [host=api, host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.]
    dial 203.0.113.1:80: [host=api, host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.]
  then: {1.cluster: outbound|80||api.shop.svc.cluster.local, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.retries: true,
    1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.96.0.1:80: [host=other.test, host=shop.example]
    dial 203.0.113.1:80: [host=other.test, host=shop.example]
  then: {1.cluster: PassthroughCluster, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.96.0.1:80: [http]
    dial 203.0.113.1:80: [http]
  then: {http: true, log./plain.log: true, log./text.log: true, tracing.max_path_tag_length: 64, tracing.provider: OpenTelemetryConfig,
    tracing.provider.http_service.http_uri.cluster: outbound|80||api.shop.svc.cluster.local, tracing.provider.http_service.http_uri.timeout: 2s,
    tracing.provider.http_service.http_uri.uri: api.shop.svc.cluster.local/v1/traces, tracing.provider.http_service.request_headers_to_add.append_action: OVERWRITE_IF_EXISTS_OR_ADD,
    tracing.provider.http_service.request_headers_to_add.header.key: x-key, tracing.provider.http_service.request_headers_to_add.header.value: a,
    tracing.provider.service_name: web.shop, tracing.random_sampling.value: 20.0, tracing.tag.istio.canonical_revision.literal.value: latest,
    tracing.tag.istio.canonical_service.literal.value: web, tracing.tag.istio.cluster_id.literal.value: Kubernetes,
    tracing.tag.istio.mesh_id.literal.value: unknown, tracing.tag.istio.namespace.literal.value: shop, tracing.tag.pod.environment.name: POD_NAME,
    tracing.tag.tenant.request_header.default_value: none, tracing.tag.tenant.request_header.name: x-tenant, tracing.use_request_id_for_trace_sampling: true}
- when:
    dial 10.96.0.1:80: [sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=shop.example, tcp, tls]
    dial 203.0.113.1:7: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=shop.example, tcp, tls]
    dial 203.0.113.1:80: [sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=shop.example, tcp, tls]
    dial 203.0.113.1:8080: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=shop.example, tcp, tls]
  then: {log./plain.log: true, log./text.log: true, tcp.cluster: PassthroughCluster}
- when:
    log on accept: [/plain.log]
    log on dial: [/plain.log]
  then: {word.1: '[%START_TIME%]', word.10: '%BYTES_RECEIVED%', word.11: '%BYTES_SENT%', word.12: '%DURATION%',
    word.13: '%RESP(X-ENVOY-UPSTREAM-SERVICE-TIME)%', word.14: '"%REQ(X-FORWARDED-FOR)%"', word.15: '"%REQ(USER-AGENT)%"',
    word.16: '"%REQ(X-REQUEST-ID)%"', word.17: '"%REQ(:AUTHORITY)%"', word.18: '"%UPSTREAM_HOST%"', word.19: '%UPSTREAM_CLUSTER_RAW%',
    word.2: '"%REQ(:METHOD)%', word.20: '%UPSTREAM_LOCAL_ADDRESS%', word.21: '%DOWNSTREAM_LOCAL_ADDRESS%', word.22: '%DOWNSTREAM_REMOTE_ADDRESS%',
    word.23: '%REQUESTED_SERVER_NAME%', word.24: '%ROUTE_NAME%

      ', word.3: '%REQ(X-ENVOY-ORIGINAL-PATH?:PATH)%', word.4: '%PROTOCOL%"', word.5: '%RESPONSE_CODE%', word.6: '%RESPONSE_FLAGS%',
    word.7: '%RESPONSE_CODE_DETAILS%', word.8: '%CONNECTION_TERMINATION_DETAILS%', word.9: '"%UPSTREAM_TRANSPORT_FAILURE_REASON%"'}
- when:
    log on accept: [/text.log]
    log on dial: [/text.log]
  then: {omit_empty_values: true, word.1: '%RESPONSE_CODE%', word.2: '%DURATION%

      '}
web.bank:
- when:
    accept 10.0.0.9:7: [host=other.test]
    accept 10.0.0.9:7 with mesh-http: [host=other.test]
    accept 10.0.0.9:80: [host=other.test]
    accept 10.0.0.9:80 with mesh-http: [host=other.test]
    accept 10.0.0.9:8080: [host=other.test]
    accept 10.0.0.9:8080 with mesh-http: [host=other.test]
  then: {1.cluster: InboundPassthroughCluster, 1.match.prefix: /, 1.max_stream_duration.grpc_timeout_header_max: 0s,
    1.retry_policy.num_retries: 2, 1.retry_policy.retry_on: reset-before-request, 1.timeout: 0s}
- when:
    accept 10.0.0.9:7: [http]
    accept 10.0.0.9:80: [http]
    accept 10.0.0.9:8080: [http]
  then: {forward_client_cert_details: APPEND_FORWARD, http: true, log./dev/stdout: true, server_name: istio-envoy,
    set_current_client_cert_details.dns: true, set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true,
    tracing.provider: OpenTelemetryConfig, tracing.provider.grpc_service.envoy_grpc.authority: api.shop.svc.cluster.local,
    tracing.provider.grpc_service.envoy_grpc.cluster_name: outbound|80||api.shop.svc.cluster.local, tracing.provider.grpc_service.initial_metadata.key: x-key,
    tracing.provider.grpc_service.initial_metadata.value: a, tracing.provider.grpc_service.timeout: 3s, tracing.provider.resource_detectors: EnvironmentResourceDetectorConfig,
    tracing.provider.service_name: web.bank, tracing.random_sampling.value: 5.0, tracing.tag.istio.canonical_revision.literal.value: latest,
    tracing.tag.istio.canonical_service.literal.value: web, tracing.tag.istio.cluster_id.literal.value: Kubernetes,
    tracing.tag.istio.mesh_id.literal.value: unknown, tracing.tag.istio.namespace.literal.value: bank, tracing.use_request_id_for_trace_sampling: true}
- when:
    accept 10.0.0.9:7: [mesh-http]
    accept 10.0.0.9:80: [mesh-http]
    accept 10.0.0.9:8080: [mesh-http]
  then: {forward_client_cert_details: APPEND_FORWARD, http: true, log./dev/stdout: true, server_name: istio-envoy,
    set_current_client_cert_details.dns: true, set_current_client_cert_details.subject: true, set_current_client_cert_details.uri: true,
    tls.alpn_protocols: h2 http/1.1, tls.certificate: default, tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384
      ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-GCM-SHA256,
    tls.peer.prefix: 'spiffe://cluster.local/', tls.require_client_certificate: true, tls.roots: ROOTCA, tracing.provider: OpenTelemetryConfig,
    tracing.provider.grpc_service.envoy_grpc.authority: api.shop.svc.cluster.local, tracing.provider.grpc_service.envoy_grpc.cluster_name: outbound|80||api.shop.svc.cluster.local,
    tracing.provider.grpc_service.initial_metadata.key: x-key, tracing.provider.grpc_service.initial_metadata.value: a,
    tracing.provider.grpc_service.timeout: 3s, tracing.provider.resource_detectors: EnvironmentResourceDetectorConfig,
    tracing.provider.service_name: web.bank, tracing.random_sampling.value: 5.0, tracing.tag.istio.canonical_revision.literal.value: latest,
    tracing.tag.istio.canonical_service.literal.value: web, tracing.tag.istio.cluster_id.literal.value: Kubernetes,
    tracing.tag.istio.mesh_id.literal.value: unknown, tracing.tag.istio.namespace.literal.value: bank, tracing.use_request_id_for_trace_sampling: true}
- when:
    accept 10.0.0.9:7: [mesh-tcp]
    accept 10.0.0.9:80: [mesh-tcp]
    accept 10.0.0.9:8080: [mesh-tcp]
  then: {log./dev/stdout: true, tcp.cluster: InboundPassthroughCluster, tls.alpn_protocols: h2 http/1.1, tls.certificate: default,
    tls.cipher_suites: ECDHE-ECDSA-AES256-GCM-SHA384 ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256
      AES256-GCM-SHA384 AES128-GCM-SHA256, tls.peer.prefix: 'spiffe://cluster.local/', tls.require_client_certificate: true,
    tls.roots: ROOTCA}
- when:
    accept 10.0.0.9:7: [silent]
    accept 10.0.0.9:80: [silent]
    accept 10.0.0.9:8080: [silent]
    dial 10.96.0.1:80: [silent]
    dial 203.0.113.1:80: [silent]
  then: {waits: 0s}
- when:
    accept 10.0.0.9:7: [tcp, tls]
    accept 10.0.0.9:80: [tcp, tls]
    accept 10.0.0.9:8080: [tcp, tls]
  then: {log./dev/stdout: true, tcp.cluster: InboundPassthroughCluster}
- when:
    cluster: [InboundPassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, upstream_bind_config.source_address.address: 127.0.0.6,
    upstream_bind_config.source_address.port_value: 0, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [PassthroughCluster]
  then: {http.idle_timeout: 300s, lb_policy: CLUSTER_PROVIDED, type: ORIGINAL_DST, use_downstream_protocol_config.http2_protocol_options: true}
- when:
    cluster: [outbound|80||api.shop.svc.cluster.local]
  then: {'10.0.0.1:8080': 100% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_._.api.shop.svc.cluster.local, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    lb_policy: LEAST_REQUEST, type: EDS}
- when:
    dial 10.96.0.1:80: [host=api, host=other.test, host=shop.example]
    dial 203.0.113.1:80: [host=api, host=other.test, host=shop.example]
  then: {1.cluster: PassthroughCluster, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.96.0.1:80: [host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.]
    dial 203.0.113.1:80: [host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.]
  then: {1.cluster: outbound|80||api.shop.svc.cluster.local, 1.match.prefix: /, 1.max_grpc_timeout: 0s, 1.retries: true,
    1.timeout: 0s, include_request_attempt_count: true}
- when:
    dial 10.96.0.1:80: [http]
    dial 203.0.113.1:80: [http]
  then: {http: true, log./dev/stdout: true, tracing.provider: OpenTelemetryConfig, tracing.provider.grpc_service.envoy_grpc.authority: api.shop.svc.cluster.local,
    tracing.provider.grpc_service.envoy_grpc.cluster_name: outbound|80||api.shop.svc.cluster.local, tracing.provider.grpc_service.initial_metadata.key: x-key,
    tracing.provider.grpc_service.initial_metadata.value: a, tracing.provider.grpc_service.timeout: 3s, tracing.provider.resource_detectors: EnvironmentResourceDetectorConfig,
    tracing.provider.service_name: web.bank, tracing.random_sampling.value: 5.0, tracing.tag.istio.canonical_revision.literal.value: latest,
    tracing.tag.istio.canonical_service.literal.value: web, tracing.tag.istio.cluster_id.literal.value: Kubernetes,
    tracing.tag.istio.mesh_id.literal.value: unknown, tracing.tag.istio.namespace.literal.value: bank, tracing.use_request_id_for_trace_sampling: true}
- when:
    dial 10.96.0.1:80: [sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=shop.example, tcp, tls]
    dial 203.0.113.1:7: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=shop.example, tcp, tls]
    dial 203.0.113.1:80: [sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=shop.example, tcp, tls]
    dial 203.0.113.1:8080: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=shop.example, tcp, tls]
  then: {log./dev/stdout: true, tcp.cluster: PassthroughCluster}
- when:
    log on accept: [/dev/stdout]
    log on dial: [/dev/stdout]
  then: {json_format.authority: '%REQ(:AUTHORITY)%', json_format.bytes_received: '%BYTES_RECEIVED%', json_format.bytes_sent: '%BYTES_SENT%',
    json_format.connection_termination_details: '%CONNECTION_TERMINATION_DETAILS%', json_format.downstream_local_address: '%DOWNSTREAM_LOCAL_ADDRESS%',
    json_format.downstream_remote_address: '%DOWNSTREAM_REMOTE_ADDRESS%', json_format.duration: '%DURATION%', json_format.method: '%REQ(:METHOD)%',
    json_format.path: '%REQ(X-ENVOY-ORIGINAL-PATH?:PATH)%', json_format.protocol: '%PROTOCOL%', json_format.request_id: '%REQ(X-REQUEST-ID)%',
    json_format.requested_server_name: '%REQUESTED_SERVER_NAME%', json_format.response_code: '%RESPONSE_CODE%',
    json_format.response_code_details: '%RESPONSE_CODE_DETAILS%', json_format.response_flags: '%RESPONSE_FLAGS%',
    json_format.route_name: '%ROUTE_NAME%', json_format.start_time: '%START_TIME%', json_format.upstream_cluster: '%UPSTREAM_CLUSTER_RAW%',
    json_format.upstream_host: '%UPSTREAM_HOST%', json_format.upstream_local_address: '%UPSTREAM_LOCAL_ADDRESS%',
    json_format.upstream_service_time: '%RESP(X-ENVOY-UPSTREAM-SERVICE-TIME)%', json_format.upstream_transport_failure_reason: '%UPSTREAM_TRANSPORT_FAILURE_REASON%',
    json_format.user_agent: '%REQ(USER-AGENT)%', json_format.x_forwarded_for: '%REQ(X-FORWARDED-FOR)%'}
edge.shop:
- when:
    cluster: [outbound|80||api.shop.svc.cluster.local]
  then: {'10.0.0.1:8080': 100% of priority 0, '10.0.0.1:8080.tls.alpn_protocols': istio, '10.0.0.1:8080.tls.certificate': default,
    '10.0.0.1:8080.tls.peer.exact': 'spiffe://cluster.local/ns/shop/sa/api', '10.0.0.1:8080.tls.roots': ROOTCA,
    '10.0.0.1:8080.tls.sni': outbound_.80_._.api.shop.svc.cluster.local, '10.0.0.1:8080.tls.tls_maximum_protocol_version': TLSv1_3,
    lb_policy: LEAST_REQUEST, type: EDS}
- when:
    dial 203.0.113.1:8080: [host=api, host=api.shop, host=api.shop.svc.cluster.local, host=api.shop.svc.cluster.local.,
      host=other.test, host=shop.example]
  then: {routes: 0}
- when:
    dial 203.0.113.1:8080: [http, silent, sni=api, sni=api.shop, sni=api.shop.svc.cluster.local, sni=api.shop.svc.cluster.local.,
      sni=shop.example, tcp, tls]
  then: {forward_client_cert_details: SANITIZE_SET, http: true, log./plain.log: true, log./text.log: true, server_name: istio-envoy,
    set_current_client_cert_details.cert: true, set_current_client_cert_details.dns: true, set_current_client_cert_details.subject: true,
    set_current_client_cert_details.uri: true, tracing.max_path_tag_length: 64, tracing.provider: OpenTelemetryConfig,
    tracing.provider.http_service.http_uri.cluster: outbound|80||api.shop.svc.cluster.local, tracing.provider.http_service.http_uri.timeout: 2s,
    tracing.provider.http_service.http_uri.uri: api.shop.svc.cluster.local/v1/traces, tracing.provider.http_service.request_headers_to_add.append_action: OVERWRITE_IF_EXISTS_OR_ADD,
    tracing.provider.http_service.request_headers_to_add.header.key: x-key, tracing.provider.http_service.request_headers_to_add.header.value: a,
    tracing.provider.service_name: edge.shop, tracing.random_sampling.value: 20.0, tracing.spawn_upstream_span: true,
    tracing.tag.istio.canonical_revision.literal.value: latest, tracing.tag.istio.canonical_service.literal.value: edge,
    tracing.tag.istio.cluster_id.literal.value: Kubernetes, tracing.tag.istio.mesh_id.literal.value: unknown, tracing.tag.istio.namespace.literal.value: shop,
    tracing.tag.pod.environment.name: POD_NAME, tracing.tag.tenant.request_header.default_value: none, tracing.tag.tenant.request_header.name: x-tenant,
    tracing.use_request_id_for_trace_sampling: true, use_remote_address: true}
- when:
    log on dial: [/plain.log]
  then: {word.1: '[%START_TIME%]', word.10: '%BYTES_RECEIVED%', word.11: '%BYTES_SENT%', word.12: '%DURATION%',
    word.13: '%RESP(X-ENVOY-UPSTREAM-SERVICE-TIME)%', word.14: '"%REQ(X-FORWARDED-FOR)%"', word.15: '"%REQ(USER-AGENT)%"',
    word.16: '"%REQ(X-REQUEST-ID)%"', word.17: '"%REQ(:AUTHORITY)%"', word.18: '"%UPSTREAM_HOST%"', word.19: '%UPSTREAM_CLUSTER_RAW%',
    word.2: '"%REQ(:METHOD)%', word.20: '%UPSTREAM_LOCAL_ADDRESS%', word.21: '%DOWNSTREAM_LOCAL_ADDRESS%', word.22: '%DOWNSTREAM_REMOTE_ADDRESS%',
    word.23: '%REQUESTED_SERVER_NAME%', word.24: '%ROUTE_NAME%

      ', word.3: '%REQ(X-ENVOY-ORIGINAL-PATH?:PATH)%', word.4: '%PROTOCOL%"', word.5: '%RESPONSE_CODE%', word.6: '%RESPONSE_FLAGS%',
    word.7: '%RESPONSE_CODE_DETAILS%', word.8: '%CONNECTION_TERMINATION_DETAILS%', word.9: '"%UPSTREAM_TRANSPORT_FAILURE_REASON%"'}
- when:
    log on dial: [/text.log]
  then: {omit_empty_values: true, word.1: '%RESPONSE_CODE%', word.2: '%DURATION%

      '}
