"""The variables that describe the proxy and shape Envoy."""

from pathlib import Path

from meshpass._internal.settings import Setting, Settings, boolean, duration, integer, optional
from meshpass._internal.sidecar import paths, ports, variables
from meshpass._internal.spiffe_id import parse_segment
from meshpass_agent.settings import parsers


class ProxySettings(Settings):
    """The variables for the proxy's name, addresses and ports, and for how Envoy runs."""

    pod_name = Setting(
        variables.POD_NAME, optional(parse_segment), "", "The proxy's name. Unset: the host's name."
    )
    instance_ip = Setting(
        variables.INSTANCE_IP,
        optional(parsers.ip_address),
        "",
        "The proxy's first address. Those of the network interfaces follow.",
    )
    disable_envoy = Setting(variables.DISABLE_ENVOY, boolean, "false", "Run without Envoy.")
    delta_xds = Setting("ISTIO_DELTA_XDS", boolean, "true", "Have Envoy use incremental xDS.")
    store_max_age = Setting(
        "MESHPASS_STORE_MAX_AGE",
        duration(),
        "24h",
        "How old a stored configuration may be to start Envoy with no discovery. 0 stores none.",
    )
    grpc_bootstrap = Setting(
        "GRPC_XDS_BOOTSTRAP",
        Path,
        str(paths.GRPC_BOOTSTRAP),
        "Where the bootstrap for proxyless gRPC is written.",
    )
    health_port = Setting(
        "ENVOY_STATUS_PORT", parsers.port, str(ports.HEALTH), "Where Envoy serves /healthz/ready."
    )
    health_port_is_proxied = Setting(
        "ENVOY_STATUS_PORT_ENABLE_PROXY_PROTOCOL",
        boolean,
        "false",
        "Let that port take a PROXY protocol header.",
    )
    max_connections = Setting(
        "ISTIO_META_GLOBAL_DOWNSTREAM_MAX_CONNECTIONS",
        integer(1, 2**63 - 1),
        "2147483647",
        "The most connections that Envoy accepts.",
    )
    metrics_port = Setting(
        "ENVOY_PROMETHEUS_PORT",
        parsers.port,
        str(ports.METRICS),
        "Where Envoy serves its own metrics.",
    )
    status_host = Setting(
        "MESHPASS_STATUS_HOST",
        optional(parsers.ip_address),
        "",
        "The address of those two ports and statusPort. Unset: all in a pod, else loopback, "
        "except that a router's ENVOY_STATUS_PORT stays open for load balancers.",
    )
    dual_stack = Setting(
        "ISTIO_DUAL_STACK", boolean, "false", "Have Envoy's two ports take IPv4 and IPv6."
    )
    cpu_limit = Setting(
        variables.CPU_LIMIT, integer(0, 4096), "0", "Envoy's worker count, if concurrency is unset."
    )
    bootstrap_override = Setting(
        variables.BOOTSTRAP_OVERRIDE,
        optional(Path),
        "",
        "A YAML or JSON file that Envoy merges over its bootstrap.",
    )
    host_ip = Setting(variables.HOST_IP, str, "", "Replaces $(HOST_IP) in that file.")
    skip_deprecated_logs = Setting(
        "ENVOY_SKIP_DEPRECATED_LOGS", boolean, "true", "Silence Envoy about deprecated fields."
    )
    core_dump = Setting("ISTIO_ENVOY_ENABLE_CORE_DUMP", boolean, "false", "Let Envoy dump core.")
    exit_on_zero_connections = Setting(
        "EXIT_ON_ZERO_ACTIVE_CONNECTIONS",
        boolean,
        "false",
        "At shutdown, wait for idle connections to close too.",
    )
    minimum_drain = Setting(
        "MINIMUM_DRAIN_DURATION",
        optional(duration()),
        "",
        "The shortest drain, even when idle. Unset: 5s with the setting above, else none.",
    )
