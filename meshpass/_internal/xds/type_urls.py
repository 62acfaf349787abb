"""The resource types that travel over xDS."""

PREFIX = "type.googleapis.com/"
ENVOY = PREFIX + "envoy."

CLUSTER = PREFIX + "envoy.config.cluster.v3.Cluster"
ENDPOINTS = PREFIX + "envoy.config.endpoint.v3.ClusterLoadAssignment"
LISTENER = PREFIX + "envoy.config.listener.v3.Listener"
ROUTES = PREFIX + "envoy.config.route.v3.RouteConfiguration"
VIRTUAL_HOST = PREFIX + "envoy.config.route.v3.VirtualHost"
FILTERS = PREFIX + "envoy.config.core.v3.TypedExtensionConfig"
SECRET = PREFIX + "envoy.extensions.transport_sockets.tls.v3.Secret"
ROOT_BUNDLE = PREFIX + "istio.mesh.v1alpha1.ProxyConfig"
NAME_TABLE = PREFIX + "istio.networking.nds.v1.NameTable"
HEALTH = PREFIX + "istio.v1.HealthInformation"
# As with health, a request's error detail is the report. It has a line for each certificate.
EXPIRY_REPORT = PREFIX + "meshpass.v1.ExpiryReport"
CONSUMER_REPORT = PREFIX + "meshpass.v1.ConsumerReport"

# A client may ask for all of these, and a state-of-the-world response lists every one.
WILDCARD = frozenset({CLUSTER, LISTENER, VIRTUAL_HOST, ROOT_BUNDLE, NAME_TABLE})
