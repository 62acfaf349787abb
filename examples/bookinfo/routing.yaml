apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: reviews, namespace: bookinfo}
spec:
  host: reviews
  subsets:
    - {name: v1, labels: {version: v1}}
    - {name: v2, labels: {version: v2}}
    - {name: v3, labels: {version: v3}}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: reviews, namespace: bookinfo}
spec:
  hosts: [reviews]
  http:
    - name: one user tries the next version
      match:
        - headers:
            end-user: {exact: tester}
      route:
        - destination: {host: reviews, subset: v2}
    - name: a canary
      match:
        - uri: {prefix: /canary}
      route:
        - {destination: {host: reviews, subset: v1}, weight: 50}
        - {destination: {host: reviews, subset: v3}, weight: 50}
    - name: every version
      route:
        - destination: {host: reviews}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: ratings, namespace: bookinfo}
spec:
  hosts: [ratings]
  http:
    - name: an outage, for one user
      match:
        - headers:
            end-user: {exact: tester}
      fault:
        abort: {httpStatus: 500, percentage: {value: 100}}
      route:
        - destination: {host: ratings}
    - name: no patience for the report
      match:
        - uri: {exact: /report}
      timeout: 0.2s
      route:
        - destination: {host: ratings}
    - route:
        - destination: {host: ratings}
