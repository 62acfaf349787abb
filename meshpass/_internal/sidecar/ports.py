"""The sidecar's default ports, its HTTP routes, and the user whose traffic is not captured."""

ENVOY_ADMIN = 15000
OUTBOUND_CAPTURE = 15001
INBOUND_CAPTURE = 15006
STATUS = 15020  # the agent's
HEALTH = 15021  # Envoy's, which forwards READY_ROUTE to the agent
DNS = 15053
METRICS = 15090  # Envoy's

# Only Istio's sidecar listens on these.
ISTIO_DEBUG, ISTIO_TUNNEL = 15004, 15008

# Envoy takes no second listener for one of these on the wildcard address, even an unbound one.
WILDCARD_LISTENERS = frozenset({OUTBOUND_CAPTURE, INBOUND_CAPTURE, HEALTH, METRICS})
BOUND = WILDCARD_LISTENERS | {ENVOY_ADMIN, STATUS}
RESERVED = BOUND | {DNS, ISTIO_DEBUG, ISTIO_TUNNEL}

FIRST_UNPRIVILEGED = 1024

PROXY_USER = 1337  # and group

READY_ROUTE = "/healthz/ready"
METRICS_ROUTE = "/stats/prometheus"
PROXY_METRICS_ROUTE = "/stats/proxy"  # without the agent's and the application's own

# A rewritten probe or hook calls /app-<area>/<container>/<route> on the status port.
PROBE_ROUTES = {
    "health": {"readinessProbe": "readyz", "livenessProbe": "livez", "startupProbe": "startupz"},
    "lifecycle": {"preStop": "prestopz", "postStart": "poststartz"},
}
PROBE_ACTIONS = ("httpGet", "tcpSocket", "grpc")
# The injector gives each lifecycle hook this header, with a random value that the agent requires.
HOOK_KEY_HEADER = "x-meshpass-hook-key"
