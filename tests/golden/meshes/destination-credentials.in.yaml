# A sidecar gets the Secret of the rule that selects it. Only a gateway gets the other rule's.
proxies:
  web.shop: {metadata: {INTERCEPTION_MODE: NONE}}
  edge.shop: {type: router}
---
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata: {name: partners, namespace: shop}
spec:
  hosts: [pay.example, bank.example]
  resolution: DNS
  ports: [{name: tcp, number: 5432, protocol: TCP}]
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: pay, namespace: shop}
spec: {host: pay.example, trafficPolicy: {tls: {mode: SIMPLE, credentialName: pay}}}
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: bank, namespace: shop}
spec:
  host: bank.example
  workloadSelector: {matchLabels: {app: web}}
  trafficPolicy: {tls: {mode: MUTUAL, sni: api.bank.example, credentialName: bank}}
