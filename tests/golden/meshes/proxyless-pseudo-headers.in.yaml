# Matches on the method and the authority are settled for a gRPC client, which sees neither.
proxies:
  web.shop: {metadata: {GENERATOR: grpc}, listeners: [api]}
---
apiVersion: v1
kind: Service
metadata: {name: api, namespace: shop}
spec:
  clusterIP: 10.96.0.1
  clusterIPs: [10.96.0.1]
  selector: {app: api}
  ports: [{name: grpc, port: 8080}]
---
apiVersion: networking.istio.io/v1
kind: WorkloadEntry
metadata: {name: api, namespace: shop}
spec: {address: "10.0.0.1", serviceAccount: api, labels: {app: api, version: v1}}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: api, namespace: shop}
spec:
  hosts: [api]
  http:
  - {name: never, match: [{method: {exact: GET}}], directResponse: {status: 403}}
  - name: short
    match: [{method: {regex: "P.*"}, authority: {regex: "api(:8080)?"}}]
    route: [{destination: {host: api}}]
  - {name: alias, match: [{authority: {exact: alias.example}}], directResponse: {status: 403}}
  - name: not-short
    match: [{withoutHeaders: {":authority": {prefix: api.shop.svc}}, headers: {lane: {exact: a}}}]
    directResponse: {status: 403}
