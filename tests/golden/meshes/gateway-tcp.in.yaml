# A TCP server and a TLS passthrough, behind the PROXY protocol.
proxies:
  edge.shop: {type: router, metadata: {PROXY_CONFIG: {gatewayTopology: {proxyProtocol: {}}}}}
---
apiVersion: v1
kind: Service
metadata: {name: db, namespace: shop}
spec:
  clusterIP: 10.96.0.2
  clusterIPs: [10.96.0.2]
  selector: {app: db}
  ports: [{name: tcp, port: 5432}]
---
apiVersion: networking.istio.io/v1
kind: WorkloadEntry
metadata: {name: db, namespace: shop}
spec: {address: "10.0.0.3", serviceAccount: db, labels: {app: db}}
---
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: edge, namespace: shop}
spec:
  selector: {app: edge}
  servers:
  - {port: {name: tcp, number: 5432, protocol: TCP}, hosts: [db.example]}
  - {port: {name: tls, number: 8443, protocol: TLS}, hosts: [db.example], tls: {mode: PASSTHROUGH}}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: db, namespace: shop}
spec:
  hosts: [db.example]
  gateways: [edge]
  tcp: [{route: [{destination: {host: db}}]}]
  tls: [{match: [{sniHosts: [db.example]}], route: [{destination: {host: db}}]}]
