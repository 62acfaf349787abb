# TCP routes by weight, and TLS routes by server name.
proxies:
  web.shop: {}
---
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: {name: default, namespace: shop}
spec: {mtls: {mode: STRICT}}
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
apiVersion: v1
kind: Service
metadata: {name: replica, namespace: shop}
spec:
  clusterIP: 10.96.0.3
  clusterIPs: [10.96.0.3]
  selector: {app: replica}
  ports: [{name: tcp, port: 5432}]
---
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata: {name: pay, namespace: shop}
spec:
  hosts: [pay.example, eu.pay.example]
  resolution: DNS
  ports: [{name: tls, number: 443, protocol: TLS}]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: db, namespace: shop}
spec:
  hosts: [db]
  tcp:
  - route: [{destination: {host: db}, weight: 3}, {destination: {host: replica}, weight: 1}]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: pay, namespace: shop}
spec:
  hosts: [pay.example]
  tls: [{match: [{sniHosts: [pay.example]}], route: [{destination: {host: eu.pay.example}}]}]
