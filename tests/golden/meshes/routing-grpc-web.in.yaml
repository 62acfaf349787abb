# gRPC-Web is translated for the service and the gateway's server that declare it, and no other.
proxies:
  api.shop: {address: 10.0.0.1}
  edge.shop: {type: router}
---
apiVersion: v1
kind: Service
metadata: {name: api, namespace: shop}
spec: {clusterIPs: [10.96.0.1], selector: {app: api}, ports: [{name: grpc-web, port: 7070}]}
---
apiVersion: v1
kind: Service
metadata: {name: other, namespace: shop}
spec: {clusterIPs: [10.96.0.2], selector: {app: other}, ports: [{name: http, port: 7070}]}
---
apiVersion: networking.istio.io/v1
kind: WorkloadEntry
metadata: {name: api, namespace: shop}
spec: {address: "10.0.0.1", serviceAccount: api, labels: {app: api}}
---
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: edge, namespace: shop}
spec:
  selector: {app: edge}
  servers:
  - {port: {name: http, number: 8080, protocol: HTTP}, hosts: [plain.example]}
  - {port: {name: web, number: 8080, protocol: GRPC-WEB}, hosts: [web.example]}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: site, namespace: shop}
spec:
  hosts: [plain.example, web.example, api]
  gateways: [edge, mesh]
  http: [{route: [{destination: {host: api}}]}]
