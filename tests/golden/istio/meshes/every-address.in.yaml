# Entries with no address of their own, for sidecars with and without DNS capture.
proxies:
  web.shop: {dns: true, metadata: {DNS_CAPTURE: "true"}}
  old.shop: {}
---
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata: {name: one, namespace: shop}
spec: {hosts: [one.example, two.example], resolution: DNS, ports: [{name: db, number: 5432, protocol: TCP}]}
---
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata: {name: static, namespace: shop}
spec:
  hosts: [static.example]
  resolution: STATIC
  ports: [{name: http, number: 80, protocol: HTTP}, {name: db, number: 5432, protocol: TCP}]
  endpoints: [{address: 10.0.0.1}]
---
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata: {name: none, namespace: shop}
spec: {hosts: [none.example], ports: [{name: http, number: 80, protocol: HTTP, targetPort: 443}]}
