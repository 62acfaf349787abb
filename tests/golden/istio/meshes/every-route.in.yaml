# Each VirtualService field, for a sidecar and a gateway.
proxies:
  web.shop: {}
  edge.shop: {type: router}
---
apiVersion: v1
kind: Service
metadata: {name: api, namespace: shop}
spec: {clusterIPs: [10.96.0.1], selector: {app: api}, ports: [{name: http, port: 80}, {name: tcp, port: 90}, {name: tls, port: 443}]}
---
apiVersion: v1
kind: Service
metadata: {name: cart, namespace: shop}
spec: {clusterIPs: [10.96.0.2], selector: {app: cart}, ports: [{name: http, port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: till, namespace: shop}
spec: {clusterIPs: [10.96.0.3], selector: {app: till}, ports: [{name: http, port: 8000}]}
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: cart, namespace: shop}
spec:
  host: cart
  subsets:
  - {name: cookie, trafficPolicy: {loadBalancer: {consistentHash: {httpCookie: {name: c, ttl: 0s, path: /p}}}}}
  - {name: query, trafficPolicy: {loadBalancer: {consistentHash: {httpQueryParameterName: q}}}}
  - {name: source, trafficPolicy: {loadBalancer: {consistentHash: {useSourceIp: true}}}}
---
apiVersion: networking.istio.io/v1
kind: WorkloadEntry
metadata: {name: api, namespace: shop}
spec: {address: 10.0.0.1, serviceAccount: api, labels: {app: api}}
---
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: edge, namespace: shop}
spec:
  selector: {app: edge}
  servers:
  - {port: {name: http, number: 8080, protocol: HTTP}, hosts: ["*"]}
  - {port: {name: tcp, number: 90, protocol: TCP}, hosts: ["*"]}
  - {port: {name: tls, number: 443, protocol: TLS}, hosts: ["*"], tls: {mode: PASSTHROUGH}}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: api, namespace: shop}
spec:
  hosts: [api.shop.svc.cluster.local]
  gateways: [edge, mesh]
  http:
  - {match: [{scheme: {exact: https}, authority: {prefix: api}}], route: [{destination: {host: api}}]}
  - {match: [{headers: {a: {}, b: {regex: "x.*"}, c: {prefix: p}}, withoutHeaders: {d: {exact: e}}}], route: [{destination: {host: cart}}]}
  - {match: [{queryParams: {a: {}, b: {regex: "x.*"}, c: {prefix: p}}}], route: [{destination: {host: cart, subset: cookie}}]}
  - {match: [{uri: {prefix: /port}, port: 8080}, {uri: {prefix: /labels}, sourceLabels: {app: web}}], route: [{destination: {host: cart, subset: query}}]}
  - {match: [{uri: {prefix: /ns}, sourceNamespace: other}, {uri: {prefix: /gw}, gateways: [edge]}], route: [{destination: {host: cart, subset: source}}]}
  - {match: [{uri: {prefix: /r1}}], redirect: {authority: b.example, scheme: https, port: 443}}
  - {match: [{uri: {prefix: /r2}}], redirect: {uri: /x, derivePort: FROM_REQUEST_PORT, redirectCode: 302}, headers: {response: {set: {a: b}}}}
  - {match: [{uri: {prefix: /r3}}], redirect: {scheme: https, derivePort: FROM_PROTOCOL_DEFAULT}}
  - {match: [{uri: {prefix: /bytes}}], directResponse: {status: 503, body: {bytes: aGk=}}}
  - {match: [{uri: {regex: "/a/.*"}}], rewrite: {uriRegexRewrite: {match: "^/a/(.*)", rewrite: '/b/\1'}}, route: [{destination: {host: cart}}]}
  - {match: [{uri: {prefix: /host}}], headers: {request: {set: {host: h.example}}}, route: [{destination: {host: cart}}]}
  - {match: [{uri: {prefix: /never}}], retries: {attempts: 0}, route: [{destination: {host: cart}}]}
  - {match: [{uri: {prefix: /twice}}], retries: {attempts: 2}, route: [{destination: {host: cart}}]}
  - match: [{uri: {prefix: /retry}}]
    retries: {attempts: 4, retryOn: "gateway-error,409", backoff: 1s, retryRemoteLocalities: true, retryIgnorePreviousHosts: false}
    route: [{destination: {host: cart}, headers: {request: {add: {a: b}}, response: {remove: [c]}}}]
  - match: [{uri: {prefix: /split}}]
    route:
    - {destination: {host: cart, subset: cookie}, weight: 1, headers: {request: {set: {host: h.example, a: b}}}}
    - {destination: {host: api, port: {number: 80}}, weight: 2}
    - {destination: {host: cart}, weight: 0}
  - match: [{uri: {prefix: /cors}}]
    corsPolicy: {allowOrigins: [{exact: "*"}, {regex: ".*"}], allowHeaders: [a, b], exposeHeaders: [c], allowCredentials: true, unmatchedPreflights: IGNORE}
    mirrors: [{destination: {host: cart}}, {destination: {host: api, port: {number: 80}}, percentage: {value: 0}}]
    route: [{destination: {host: cart}}]
  - {match: [{uri: {prefix: /abort}}], fault: {abort: {grpcStatus: UNAVAILABLE, percentage: {value: 100}}}, route: [{destination: {host: cart}}]}
  - {match: [{uri: {prefix: /unsized}}], fault: {abort: {httpStatus: 500}, delay: {fixedDelay: 1s}}, route: [{destination: {host: cart}}]}
  - {match: [{uri: {prefix: /till}}], route: [{destination: {host: till}}]}
  - {match: [{uri: {prefix: /missing}}], route: [{destination: {host: missing.example}}]}
  tcp:
  - {match: [{port: 90}], route: [{destination: {host: cart}}]}
  tls:
  - {match: [{port: 443, sniHosts: [api.shop.svc.cluster.local]}], route: [{destination: {host: cart}}]}
