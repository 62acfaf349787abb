# Connection limits, outlier detection and consistent hashing.
proxies:
  web.shop: {metadata: {INTERCEPTION_MODE: NONE}}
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
kind: WorkloadEntry
metadata: {name: api-2, namespace: shop}
spec: {address: "10.0.0.2", serviceAccount: api, labels: {app: api, version: v2}}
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
    connectionPool:
      tcp: {maxConnections: 100, connectTimeout: 1s, tcpKeepalive: {time: 1m, probes: 3}}
      http: {http2MaxRequests: 50, idleTimeout: 30s, h2UpgradePolicy: UPGRADE}
    outlierDetection: {consecutive5xxErrors: 3, baseEjectionTime: 1m}
    loadBalancer: {consistentHash: {httpHeaderName: x-user}}
  subsets:
  - name: v2
    labels: {version: v2}
    trafficPolicy: {loadBalancer: {simple: ROUND_ROBIN, warmup: {duration: 10s}}}
