# Failover from the zone of the caller to a named region.
proxies:
  web.shop: {locality: {region: east, zone: a}, metadata: {INTERCEPTION_MODE: NONE}}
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
metadata: {name: api-1, namespace: shop}
spec: {address: "10.0.0.1", serviceAccount: api, labels: {app: api}, locality: east/a}
---
apiVersion: networking.istio.io/v1
kind: WorkloadEntry
metadata: {name: api-2, namespace: shop}
spec: {address: "10.0.0.2", serviceAccount: api, labels: {app: api}, locality: east/b}
---
apiVersion: networking.istio.io/v1
kind: WorkloadEntry
metadata: {name: api-3, namespace: shop}
spec: {address: "10.0.0.3", serviceAccount: api, labels: {app: api}, locality: west/a}
---
apiVersion: networking.istio.io/v1
kind: WorkloadEntry
metadata: {name: api-4, namespace: shop}
spec: {address: "10.0.0.4", serviceAccount: api, labels: {app: api}, locality: north/a}
---
apiVersion: networking.istio.io/v1
kind: Sidecar
metadata: {name: web, namespace: shop}
spec:
  workloadSelector: {labels: {app: web}}
  egress: [{port: {name: http, number: 80, protocol: HTTP}, bind: 127.0.0.1, hosts: ["*/*"]}]
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: api, namespace: shop}
spec:
  host: api
  trafficPolicy:
    outlierDetection: {consecutive5xxErrors: 1}
    loadBalancer: {localityLbSetting: {failover: [{from: east, to: north}]}}
