apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: {name: default, namespace: bookinfo}
spec:
  mtls: {mode: STRICT}
---
# The shop's front page also takes callers from outside the mesh.
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: {name: productpage, namespace: bookinfo}
spec:
  selector:
    matchLabels: {app: productpage}
  portLevelMtls:
    "9080": {mode: PERMISSIVE}
---
# Workloads in the namespace `audit` can call details, and nothing else.
apiVersion: networking.istio.io/v1
kind: Sidecar
metadata: {name: default, namespace: audit}
spec:
  egress:
    - hosts: [bookinfo/details.bookinfo.svc.cluster.local]
  outboundTrafficPolicy: {mode: REGISTRY_ONLY}
