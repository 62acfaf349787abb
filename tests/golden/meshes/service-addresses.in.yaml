# Entries with no address, with and without DNS capture. Also final dots, and NONE's targetPort.
proxies:
  web.shop: {dns: true, metadata: {DNS_CAPTURE: "true"}}
  old.shop: {}
---
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata: {name: one, namespace: shop}
spec:
  hosts: [one.example, one.example.]
  resolution: DNS
  ports: [{name: db, number: 5432, protocol: TCP}]
---
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata: {name: two, namespace: shop}
spec:
  hosts: [two.example]
  resolution: DNS
  ports: [{name: db, number: 5432, protocol: TCP}]
status: {addresses: [{host: two.example, value: 240.240.0.2}, {host: two.example, value: "2001:2::2"}]}
---
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata: {name: none, namespace: shop}
spec:
  hosts: [none.example]
  ports: [{name: http, number: 80, protocol: HTTP, targetPort: 443}]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: alias, namespace: shop}
spec:
  hosts: [alias.example.]
  http: [{route: [{destination: {host: none.example.}}]}]
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: none, namespace: shop}
spec: {host: none.example., trafficPolicy: {connectionPool: {tcp: {connectTimeout: 3s}}}}
---
apiVersion: networking.istio.io/v1
kind: Sidecar
metadata: {name: default, namespace: shop}
spec: {egress: [{hosts: ["./*.example."]}]}
