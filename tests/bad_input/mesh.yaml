trustDomain: cluster.local
trustDomainAliases: [old.example.com]
rootNamespace: istio-system
connectTimeout: 2s
accessLogFile: /dev/stdout
accessLogEncoding: JSON
accessLogFormat: '{"a": "%PROTOCOL%"}'
outboundTrafficPolicy: {mode: ALLOW_ANY}
pathNormalization: {normalization: MERGE_SLASHES}
localityLbSetting: {failover: [{from: east, to: west}]}
defaultServiceExportTo: ["*"]
discoverySelectors: [{matchExpressions: [{key: a, operator: In, values: [b]}]}]
defaultProviders: {accessLogging: [file], tracing: [spans]}
defaultConfig:
  discoveryAddress: istiod.example.com:15012
  statusPort: 15020
  proxyMetadata: {A: b}
  gatewayTopology: {numTrustedProxies: 1}
  tracing: {sampling: 5, maxPathTagLength: 9, customTags: {a: {environment: {name: B}}}}
extensionProviders:
- name: judge
  envoyExtAuthzHttp:
    service: api.shop.mesh
    port: 80
    timeout: 1s
    statusOnError: "503"
    pathPrefix: /a
    includeRequestHeadersInCheck: ["a*"]
    includeAdditionalHeadersInCheck: {a: b}
    includeRequestBodyInCheck: {maxRequestBytes: 9}
- {name: file, envoyFileAccessLog: {path: /dev/stdout, logFormat: {labels: {a: "%REQ(a):5%", b: {c: 1}}}}}
- {name: spans, opentelemetry: {service: shop/outside.example.com, port: 9000, maxTagLength: 9, http: {path: /v1, timeout: 1s, headers: [{name: a, value: b}]}}}
