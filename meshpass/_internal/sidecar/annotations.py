"""The pod annotations that both the injector and the agent, or a VM's bundle, act on."""

PROXY_CONFIG = "proxy.istio.io/config"
STATUS_PORT = "status.sidecar.istio.io/port"
DISCOVERY_ADDRESS = "sidecar.istio.io/discoveryAddress"

TRAFFIC_PREFIX = "traffic.sidecar.istio.io/"
EXCLUDED_PORTS = f"{TRAFFIC_PREFIX}excludeInboundPorts"
EXCLUDED_INTERFACES = f"{TRAFFIC_PREFIX}excludeInterfaces"

# Each of these sets one field of ProxyConfig, and wins over PROXY_CONFIG.
FIELD_OVERRIDES = {DISCOVERY_ADDRESS: "discoveryAddress", STATUS_PORT: "statusPort"}
