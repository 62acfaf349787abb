# Security policies at each level, and each field of a token rule and of an external provider.
mesh:
  extensionProviders:
  - name: by-http
    envoyExtAuthzHttp:
      service: api.shop.svc.cluster.local
      port: 80
      timeout: 2s
      pathPrefix: /check
      failOpen: true
      statusOnError: "503"
      clearRouteCache: true
      includeRequestHeadersInCheck: [x-pass, "x-in-*"]
      includeAdditionalHeadersInCheck: {x-from: mesh}
      includeRequestBodyInCheck: {maxRequestBytes: 100, allowPartialMessage: true}
      headersToUpstreamOnAllow: [x-checked]
      headersToDownstreamOnAllow: ["*-receipt"]
      headersToDownstreamOnDeny: [x-why]
  - name: by-grpc
    envoyExtAuthzGrpc:
      service: api.shop.svc.cluster.local
      port: 80
      timeout: 3s
      failOpen: true
      statusOnError: "401"
      includeRequestBodyInCheck: {maxRequestBytes: 100, packAsBytes: true}
proxies:
  api.shop: {address: 10.0.0.1}
  db.shop: {address: 10.0.0.2}
  web.bank: {}
  edge.shop: {type: router}
---
apiVersion: v1
kind: Service
metadata: {name: api, namespace: shop}
spec: {clusterIPs: [10.96.0.1], selector: {app: api}, ports: [{name: http, port: 80, targetPort: 8080}]}
---
apiVersion: networking.istio.io/v1
kind: WorkloadEntry
metadata: {name: api, namespace: shop}
spec: {address: 10.0.0.1, serviceAccount: api, labels: {app: api}}
---
apiVersion: v1
kind: Service
metadata: {name: db, namespace: shop}
spec: {clusterIPs: [10.96.0.2], selector: {app: db}, ports: [{name: tcp, port: 5432}]}
---
apiVersion: networking.istio.io/v1
kind: WorkloadEntry
metadata: {name: db, namespace: shop}
spec: {address: 10.0.0.2, serviceAccount: db, labels: {app: db}}
---
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: edge, namespace: shop}
spec: {selector: {app: edge}, servers: [{port: {name: http, number: 8080, protocol: HTTP}, hosts: [shop.example]}]}
---
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: {name: default, namespace: istio-system}
spec: {mtls: {mode: STRICT}}
---
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: {name: default, namespace: shop}
spec: {mtls: {mode: PERMISSIVE}}
---
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: {name: api, namespace: shop}
spec: {selector: {matchLabels: {app: api}}, portLevelMtls: {"8080": {mode: STRICT}}}
---
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: {name: db, namespace: shop}
spec: {selector: {matchLabels: {app: db}}, mtls: {mode: DISABLE}, portLevelMtls: {"8080": {mode: UNSET}}}
---
apiVersion: security.istio.io/v1
kind: RequestAuthentication
metadata: {name: login, namespace: shop}
spec:
  jwtRules:
  - issuer: https://login.example
    audiences: [shop, bank]
    fromHeaders: [{name: x-token, prefix: "Token "}]
    fromParams: [token]
    fromCookies: [session]
    forwardOriginalToken: true
    outputPayloadToHeader: x-payload
    spaceDelimitedClaims: [roles]
    jwks: '{"keys": [{"kty": "OKP", "crv": "Ed25519", "x": "11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo"}]}'
---
apiVersion: security.istio.io/v1
kind: RequestAuthentication
metadata: {name: partner, namespace: shop}
spec:
  selector: {matchLabels: {app: api}}
  jwtRules:
  - issuer: partner
    jwks: '{"keys": [{"kty": "OKP", "crv": "Ed25519", "x": "11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo"}]}'
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: everywhere, namespace: istio-system}
spec: {action: DENY, rules: [{from: [{source: {namespaces: [guest]}}]}, {to: [{operation: {methods: [TRACE], ports: ["8080"]}}]}]}
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: nothing, namespace: bank}
spec: {}
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: callers, namespace: shop}
spec: {rules: [{from: [{source: {namespaces: [shop]}}]}, {to: [{operation: {paths: [/open]}}]}]}
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: trial, namespace: shop, annotations: {istio.io/dry-run: "true"}}
spec: {action: DENY, rules: [{from: [{source: {namespaces: [bank]}}]}]}
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: ask-api, namespace: shop}
spec: {selector: {matchLabels: {app: api}}, action: CUSTOM, provider: {name: by-http}, rules: [{}]}
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: ask-db, namespace: shop}
spec: {selector: {matchLabels: {app: db}}, action: CUSTOM, provider: {name: by-grpc}, rules: [{}]}
