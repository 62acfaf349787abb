# A book shop's services. Its pods have the labels `app` and `version`, and run under the account
# that has their app's name.
apiVersion: v1
kind: Service
metadata: {name: productpage, namespace: bookinfo}
spec:
  selector: {app: productpage}
  ports:
    - {name: http, port: 9080}
---
apiVersion: v1
kind: Service
metadata: {name: details, namespace: bookinfo}
spec:
  selector: {app: details}
  ports:
    - {name: http, port: 80, targetPort: 9080}
---
apiVersion: v1
kind: Service
metadata: {name: reviews, namespace: bookinfo}
spec:
  selector: {app: reviews}
  ports:
    - {name: http, port: 9080}
---
# Neither port's name gives a protocol, so each connection is sniffed.
apiVersion: v1
kind: Service
metadata: {name: ratings, namespace: bookinfo}
spec:
  selector: {app: ratings}
  ports:
    - {name: api, port: 9080}
    - {name: feed, port: 7000}
---
# The database speaks first, so its port has to be declared as TCP.
apiVersion: v1
kind: Service
metadata: {name: db, namespace: bookinfo}
spec:
  selector: {app: db}
  ports:
    - {name: tcp, port: 5432}
---
apiVersion: v1
kind: Service
metadata: {name: db-members, namespace: bookinfo}
spec:
  clusterIP: None
  selector: {app: db}
  ports:
    - {name: tcp, port: 5432}
    - {name: http-admin, port: 9080}
---
apiVersion: v1
kind: Service
metadata: {name: catalogue, namespace: bookinfo}
spec:
  type: ExternalName
  externalName: details.bookinfo.svc.cluster.local
