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

RESERVED = frozenset(
    {ENVOY_ADMIN, OUTBOUND_CAPTURE, INBOUND_CAPTURE, STATUS, HEALTH, DNS, METRICS}
    | {ISTIO_DEBUG, ISTIO_TUNNEL}
)

PROXY_USER = 1337  # and group

READY_ROUTE = "/healthz/ready"
METRICS_ROUTE = "/stats/prometheus"

# A rewritten probe or hook calls /app-<area>/<container>/<route> on the status port.
PROBE_ROUTES = {
    "health": {"readinessProbe": "readyz", "livenessProbe": "livez", "startupProbe": "startupz"},
    "lifecycle": {"preStop": "prestopz", "postStart": "poststartz"},
}
PROBE_ACTIONS = ("httpGet", "tcpSocket", "grpc")
# The injector gives each lifecycle hook this header, with a random value that the agent requires.
HOOK_KEY_HEADER = "x-meshpass-hook-key"
