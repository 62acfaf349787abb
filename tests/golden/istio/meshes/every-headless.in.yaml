# Headless Services of Pods: with sidecars, one of them not ready, and with only some in the mesh.
proxies:
  web.shop: {dns: true, metadata: {DNS_CAPTURE: "true"}}
  web.bank: {}
  db-0.shop: {address: 10.0.0.1, metadata: {SERVICE_ACCOUNT: db, LABELS: {app: db}}}
  edge.shop: {type: router}
---
apiVersion: v1
kind: Service
metadata: {name: db, namespace: shop}
spec: {clusterIPs: [None], selector: {app: db}, ports: [{name: tcp, port: 5432}, {name: http, port: 8080}, {name: any, port: 9000}]}
---
apiVersion: v1
kind: Pod
metadata: {name: db-0, namespace: shop, labels: {app: db, security.istio.io/tlsMode: istio}}
spec: {serviceAccountName: db, hostname: db-0, subdomain: db, containers: [{name: app, image: app}]}
status: {phase: Running, podIP: 10.0.0.1, podIPs: [{ip: 10.0.0.1}], conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata: {name: db-1, namespace: shop, labels: {app: db, security.istio.io/tlsMode: istio}}
spec: {serviceAccountName: db, hostname: db-1, subdomain: db, containers: [{name: app, image: app}]}
status: {phase: Running, podIP: 10.0.0.2, podIPs: [{ip: 10.0.0.2}], conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata: {name: db-2, namespace: shop, labels: {app: db, security.istio.io/tlsMode: istio}}
spec: {serviceAccountName: db, hostname: db-2, subdomain: db, containers: [{name: app, image: app}]}
status: {phase: Running, podIP: 10.0.0.3, podIPs: [{ip: 10.0.0.3}], conditions: [{type: Ready, status: "False"}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: db, namespace: shop, labels: {kubernetes.io/service-name: db}}
addressType: IPv4
ports: [{name: tcp, port: 5432}, {name: http, port: 8080}, {name: any, port: 9000}]
endpoints:
- {addresses: [10.0.0.1], hostname: db-0, conditions: {ready: true}, targetRef: {kind: Pod, name: db-0, namespace: shop}}
- {addresses: [10.0.0.2], hostname: db-1, conditions: {ready: true}, targetRef: {kind: Pod, name: db-1, namespace: shop}}
- {addresses: [10.0.0.3], hostname: db-2, conditions: {ready: false}, targetRef: {kind: Pod, name: db-2, namespace: shop}}
---
apiVersion: v1
kind: Service
metadata: {name: mixed, namespace: shop}
spec: {clusterIPs: [None], selector: {app: mixed}, ports: [{name: tcp, port: 5432}]}
---
apiVersion: v1
kind: Pod
metadata: {name: mixed-0, namespace: shop, labels: {app: mixed, security.istio.io/tlsMode: istio}}
spec: {serviceAccountName: mixed, hostname: mixed-0, subdomain: mixed, containers: [{name: app, image: app}]}
status: {phase: Running, podIP: 10.0.1.1, podIPs: [{ip: 10.0.1.1}], conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata: {name: mixed-1, namespace: shop, labels: {app: mixed}}
spec: {serviceAccountName: mixed, hostname: mixed-1, subdomain: mixed, containers: [{name: app, image: app}]}
status: {phase: Running, podIP: 10.0.1.2, podIPs: [{ip: 10.0.1.2}], conditions: [{type: Ready, status: "True"}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: mixed, namespace: shop, labels: {kubernetes.io/service-name: mixed}}
addressType: IPv4
ports: [{name: tcp, port: 5432}]
endpoints:
- {addresses: [10.0.1.1], hostname: mixed-0, conditions: {ready: true}, targetRef: {kind: Pod, name: mixed-0, namespace: shop}}
- {addresses: [10.0.1.2], hostname: mixed-1, conditions: {ready: true}, targetRef: {kind: Pod, name: mixed-1, namespace: shop}}
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: db, namespace: shop}
spec: {host: db, trafficPolicy: {connectionPool: {tcp: {connectTimeout: 3s}}}}
---
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: edge, namespace: shop}
spec: {selector: {app: edge}, servers: [{port: {name: http, number: 8080, protocol: HTTP}, hosts: [shop.example]}]}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: site, namespace: shop}
spec: {hosts: [shop.example], gateways: [edge], http: [{route: [{destination: {host: db, port: {number: 8080}}}]}]}
