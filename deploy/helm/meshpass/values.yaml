# Installs beside another control plane, for namespaces labelled istio.io/rev=<revision>.
revision: ""
# More values of istio.io/rev that this release injects for. `default` takes istio-injection=enabled too.
revisionTags: []

# The images are <hub>/istiod:<tag> and <hub>/sidecar:<tag>. None is published: build your own.
hub: registry.example.com/meshpass
tag: ""  # the chart's appVersion
digests:  # each is sha256:..., and pins its image whatever the tag is
  istiod: ""
  sidecar: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []  # names

# Passed to istiod as they are, and applied with no restart.
meshConfig: {}
injector: {}

crds:
  install: true  # those that the cluster lacks

webhooks:
  annotations: {}  # on both configurations
  reinvocationPolicy: Never  # IfNeeded shows the injector what later webhooks add to a pod

validation:
  # With a revision, check resources that have no istio.io/rev label too.
  unlabelled: false
  # Ignore lasts until istiod answers. Choose Fail where the chart is rendered with no cluster.
  initialFailurePolicy: Ignore

# With a host, a Service lets machines outside the cluster reach istiod.
machines:
  host: ""  # the DNS name or address that they dial
  port: 15012
  serviceType: LoadBalancer  # with NodePort, the port is the nodes' port
  annotations: {}
  sourceRanges: []

# With an issuer, istiod serves OIDC discovery for JWT-SVIDs. See docs/reference/jwt-svids.md.
oidc:
  issuer: ""  # such as https://oidc.example/mesh
  port: 443
  serviceType: ClusterIP
  annotations: {}
  sourceRanges: []

# Serves the trust bundle to other trust domains. See docs/reference/federation.md.
bundleEndpoint:
  enabled: false
  tlsSecret: ""  # with a kubernetes.io/tls Secret, the profile is https_web
  port: 8443
  serviceType: LoadBalancer
  annotations: {}
  sourceRanges: []

# The Kubernetes Gateway API and Ingress. See docs/reference/gateway-api.md.
gatewayApi:
  enabled: true  # false also takes away istiod's permissions for them

# By name. The Gateways that select istio=<name> configure one. See docs/reference/gateways.md.
gateways: {}
# Where istiod may read certificates for any other gateway. "*" is everywhere.
credentialNamespaces: []

# These need Prometheus Operator's CRDs.
monitoring:
  podMonitors: false  # for istiod and the proxies
  alerts: false
  labels: {}  # by which your Prometheus selects them
  interval: ""  # Prometheus's own

# The rest is for istiod's pods.
replicas: 2  # unless autoscaling is enabled
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 5
  cpuUtilization: 80  # in percent of the request
  memoryUtilization: 0  # 0 is off
  behavior: {}
webhookPort: 0  # 15017, or 10250 on GKE
clusterDomain: cluster.local
logLevel: default:info
env: {}
extraArgs: []
resources:
  requests: {cpu: 250m, memory: 256Mi}
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
volumes: []
volumeMounts: []
