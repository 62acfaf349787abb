# Logs and traces that the mesh, a namespace and a workload each set.
mesh:
  accessLogFile: /dev/stdout
  accessLogEncoding: JSON
  defaultConfig: {tracing: {sampling: 5}}
  extensionProviders:
  - {name: text, envoyFileAccessLog: {path: /text.log, logFormat: {text: "%RESPONSE_CODE% %DURATION%"}, omitEmptyValues: true}}
  - {name: plain, envoyFileAccessLog: {path: /plain.log}}
  - name: by-grpc
    opentelemetry:
      service: api.shop.svc.cluster.local
      port: 80
      grpc: {timeout: 3s, initialMetadata: [{name: x-key, value: a}]}
      resourceDetectors: {environment: {}}
  - name: by-http
    opentelemetry:
      service: shop/api.shop.svc.cluster.local
      port: 80
      maxTagLength: 64
      http: {path: /v1/traces, timeout: 2s, headers: [{name: x-key, value: a}]}
  defaultProviders: {tracing: [by-grpc]}
proxies:
  api.shop: {address: 10.0.0.1}
  web.shop: {}
  web.bank: {}
  edge.shop: {type: router}
---
apiVersion: v1
kind: Service
metadata: {name: api, namespace: shop}
spec: {clusterIPs: [10.96.0.1], selector: {app: api}, ports: [{name: http, port: 80, targetPort: 8080}]}
---
apiVersion: networking.istio.io/v1
kind: WorkloadEntry
metadata: {name: api, namespace: shop}
spec: {address: 10.0.0.1, serviceAccount: api, labels: {app: api}}
---
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: edge, namespace: shop}
spec: {selector: {app: edge}, servers: [{port: {name: http, number: 8080, protocol: HTTP}, hosts: [shop.example]}]}
---
apiVersion: telemetry.istio.io/v1
kind: Telemetry
metadata: {name: default, namespace: shop}
spec:
  accessLogging: [{providers: [{name: text}, {name: plain}]}]
  tracing:
  - providers: [{name: by-http}]
    randomSamplingPercentage: 20
    customTags:
      tenant: {header: {name: x-tenant, defaultValue: none}}
      pod: {environment: {name: POD_NAME}}
---
apiVersion: telemetry.istio.io/v1
kind: Telemetry
metadata: {name: api, namespace: shop}
spec:
  selector: {matchLabels: {app: api}}
  accessLogging:
  - {providers: [{name: text}], filter: {expression: "response.code >= 500"}}
  - {providers: [{name: plain}], match: {mode: CLIENT}, disabled: true}
  tracing:
  - {match: {mode: CLIENT}, disableSpanReporting: true}
  - {match: {mode: SERVER}, enableIstioTags: false, useRequestIdForTraceSampling: false}
