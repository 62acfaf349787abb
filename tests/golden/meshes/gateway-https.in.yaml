# SIMPLE, MUTUAL and ISTIO_MUTUAL servers on one port.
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
  - port: {name: simple, number: 8443, protocol: HTTPS}
    hosts: ["*.example"]
    tls: {mode: SIMPLE, credentialName: public}
  - port: {name: mutual, number: 8443, protocol: HTTPS}
    hosts: [partner.example]
    tls: {mode: MUTUAL, credentialName: partner, minProtocolVersion: TLSV1_3}
  - port: {name: mesh, number: 8443, protocol: HTTPS}
    hosts: [mesh.internal]
    tls: {mode: ISTIO_MUTUAL}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: site, namespace: shop}
spec:
  hosts: [shop.example, partner.example, mesh.internal]
  gateways: [edge]
  http: [{route: [{destination: {host: api}}]}]
