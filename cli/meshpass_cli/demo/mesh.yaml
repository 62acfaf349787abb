# A mesh of two workloads on one host, with no cluster, no iptables and no root.
#
#   client app -> :9080 client's Envoy == mutual TLS ==> :9081 server's Envoy -> :8081 server app
#
# Give the folder that holds this file to meshpass-istiod as --configDir. Edits apply as you save.

# The name that clients call, and the workloads behind it.
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata:
  name: hello
  namespace: demo
spec:
  hosts: [hello.demo.mesh]
  location: MESH_INTERNAL
  resolution: STATIC
  ports:
    - {name: http, number: 9080, protocol: HTTP}
    - {name: tcp, number: 9083, protocol: TCP}
  workloadSelector:
    labels: {app: server}
---
# Where the server's Envoy listens, and the service account that it must prove.
apiVersion: networking.istio.io/v1
kind: WorkloadEntry
metadata:
  name: server
  namespace: demo
spec:
  address: 127.0.0.1
  ports: {http: 9081, tcp: 9081}
  labels: {app: server}
  serviceAccount: server
---
# The server's Envoy has a port for each of two versions of the application.
apiVersion: networking.istio.io/v1
kind: Sidecar
metadata:
  name: server
  namespace: demo
spec:
  workloadSelector:
    labels: {app: server}
  ingress:
    - port: {name: v1, number: 9081, protocol: HTTP}
      bind: 127.0.0.1
      defaultEndpoint: 127.0.0.1:8081
      captureMode: NONE
    - port: {name: v2, number: 9082, protocol: HTTP}
      bind: 127.0.0.1
      defaultEndpoint: 127.0.0.1:8082
      captureMode: NONE
  egress:
    - hosts: ["~/*"] # it calls nobody
      captureMode: NONE
---
# The client's Envoy takes calls on 127.0.0.1:9080, and routes them by their Host header.
apiVersion: networking.istio.io/v1
kind: Sidecar
metadata:
  name: client
  namespace: demo
spec:
  workloadSelector:
    labels: {app: client}
  egress:
    - port: {name: http, number: 9080, protocol: HTTP}
      bind: 127.0.0.1
      hosts: [./hello.demo.mesh]
      captureMode: NONE
    # Each connection to this port gets a TLS handshake of its own, with the newest certificate.
    - port: {name: tcp, number: 9083, protocol: TCP}
      bind: 127.0.0.1
      hosts: [./hello.demo.mesh]
      captureMode: NONE
---
# Plain text is refused throughout the namespace.
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata:
  name: default
  namespace: demo
spec:
  mtls: {mode: STRICT}
