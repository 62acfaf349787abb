# Redirects, direct responses, rewrites, headers and CORS.
proxies:
  web.shop: {metadata: {INTERCEPTION_MODE: NONE}}
---
apiVersion: v1
kind: Service
metadata: {name: api, namespace: shop}
spec:
  clusterIP: 10.96.0.1
  clusterIPs: [10.96.0.1]
  selector: {app: api}
  ports: [{name: http, port: 80, targetPort: 8080}]
---
apiVersion: networking.istio.io/v1
kind: WorkloadEntry
metadata: {name: api, namespace: shop}
spec: {address: "10.0.0.1", serviceAccount: api, labels: {app: api, version: v1}}
---
apiVersion: networking.istio.io/v1
kind: Sidecar
metadata: {name: web, namespace: shop}
spec:
  workloadSelector: {labels: {app: web}}
  egress: [{port: {name: http, number: 80, protocol: HTTP}, bind: 127.0.0.1, hosts: ["*/*"]}]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: api, namespace: shop}
spec:
  hosts: [api]
  http:
  - {match: [{uri: {exact: /old}}], redirect: {uri: /new, redirectCode: 308}}
  - {match: [{uri: {exact: /ping}}], directResponse: {status: 200, body: {string: pong}}}
  - match: [{uri: {prefix: /v1/}}]
    rewrite: {uri: /, authority: v1.example}
    headers: {request: {set: {x-a: b}, remove: [x-c]}, response: {add: {x-d: "%RESPONSE_CODE%"}}}
    corsPolicy: {allowOrigins: [{prefix: "https://shop"}], allowMethods: [GET], maxAge: 1h}
    route: [{destination: {host: api}}]
