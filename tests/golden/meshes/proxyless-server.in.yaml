# A gRPC server under STRICT, whose policy travels in its routes.
proxies:
  api.shop:
    address: 10.0.0.1
    metadata: {GENERATOR: grpc}
    listeners: ["xds.istio.io/grpc/lds/inbound/0.0.0.0:8080"]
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
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: {name: default, namespace: shop}
spec: {mtls: {mode: STRICT}}
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: callers, namespace: shop}
spec: {rules: [{from: [{source: {serviceAccounts: [web]}}], to: [{operation: {paths: ["/shop.Api/*"]}}]}]}
