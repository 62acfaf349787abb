# A gRPC client has no claims, so it does not get the route that needs one.
proxies:
  web.shop: {metadata: {GENERATOR: grpc}, listeners: ["api.shop.svc.cluster.local:80"]}
---
apiVersion: v1
kind: Service
metadata: {name: api, namespace: shop}
spec: {clusterIP: 10.96.0.1, clusterIPs: [10.96.0.1], selector: {app: api}, ports: [{name: grpc, port: 80}]}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: api, namespace: shop}
spec:
  hosts: [api]
  gateways: [edge, mesh]
  http:
  - {name: admins, match: [{headers: {"@request.auth.claims.group": {exact: admins}}}], route: [{destination: {host: api}}]}
  - {name: others, match: [{withoutHeaders: {"@request.auth.claims.group": {exact: admins}}}], route: [{destination: {host: api}}]}
