# TLS that the sidecar originates, under the mesh's TLS defaults.
mesh: {tlsDefaults: {minProtocolVersion: TLSV1_3}}
proxies:
  web.shop: {metadata: {INTERCEPTION_MODE: NONE}}
---
apiVersion: networking.istio.io/v1
kind: Sidecar
metadata: {name: web, namespace: shop}
spec:
  workloadSelector: {labels: {app: web}}
  egress: [{port: {name: http, number: 80, protocol: HTTP}, bind: 127.0.0.1, hosts: ["*/*"]}]
---
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata: {name: partners, namespace: shop}
spec:
  hosts: [pay.example, bank.example]
  resolution: DNS
  ports: [{name: http, number: 80, targetPort: 443, protocol: HTTP}]
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: pay, namespace: shop}
spec: {host: pay.example, trafficPolicy: {tls: {mode: SIMPLE}}}
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: bank, namespace: shop}
spec:
  host: bank.example
  trafficPolicy:
    tls: {mode: MUTUAL, sni: api.bank.example, caCertificates: /ca.pem, clientCertificate: /crt.pem, privateKey: /key.pem}
