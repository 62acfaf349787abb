"""The variables that describe the proxy and shape Envoy."""

from pathlib import Path

from meshpass._internal.settings import Setting, Settings, boolean, duration, integer, optional
from meshpass._internal.sidecar import paths, ports, variables
from meshpass._internal.spiffe_id import parse_segment
from meshpass_agent.settings import parsers


class ProxySettings(Settings):
    """The variables for the proxy's name, addresses and ports, and for how Envoy runs."""

    pod_name = Setting(
        variables.POD_NAME,
        optional(parse_segment),
        "",
        "The name of the proxy's Pod or VM (default: the host name).",
    )
    instance_ip = Setting(
        variables.INSTANCE_IP,
        optional(parsers.ip_address),
        "",
        "The proxy's primary IP address, which is listed before those of its network interfaces.",
    )
    disable_envoy = Setting(
        variables.DISABLE_ENVOY, boolean, "false", "Run the agent without starting Envoy."
    )
    delta_xds = Setting(
        "ISTIO_DELTA_XDS",
        boolean,
        "true",
        "Make Envoy use delta xDS instead of state-of-the-world xDS.",
    )
    on_demand = Setting(
        "MESHPASS_ON_DEMAND",
        boolean,
        "true",
        "Load a service into Envoy only when it is first called.",
    )
    on_demand_idle = Setting(
        "MESHPASS_ON_DEMAND_IDLE",
        duration(at_least=1),
        "1h",
        "How long a service that was loaded on demand may go unused before it is dropped.",
    )
    store_max_age = Setting(
        "MESHPASS_STORE_MAX_AGE",
        duration(),
        "24h",
        "The maximum age of stored configuration that Envoy may start with while istiod is "
        "unreachable. 0 disables offline start, and a sidecar's discovery on demand.",
    )
    grpc_bootstrap = Setting(
        "GRPC_XDS_BOOTSTRAP",
        Path,
        str(paths.GRPC_BOOTSTRAP),
        "The file where the agent writes the bootstrap for proxyless gRPC.",
    )
    health_port = Setting(
        "ENVOY_STATUS_PORT",
        parsers.port,
        str(ports.HEALTH),
        "The port on which Envoy serves /healthz/ready.",
    )
    health_port_is_proxied = Setting(
        "ENVOY_STATUS_PORT_ENABLE_PROXY_PROTOCOL",
        boolean,
        "false",
        "Accept a PROXY protocol header on ENVOY_STATUS_PORT.",
    )
    max_connections = Setting(
        "ISTIO_META_GLOBAL_DOWNSTREAM_MAX_CONNECTIONS",
        integer(1, 2**63 - 1),
        "2147483647",
        "The maximum number of connections that Envoy accepts.",
    )
    metrics_port = Setting(
        "ENVOY_PROMETHEUS_PORT",
        parsers.port,
        str(ports.METRICS),
        "The port on which Envoy serves its own metrics.",
    )
    status_host = Setting(
        "MESHPASS_STATUS_HOST",
        optional(parsers.ip_address),
        "",
        "The address that statusPort, ENVOY_STATUS_PORT and ENVOY_PROMETHEUS_PORT listen on. If "
        "it is unset, they listen on all addresses in a pod and on loopback elsewhere, except "
        "that a gateway's ENVOY_STATUS_PORT stays open for load balancers.",
    )
    reserved_ports = Setting(
        "MESHPASS_RESERVED_PORTS",
        parsers.ports,
        "",
        "TCP ports that the agent holds so that no application can listen on them, separated by "
        "commas. The injector names those that Istio's CNI plugin does not capture.",
    )
    dual_stack = Setting(
        "ISTIO_DUAL_STACK",
        boolean,
        "false",
        "Make ENVOY_STATUS_PORT and ENVOY_PROMETHEUS_PORT accept both IPv4 and IPv6.",
    )
    cpu_limit = Setting(
        variables.CPU_LIMIT,
        integer(0, 4096),
        "0",
        "The number of Envoy worker threads, if concurrency is unset.",
    )
    bootstrap_override = Setting(
        variables.BOOTSTRAP_OVERRIDE,
        optional(Path),
        "",
        "A YAML or JSON file that Envoy merges over its bootstrap.",
    )
    host_ip = Setting(
        variables.HOST_IP,
        str,
        "",
        "The value that replaces $(HOST_IP) in the ISTIO_BOOTSTRAP_OVERRIDE file.",
    )
    skip_deprecated_logs = Setting(
        "ENVOY_SKIP_DEPRECATED_LOGS",
        boolean,
        "true",
        "Stop Envoy from logging warnings about deprecated fields.",
    )
    core_dump = Setting(
        "ISTIO_ENVOY_ENABLE_CORE_DUMP",
        boolean,
        "false",
        "Allow Envoy to write a core dump if it crashes.",
    )
    exit_on_zero_connections = Setting(
        "EXIT_ON_ZERO_ACTIVE_CONNECTIONS",
        boolean,
        "false",
        "During a graceful shutdown, also wait for idle connections to close.",
    )
    minimum_drain = Setting(
        "MINIMUM_DRAIN_DURATION",
        optional(duration()),
        "",
        "The minimum time that Envoy drains at shutdown, even if it is idle (default: 5s with "
        "EXIT_ON_ZERO_ACTIVE_CONNECTIONS, otherwise all of terminationDrainDuration).",
    )
