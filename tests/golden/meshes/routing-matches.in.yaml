# Routes by path, header, query and method, to weighted subsets.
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
kind: DestinationRule
metadata: {name: api, namespace: shop}
spec:
  host: api
  subsets: [{name: v1, labels: {version: v1}}, {name: v2, labels: {version: v2}}]
---
apiVersion: networking.istio.io/v1
kind: Sidecar
metadata: {name: web, namespace: shop}
spec:
  workloadSelector: {labels: {app: web}}
  egress: [{port: {name: http, number: 80, protocol: HTTP}, bind: 127.0.0.1, hosts: ["*/*"]}]
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: api, namespace: shop}
spec:
  hosts: [api]
  http:
  - name: canary
    match:
    - {uri: {prefix: /v2}, ignoreUriCase: true, headers: {x-user: {exact: ann}}, withoutHeaders: {x-old: {}}}
    - {uri: {regex: "/items/[0-9]+"}, method: {exact: POST}, queryParams: {beta: {exact: "1"}}}
    route: [{destination: {host: api, subset: v2}}]
  - route:
    - {destination: {host: api, subset: v1}, weight: 90}
    - {destination: {host: api, subset: v2}, weight: 10}
