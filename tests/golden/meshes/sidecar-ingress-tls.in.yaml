# A Sidecar's own TLS, on a port with mTLS disabled and on one under STRICT.
proxies:
  api.shop: {address: 10.0.0.1}
---
apiVersion: networking.istio.io/v1
kind: Sidecar
metadata: {name: api, namespace: shop}
spec:
  workloadSelector: {labels: {app: api}}
  egress: [{hosts: ["~/*"]}]
  ingress:
  - port: {name: https, number: 8443, protocol: HTTPS}
    tls: {mode: MUTUAL, serverCertificate: /crt.pem, privateKey: /key.pem, caCertificates: /ca.pem}
  - port: {name: tls, number: 9443, protocol: TLS}
    defaultEndpoint: "127.0.0.1:9000"
    tls: {mode: SIMPLE, serverCertificate: /crt.pem, privateKey: /key.pem}
---
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: {name: api, namespace: shop}
spec:
  selector: {matchLabels: {app: api}}
  mtls: {mode: STRICT}
  portLevelMtls: {"8443": {mode: DISABLE}}
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: callers, namespace: shop}
spec: {rules: [{from: [{source: {namespaces: [shop]}}]}]}
