# The mesh for proxyless_server.py and proxyless_client.py. Put it in istiod's --configDir.
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata: {name: api, namespace: shop}
spec:
  hosts: [api.shop.mesh]
  location: MESH_INTERNAL
  resolution: STATIC
  ports: [{name: grpc, number: 9090, protocol: GRPC}]
  workloadSelector: {labels: {app: api}}
---
# Clients accept only this account's certificate from the server.
apiVersion: networking.istio.io/v1
kind: WorkloadEntry
metadata: {name: api, namespace: shop}
spec:
  address: 127.0.0.1
  serviceAccount: api
  labels: {app: api}
---
# The server requires mutual TLS, and so clients use it.
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: {name: default, namespace: shop}
spec:
  mtls: {mode: STRICT}
