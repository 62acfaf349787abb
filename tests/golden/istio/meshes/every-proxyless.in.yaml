# What a gRPC client reads of routes and rules, and a server in each mTLS mode.
proxies:
  web.shop:
    metadata: {GENERATOR: grpc}
    listeners: ["api.shop.svc.cluster.local:8080", "api.shop:8080", "db.shop.svc.cluster.local:8080", "nothing:8080", "cache.shop.svc.cluster.local:8080"]
  api.shop: {address: 10.0.0.1, metadata: {GENERATOR: grpc}, listeners: ["xds.istio.io/grpc/lds/inbound/0.0.0.0:8080"]}
  db.shop: {address: 10.0.0.3, metadata: {GENERATOR: grpc}, listeners: ["xds.istio.io/grpc/lds/inbound/0.0.0.0:8080"]}
---
apiVersion: v1
kind: Service
metadata: {name: api, namespace: shop}
spec: {clusterIPs: [10.96.0.1], selector: {app: api}, ports: [{name: grpc, port: 8080}]}
---
apiVersion: networking.istio.io/v1
kind: WorkloadEntry
metadata: {name: api, namespace: shop}
spec: {address: 10.0.0.1, serviceAccount: api, labels: {app: api}, locality: a/b}
---
apiVersion: networking.istio.io/v1
kind: WorkloadEntry
metadata: {name: api-2, namespace: shop}
spec: {address: 10.0.0.2, serviceAccount: api, labels: {app: api}, locality: a/c}
---
apiVersion: v1
kind: Service
metadata: {name: db, namespace: shop}
spec: {clusterIPs: [10.96.0.2], selector: {app: db}, ports: [{name: grpc, port: 8080}]}
---
apiVersion: networking.istio.io/v1
kind: WorkloadEntry
metadata: {name: db, namespace: shop}
spec: {address: 10.0.0.3, serviceAccount: db, labels: {app: db}}
---
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: {name: api, namespace: shop}
spec: {selector: {matchLabels: {app: api}}, mtls: {mode: STRICT}}
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: guests, namespace: shop}
spec: {action: DENY, rules: [{from: [{source: {namespaces: [guest]}}]}]}
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: api, namespace: shop}
spec:
  host: api
  trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}
  subsets:
  - {name: hashed, trafficPolicy: {loadBalancer: {consistentHash: {httpHeaderName: x-user}}}}
  - {name: least, trafficPolicy: {loadBalancer: {simple: LEAST_REQUEST}, connectionPool: {http: {http2MaxRequests: 9}}}}
  - {name: plain, trafficPolicy: {tls: {mode: DISABLE}}}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: api, namespace: shop}
spec:
  hosts: [api]
  http:
  - match: [{uri: {prefix: /shop.Api/}, headers: {lane: {regex: "a.*"}}}]
    route: [{destination: {host: api, subset: hashed}}]
    timeout: 3s
  - match: [{uri: {exact: /shop.Other/Get}, ignoreUriCase: true}]
    fault: {abort: {grpcStatus: UNAVAILABLE, percentage: {value: 10}}, delay: {fixedDelay: 1s, percentage: {value: 5}}}
    route: [{destination: {host: api, subset: least}}]
    retries: {attempts: 0}
  - match: [{method: {exact: POST}, headers: {lane: {exact: b}}}]
    route: [{destination: {host: api}}]
  - route: [{destination: {host: api, subset: plain}}]
    retries: {attempts: 4, retryOn: "internal,5xx", backoff: 50ms}
---
apiVersion: v1
kind: Service
metadata: {name: cache, namespace: shop}
spec: {clusterIPs: [None], selector: {app: cache}, ports: [{name: grpc, port: 8080}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: cache, namespace: shop, labels: {kubernetes.io/service-name: cache}}
addressType: IPv4
ports: [{name: grpc, port: 8080}]
endpoints: [{addresses: [10.0.1.1]}, {addresses: [10.0.1.2]}, {addresses: [10.0.1.3], conditions: {ready: false}}]
