# Valid resources that between them use most fields. The tests mutate one at a time.
- kind: ServiceEntry
  spec:
    hosts: [api.shop.mesh]
    addresses: [10.1.0.1]
    location: MESH_INTERNAL
    resolution: STATIC
    ports:
    - {name: http, number: 80, protocol: HTTP, targetPort: 8080}
    - {name: tls, number: 443, protocol: TLS}
    - {name: tcp, number: 5432, protocol: TCP}
    workloadSelector: {labels: {app: web}}
    exportTo: ["*"]
    subjectAltNames: [spiffe://cluster.local/ns/shop/sa/web]
- kind: ServiceEntry
  spec:
    hosts: [outside.example.com]
    resolution: DNS
    ports: [{name: grpc, number: 9000, protocol: GRPC}]
    endpoints: [{address: a.example.com, ports: {grpc: 9001}, locality: east/a, weight: 2, labels: {v: "1"}}]
- kind: WorkloadEntry
  spec: {address: 127.0.0.1, ports: {http: 8081}, labels: {app: web, v: "1"}, locality: east/a/1, weight: 3, network: "n", serviceAccount: web}
  status: {conditions: [{type: Healthy, status: "True"}]}
- kind: WorkloadGroup
  spec:
    metadata: {labels: {app: web}, annotations: {a: b}}
    template: {ports: {http: 8081}, serviceAccount: web}
    probe: {periodSeconds: 1, httpGet: {port: 80, path: /}}
- kind: VirtualService
  spec:
    hosts: [api.shop.mesh]
    gateways: [mesh, gateway]
    http:
    - name: first
      match:
      - uri: {prefix: /a}
        ignoreUriCase: true
        method: {exact: GET}
        authority: {regex: "a.*"}
        headers: {x-a: {exact: b}}
        withoutHeaders: {x-b: {prefix: c}}
        queryParams: {q: {regex: "[0-9]+"}}
        port: 80
        sourceLabels: {app: web}
        sourceNamespace: shop
      rewrite: {uriRegexRewrite: {match: "/(a)", rewrite: '/\1'}, authority: b}
      timeout: 1s
      retries: {attempts: 2, perTryTimeout: 1s, retryOn: "5xx,503", backoff: 10ms}
      fault: {delay: {fixedDelay: 1s, percentage: {value: 1.5}}, abort: {httpStatus: 500, percentage: {value: 2}}}
      corsPolicy: {allowOrigins: [{exact: a}], allowMethods: [GET], allowHeaders: [a], maxAge: 1h}
      headers: {request: {set: {a: b}, add: {c: d}, remove: [e]}}
      mirrors: [{destination: {host: outside.example.com}, percentage: {value: 5}}]
      route:
      - {destination: {host: api.shop.mesh, subset: v1, port: {number: 80}}, weight: 70}
      - {destination: {host: outside.example.com}, weight: 30, headers: {response: {set: {a: b}}}}
    - {match: [{uri: {exact: /b}}], redirect: {uri: /c, authority: d, port: 81, redirectCode: 302}}
    - {match: [{uri: {regex: /c}}], directResponse: {status: 200, body: {string: a}}}
    - {match: [{uri: {prefix: /d}}], delegate: {name: other, namespace: shop}}
    - {route: [{destination: {host: api.shop.mesh}}], fault: {abort: {grpcStatus: UNAVAILABLE, percentage: {value: 1}}}}
    tls: [{match: [{sniHosts: [api.shop.mesh], port: 443}], route: [{destination: {host: api.shop.mesh, port: {number: 443}}}]}]
    tcp: [{match: [{port: 5432, destinationSubnets: [10.1.0.0/16]}], route: [{destination: {host: api.shop.mesh}, weight: 1}]}]
- kind: DestinationRule
  spec:
    host: api.shop.mesh
    trafficPolicy:
      loadBalancer:
        simple: LEAST_REQUEST
        warmup: {duration: 10s, minimumPercent: 5, aggression: 2}
        localityLbSetting: {distribute: [{from: east/*, to: {east/*: 80, west/*: 20}}]}
      connectionPool:
        tcp: {maxConnections: 5, connectTimeout: 1s, idleTimeout: 1s, maxConnectionDuration: 1h, tcpKeepalive: {probes: 2, time: 5s, interval: 5s}}
        http: {http2MaxRequests: 5, maxRequestsPerConnection: 2, maxRetries: 1, idleTimeout: 1s, maxConcurrentStreams: 9}
      outlierDetection: {consecutive5xxErrors: 2, consecutiveGatewayErrors: 1, interval: 1s, baseEjectionTime: 1s, maxEjectionPercent: 50}
      retryBudget: {percent: 10, minRetryConcurrency: 2}
      tls: {mode: ISTIO_MUTUAL, sni: a}
      portLevelSettings:
      - port: {number: 443}
        tls: {mode: MUTUAL, clientCertificate: /c, privateKey: /k, caCertificates: /r, subjectAltNames: [a]}
        loadBalancer: {consistentHash: {httpCookie: {name: a, path: /, ttl: 1s}, ringHash: {minimumRingSize: 64}}}
    subsets:
    - name: v1
      labels: {v: "1"}
      trafficPolicy:
        loadBalancer: {consistentHash: {httpHeaderName: a, maglev: {tableSize: 101}}, localityLbSetting: {failoverPriority: [v, app=web]}}
    - {name: v2, labels: {v: "2"}, trafficPolicy: {loadBalancer: {localityLbSetting: {failover: [{from: east, to: west}]}}}}
- kind: Gateway
  spec:
    selector: {app: web}
    servers:
    - {port: {number: 8000, name: http, protocol: HTTP}, hosts: ["*/*.shop.mesh"], bind: 127.0.0.1, tls: {httpsRedirect: true}}
    - port: {number: 8443, name: https, protocol: HTTPS}
      hosts: [api.shop.mesh]
      tls: {mode: MUTUAL, credentialName: a, subjectAltNames: [a], minProtocolVersion: TLSV1_2, cipherSuites: [AES128-SHA]}
    - {port: {number: 443, name: tls, protocol: TLS}, hosts: [./api.shop.mesh], tls: {mode: PASSTHROUGH}}
    - {port: {number: 5432, name: tcp, protocol: TCP}, hosts: ["*"]}
- kind: Sidecar
  spec:
    workloadSelector: {labels: {app: web}}
    outboundTrafficPolicy: {mode: REGISTRY_ONLY}
    ingress: [{port: {number: 9080, name: a, protocol: HTTP}, bind: 127.0.0.1, defaultEndpoint: "127.0.0.1:8080", captureMode: NONE}]
    egress:
    - {port: {number: 80, name: b, protocol: HTTP}, bind: 127.0.0.2, hosts: [./api.shop.mesh]}
    - {hosts: ["*/*"]}
- kind: PeerAuthentication
  spec: {selector: {matchLabels: {app: web}}, mtls: {mode: STRICT}, portLevelMtls: {"9080": {mode: DISABLE}}}
- kind: AuthorizationPolicy
  spec:
    action: DENY
    rules:
    - from:
      - source: {principals: [cluster.local/ns/a/sa/b], notNamespaces: ["a*"], requestPrincipals: [a/b], ipBlocks: [10.0.0.0/8], remoteIpBlocks: [10.0.0.1]}
      - source: {serviceAccounts: [a/b]}
      to: [{operation: {hosts: ["*.a"], ports: ["80"], methods: [GET], paths: ["/a/{*}/b"], notPaths: ["/c*"]}}]
      when:
      - {key: "request.headers[a]", values: [b]}
      - {key: "request.auth.claims[a][b]", notValues: [c]}
      - {key: destination.port, values: ["80"]}
      - {key: connection.sni, values: [a]}
- kind: AuthorizationPolicy
  spec: {action: CUSTOM, provider: {name: judge}, rules: [{to: [{operation: {paths: [/a]}}]}]}
- kind: RequestAuthentication
  spec:
    jwtRules:
    - issuer: https://issuer.example.com
      jwksUri: https://issuer.example.com/keys
      audiences: [a]
      fromHeaders: [{name: a, prefix: "b "}]
      fromParams: [t]
      outputClaimToHeaders: [{header: x-a, claim: a.b}]
      timeout: 1s
    - {issuer: b, jwks: '{"keys": [{"kty": "OKP", "crv": "Ed25519", "x": "11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo"}]}'}
- kind: Telemetry
  spec:
    accessLogging: [{providers: [{name: file}], match: {mode: SERVER}, filter: {expression: response.code >= 400}}]
    tracing:
    - providers: [{name: spans}]
      randomSamplingPercentage: 5
      customTags: {a: {literal: {value: b}}, c: {header: {name: d, defaultValue: e}}, f: {formatter: {value: "%PROTOCOL%"}}}
