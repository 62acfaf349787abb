# Each rule has a host of its own, and most lead to the subsets of `reviews`.
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: matches, namespace: shop}
spec:
  hosts: [matches, only-a-rule.example]
  http:
  - match:
    - uri: {exact: /exact}
    - uri: {prefix: /prefix/}
    - uri: {regex: '/item/\d+'}
    - uri: {exact: /AnyCase}
      ignoreUriCase: true
    - method: {exact: DELETE}
    - authority: {prefix: only-a-rule.}
    - {uri: {exact: /scheme/http}, scheme: {exact: http}}
    - {uri: {exact: /scheme/https}, scheme: {exact: https}}
    - headers: {end-user: {exact: jason}, x-tier: {regex: gold|silver}}
    - headers: {x-present: {}}
    - headers: {x-script: {regex: '\p{Greek}+|é|(a{1000}){1}b{1000}|plain'}}
    - {uri: {exact: /without}, withoutHeaders: {x-env: {prefix: prod}}}
    - {uri: {exact: /absent}, withoutHeaders: {x-env: {}}}
    - {uri: {exact: /star}, withoutHeaders: {x-env: {regex: '*'}}}
    - queryParams: {beta: {exact: '1'}}
    - queryParams: {debug: {}}
    - {uri: {exact: /labels/web}, sourceLabels: {app: web}}
    - {uri: {exact: /labels/other}, sourceLabels: {app: other}}
    - {uri: {exact: /namespace/shop}, sourceNamespace: shop}
    - {uri: {exact: /namespace/other}, sourceNamespace: other}
    - {uri: {exact: /gateways/mesh}, gateways: [mesh]}
    - {uri: {exact: /gateways/edge}, gateways: [edge]}
    - {uri: {exact: /gateways/labels}, gateways: [mesh], sourceLabels: {app: other}}
    - {uri: {exact: /port/this}, port: $http}
    - {uri: {exact: /port/other}, port: 81}
    route: [{destination: {host: reviews, subset: v2}}]
  - route: [{destination: {host: reviews, subset: v1}}]
