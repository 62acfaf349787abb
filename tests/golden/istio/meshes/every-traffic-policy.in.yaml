# Each DestinationRule field, for a caller, a server and a gateway, and with each resolution.
mesh: {connectTimeout: 3s}
proxies:
  api.shop: {address: 10.0.0.1, locality: {region: east, zone: a}}
  edge.shop: {type: router}
---
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata: {name: api, namespace: shop}
spec:
  hosts: [api.example]
  addresses: [10.96.0.1]
  location: MESH_INTERNAL
  resolution: STATIC
  ports: [{name: http, number: 80, targetPort: 8080, protocol: HTTP}, {name: tcp, number: 90, protocol: TCP}]
  endpoints:
  - {address: 10.0.0.1, serviceAccount: api, labels: {app: api, version: v1}, locality: east/a, weight: 3}
  - {address: 10.0.0.2, labels: {app: api, version: v2}, locality: west/a, ports: {http: 8081}}
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: api, namespace: shop}
spec:
  host: api.example
  trafficPolicy:
    connectionPool:
      tcp: {maxConnections: 7, connectTimeout: 2s, maxConnectionDuration: 1h, idleTimeout: 5m, tcpKeepalive: {interval: 9s}}
      http: {http1MaxPendingRequests: 8, http2MaxRequests: 9, maxRequestsPerConnection: 10, maxRetries: 11, idleTimeout: 12s}
    retryBudget: {percent: 30, minRetryConcurrency: 5}
  subsets:
  - {name: errors, trafficPolicy: {outlierDetection: {consecutiveGatewayErrors: 2, interval: 3s, maxEjectionPercent: 50, minHealthPercent: 20}}}
  - {name: local, trafficPolicy: {outlierDetection: {splitExternalLocalOriginErrors: true, consecutiveLocalOriginFailures: 4, consecutive5xxErrors: 0}}}
  - {name: empty, trafficPolicy: {outlierDetection: {}}}
  - {name: random, trafficPolicy: {loadBalancer: {simple: RANDOM}}}
  - {name: direct, trafficPolicy: {loadBalancer: {simple: PASSTHROUGH}}}
  - {name: warm, trafficPolicy: {loadBalancer: {warmup: {duration: 20s, minimumPercent: 5, aggression: 2}}}}
  - {name: old-warm, trafficPolicy: {loadBalancer: {simple: LEAST_REQUEST, warmupDurationSecs: 20s}}}
  - {name: maglev, trafficPolicy: {loadBalancer: {consistentHash: {useSourceIp: true, maglev: {tableSize: 257}}}}}
  - {name: ring, trafficPolicy: {loadBalancer: {consistentHash: {httpCookie: {name: c, ttl: 0s, path: /p}, ringHash: {minimumRingSize: 64}}}}}
  - {name: spread, trafficPolicy: {loadBalancer: {localityLbSetting: {distribute: [{from: "east/*", to: {"east/*": 70, "west/*": 30}}]}}}}
  - {name: ranked, trafficPolicy: {outlierDetection: {}, loadBalancer: {localityLbSetting: {failoverPriority: [version=v2]}}}}
  - {name: h2, trafficPolicy: {connectionPool: {http: {h2UpgradePolicy: UPGRADE, maxConcurrentStreams: 13}}}}
  - {name: client, trafficPolicy: {connectionPool: {http: {useClientProtocol: true}}}}
  - {name: plain, trafficPolicy: {tls: {mode: DISABLE}, proxyProtocol: {version: V2}}}
  - {name: mutual, labels: {version: v1}, trafficPolicy: {tls: {mode: ISTIO_MUTUAL, sni: other.example, subjectAltNames: ["spiffe://cluster.local/ns/shop/sa/x"]}}}
  - {name: port, trafficPolicy: {portLevelSettings: [{port: {number: 80}, loadBalancer: {simple: ROUND_ROBIN}}]}}
---
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata: {name: dns, namespace: shop}
spec:
  hosts: [dns.example]
  resolution: DNS
  subjectAltNames: [cert.example]
  ports: [{name: http, number: 80, targetPort: 443, protocol: HTTP}, {name: grpc, number: 81, protocol: GRPC}]
  endpoints: [{address: a.example, labels: {version: v1}, weight: 2, locality: east/a}, {address: b.example, locality: west/a}]
---
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata: {name: logical, namespace: shop}
spec: {hosts: [logical.example], resolution: DNS_ROUND_ROBIN, ports: [{name: http, number: 80, protocol: HTTP}]}
---
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata: {name: none, namespace: shop}
spec: {hosts: ["*.none.example"], ports: [{name: http, number: 80, targetPort: 443, protocol: HTTP}]}
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: outside, namespace: shop}
spec:
  host: "*.example"
  trafficPolicy: {tls: {mode: SIMPLE}, outlierDetection: {consecutive5xxErrors: 2}}
  subsets:
  - {name: named, trafficPolicy: {tls: {mode: SIMPLE, sni: sni.example, caCertificates: /ca.pem}, loadBalancer: {simple: RANDOM}}}
  - {name: unverified, labels: {version: v1}, trafficPolicy: {tls: {mode: SIMPLE, insecureSkipVerify: true}}}
