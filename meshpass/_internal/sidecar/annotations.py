"""The pod annotations that the injector shares with the agent, discovery or a VM's bundle."""

PROXY_CONFIG = "proxy.istio.io/config"
INJECTION_STATUS = "sidecar.istio.io/status"  # marks a pod that has been injected
STATUS_PORT = "status.sidecar.istio.io/port"
DISCOVERY_ADDRESS = "sidecar.istio.io/discoveryAddress"

TRAFFIC_PREFIX = "traffic.sidecar.istio.io/"
EXCLUDED_PORTS = f"{TRAFFIC_PREFIX}excludeInboundPorts"
EXCLUDED_INTERFACES = f"{TRAFFIC_PREFIX}excludeInterfaces"

# Each of these sets one field of ProxyConfig, and wins over PROXY_CONFIG.
FIELD_OVERRIDES = {DISCOVERY_ADDRESS: "discoveryAddress", STATUS_PORT: "statusPort"}
