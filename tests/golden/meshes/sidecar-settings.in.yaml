# The mesh's defaults for connections and retries, and each proxy's own settings over the mesh's.
mesh:
  tcpKeepalive: {time: 10s, probes: 3}
  dnsRefreshRate: 30s
  h2UpgradePolicy: UPGRADE
  defaultHttpRetryPolicy: {attempts: 5, retryOn: 5xx}
  defaultConfig:
    proxyHeaders: {server: {value: shop}, requestId: {disabled: true}, xForwardedHost: {enabled: true}}
proxies:
  api.shop:
    address: 10.0.0.1
    metadata:
      HTTP10: "1"
      IDLE_TIMEOUT: 24h
      PROXY_CONFIG:
        proxyHeaders: {server: {disabled: true}, preserveHttp1HeaderCase: true, attemptCount: {disabled: true}}
  edge.shop:
    type: router
    metadata:
      IDLE_TIMEOUT: 0s
      PROXY_CONFIG:
        proxyHeaders: {requestId: {disabled: false}, envoyDebugHeaders: {disabled: true}, xForwardedPort: {enabled: true}}
---
apiVersion: v1
kind: Service
metadata: {name: api, namespace: shop}
spec: {clusterIPs: [10.96.0.1], selector: {app: api}, ports: [{name: http, port: 80}]}
---
apiVersion: networking.istio.io/v1
kind: WorkloadEntry
metadata: {name: api, namespace: shop}
spec: {address: "10.0.0.1", serviceAccount: api, labels: {app: api}}
---
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata: {name: old, namespace: shop}
spec:
  hosts: [old.example]
  addresses: [192.0.2.1]
  resolution: DNS
  ports: [{name: http, number: 80, protocol: HTTP}, {name: tcp, number: 5432, protocol: TCP}]
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: old, namespace: shop}
spec:
  host: old.example
  trafficPolicy:
    connectionPool:
      tcp: {tcpKeepalive: {time: 20s}, idleTimeout: 5m}
      http: {h2UpgradePolicy: DO_NOT_UPGRADE}
---
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: edge, namespace: shop}
spec:
  selector: {app: edge}
  servers: [{port: {name: http, number: 8080, protocol: HTTP}, hosts: [shop.example]}]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: site, namespace: shop}
spec:
  hosts: [shop.example]
  gateways: [edge]
  http:
  - {match: [{uri: {prefix: /once}}], retries: {attempts: 0}, route: [{destination: {host: api}}]}
  - {rewrite: {authority: api}, route: [{destination: {host: api}}]}
