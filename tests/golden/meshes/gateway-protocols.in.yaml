# A gateway speaks HTTP/1.1 to a port with no protocol, unless a DestinationRule says otherwise.
proxies:
  edge.shop: {type: router}
---
apiVersion: v1
kind: Service
metadata: {name: api, namespace: shop}
spec:
  clusterIPs: [10.96.0.1]
  selector: {app: api}
  ports: [{name: plain, port: 80}, {name: kept, port: 81}, {name: upgraded, port: 82}]
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: api, namespace: shop}
spec:
  host: api
  trafficPolicy:
    portLevelSettings:
    - {port: {number: 81}, connectionPool: {http: {useClientProtocol: true}}}
    - {port: {number: 82}, connectionPool: {http: {h2UpgradePolicy: UPGRADE}}}
