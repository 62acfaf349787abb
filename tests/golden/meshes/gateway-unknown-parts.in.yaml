# An unknown cipher suite or header variable is left out, and the rest is served.
mesh:
  tlsDefaults: {cipherSuites: [RC4, "[ECDHE-RSA-AES128-GCM-SHA256|RC4]"]}
proxies:
  edge.shop: {type: router}
---
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: edge, namespace: shop}
spec:
  selector: {app: edge}
  servers:
  - port: {name: own, number: 8443, protocol: HTTPS}
    hosts: [shop.example]
    tls: {mode: SIMPLE, credentialName: shop, cipherSuites: [TLS_AES_128_GCM_SHA256, ECDHE-RSA-AES256-GCM-SHA384]}
  - port: {name: default, number: 8443, protocol: HTTPS}
    hosts: [other.example]
    tls: {mode: SIMPLE, credentialName: other}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: site, namespace: shop}
spec:
  hosts: [shop.example]
  gateways: [edge]
  http:
  - directResponse: {status: 200}
    headers:
      request:
        set: {x-unknown: "%NOTHING%", x-two-fallbacks: "%REQ(a?b?c)%"}
        add: {x-line-break: "%START_TIME(%n)%"}
      response:
        set:
          x-headers: "%REQ(a?b):10% %TRAILER(a)% %QUERY_PARAM(a):5% %PATH(NQ:ORIG):9%"
          x-metadata: "%DYNAMIC_METADATA(a.b:c)% %CLUSTER_METADATA(a)% %UPSTREAM_METADATA(a:b)% %METADATA(ROUTE:a:b):9%"
          x-metadata-kinds: "%METADATA(DYNAMIC:a)% %METADATA(CLUSTER:a)% %METADATA(UPSTREAM_HOST:a)% %METADATA(LISTENER:a)% %METADATA(VIRTUAL_HOST:a)%"
          x-older-forms: '%UPSTREAM_METADATA(["a", "b"])% %PER_REQUEST_STATE(a)%'
          x-others: "%GRPC_STATUS(SNAKE_STRING)% %COMMON_DURATION(DS_RX_BEG:a:us)%"
          x-state: "%FILTER_STATE(a:PLAIN):9% %UPSTREAM_FILTER_STATE(a:FIELD:b):9%"
          x-times: "%START_TIME_LOCAL(%s)% %EMIT_TIME(%s)% %EMIT_TIME_LOCAL(%s)% %UPSTREAM_PEER_CERT_V_END(%s)% %DOWNSTREAM_PEER_CERT_V_START(%s)%"