---
apiVersion: networking.istio.io/v1beta1
kind: VirtualService
metadata: {name: actions, namespace: shop}
spec:
  hosts: [actions]
  http:
  - match: [{uri: {exact: /weights}}]
    headers: {request: {set: {x-route: both}}}
    route:
    - destination: {host: reviews, subset: v1}
      weight: 3
      headers: {request: {set: {x-share: one, host: one.example}}}
    - destination: {host: reviews, subset: v2}
      weight: 2
      headers: {response: {add: {x-share: two}}}
    - destination: {host: missing}
  - match: [{uri: {prefix: /old/}}]
    rewrite: {uri: /new/, authority: elsewhere.example}
    route: [{destination: {host: reviews, subset: v1}}]
  - match: [{uri: {prefix: /user/}}]
    rewrite: {uriRegexRewrite: {match: '^/user/(\w+)/(\d+)$$', rewrite: '/\2/of/\1'}}
    route: [{destination: {host: reviews, subset: v1}}]
  - match: [{uri: {exact: /moved}}]
    redirect: {uri: /there}
  - match: [{uri: {exact: /secure}}]
    redirect: {scheme: https, authority: shop.example, port: 443, redirectCode: 308}
  - match: [{uri: {exact: /same-port}}]
    redirect: {authority: shop.example, derivePort: FROM_REQUEST_PORT, redirectCode: 302}
  - match: [{uri: {exact: /teapot}}]
    directResponse: {status: 418, body: {string: 100% théière}}
    headers: {response: {set: {content-type: text/tea}}}
  - match: [{uri: {exact: /binary}}]
    directResponse: {status: 200, body: {bytes: AAH/}}
  - match: [{uri: {exact: /empty}}]
    directResponse: {status: 204}
  - match: [{uri: {exact: /large}}]
    directResponse: {status: 200, body: {string: $large}}
  - match: [{uri: {exact: /headers}}]
    headers:
      request:
        set: {x-set: new, x-rate: 5%%, x-from: '%REQ(x-set-by)%@%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%'}
        remove: [x-secret]
      response: {set: {x-served: routed}, remove: [x-internal]}
    route:
    - destination: {host: reviews, subset: v1}
      headers: {request: {add: {x-added: added}, set: {':authority': inner.example}}}
  - match: [{uri: {exact: /variables}}]
    headers: {response: {set: {x-all: '$variables'}}}
    route: [{destination: {host: reviews, subset: v1}}]
  - match: [{uri: {exact: /stuck/timeout}}]
    timeout: 0.05s
    route: [{destination: {host: reviews, subset: v1}}]
  - match: [{uri: {exact: /stuck/per-try}}]
    retries: {attempts: 1, perTryTimeout: 200ms, retryOn: 5xx}
    route: [{destination: {host: reviews, subset: v1}}]
  - match: [{uri: {exact: /failing/retried}}]
    retries:
      attempts: 3
      retryOn: connect-failure,503
      backoff: 1ms
      retryRemoteLocalities: true
      retryIgnorePreviousHosts: false
    route: [{destination: {host: reviews, subset: v1}}]
  - match: [{uri: {exact: /unretried}}]
    retries: {attempts: 0}
    route: [{destination: {host: flaky}}]
  - match: [{uri: {exact: /abort}}]
    fault: {abort: {httpStatus: 555, percentage: {value: 100}}}
    route: [{destination: {host: reviews, subset: v1}}]
  - match: [{uri: {exact: /abort/unsaid}}]
    fault: {abort: {httpStatus: 555}}
    route: [{destination: {host: reviews, subset: v1}}]
  - match: [{uri: {exact: /abort/grpc}}]
    fault: {abort: {grpcStatus: PERMISSION_DENIED, percentage: {value: 100}}}
    route: [{destination: {host: reviews, subset: v1}}]
  - match: [{uri: {exact: /delay}}]
    fault: {delay: {fixedDelay: 200ms, percentage: {value: 100}}}
    route: [{destination: {host: reviews, subset: v1}}]
  - match: [{uri: {exact: /mirror}}]
    mirror: {host: reviews, subset: v2}
    route: [{destination: {host: reviews, subset: v1}}]
  - match: [{uri: {exact: /mirrors}}]
    mirrors:
    - {destination: {host: reviews, subset: v1}, percentage: {value: 0}}
    - {destination: {host: missing}}
    - {destination: {host: reviews, subset: v2}, percentage: {value: 100}}
    route: [{destination: {host: reviews, subset: v1}}]
  - match: [{uri: {exact: /cors}}]
    corsPolicy:
      allowOrigins: [{exact: 'https://a.example'}, {regex: 'https://.*\.b\.example'}]
      allowMethods: [GET, POST]
      allowHeaders: [x-token]
      exposeHeaders: [x-total]
      allowCredentials: true
      maxAge: 24h
    route: [{destination: {host: reviews, subset: v1}}]
  - match: [{uri: {exact: /cors/closed}}]
    corsPolicy: {allowOrigin: ['https://a.example'], unmatchedPreflights: IGNORE}
    route: [{destination: {host: reviews, subset: v1}}]
  - match: [{uri: {exact: /sticky}}]
    route: [{destination: {host: sticky}}]
  - match: [{uri: {exact: /no-host}}]
    route: [{destination: {host: missing}}]
  - match: [{uri: {exact: /no-subset}}]
    route: [{destination: {host: reviews, subset: v9}}]
---
apiVersion: networking.istio.io/v1alpha3
kind: VirtualService
metadata: {name: root, namespace: shop}
spec:
  hosts: [delegating]
  http:
  - match: [{uri: {prefix: /team}}]
    delegate: {name: team, namespace: team}
    headers: {request: {set: {x-root: inherited}}}
  - match: [{uri: {prefix: /private}}]
    delegate: {name: private, namespace: team}
  - route: [{destination: {host: reviews, subset: v1}}]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: team, namespace: team}
spec:
  http:
  - match: [{uri: {prefix: /team/new}}, {headers: {x-new: {}}}]
    route: [{destination: {host: reviews.shop.svc.cluster.local, subset: v2}}]
  - match: [{uri: {prefix: /outside}}]
    directResponse: {status: 403}
  - match: [{uri: {exact: /team/short}}]
    route: [{destination: {host: reviews, subset: v2}}]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: private, namespace: team}
spec:
  exportTo: [.]
  http: [{directResponse: {status: 403}}]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: connections, namespace: shop}
spec:
  hosts: [tcp.shop.mesh, '*.tls.mesh']
  tcp:
  - match: [{port: 81}, {sourceLabels: {app: other}}, {destinationSubnets: [192.0.2.0/24]}]
    route: [{destination: {host: missing}}]
  - match: [{port: $tcp}]
    route:
    - {destination: {host: tcp.shop.mesh, subset: v1}, weight: 0}
    - {destination: {host: tcp.shop.mesh, subset: v2}, weight: 100}
  tls:
  - match: [{sniHosts: [two.tls.mesh]}]
    route: [{destination: {host: secure.tls.mesh, subset: v2}}]
  - match: [{sniHosts: ['*.one.tls.mesh']}, {sniHosts: [two.tls.mesh]}]
    route: [{destination: {host: secure.tls.mesh, subset: v1}}]
