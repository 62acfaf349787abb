# A plain-text server that merges two VirtualServices, and one that redirects.
mesh: {defaultConfig: {gatewayTopology: {numTrustedProxies: 1}}}
proxies:
  edge.shop: {type: router}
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
kind: Gateway
metadata: {name: edge, namespace: shop}
spec:
  selector: {app: edge}
  servers:
  - {port: {name: http, number: 8080, protocol: HTTP}, hosts: [shop.example]}
  - {port: {name: old, number: 8080, protocol: HTTP}, hosts: [old.example], tls: {httpsRedirect: true}}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: site, namespace: shop}
spec:
  hosts: [shop.example]
  gateways: [edge]
  http: [{route: [{destination: {host: api}}]}]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: ping, namespace: shop}
spec:
  hosts: [shop.example]
  gateways: [edge]
  http: [{match: [{uri: {exact: /ping}}], directResponse: {status: 204}}]
