"""The flags and variables of `istio-iptables`."""

import pwd
from collections.abc import Mapping, Sequence

from meshpass._internal.errors import MeshpassError
from meshpass._internal.service_links import without_service_links
from meshpass._internal.settings import boolean, duration, one_of, optional
from meshpass._internal.sidecar.ports import INBOUND_CAPTURE, OUTBOUND_CAPTURE, PROXY_USER
from meshpass_agent.capture import values
from meshpass_agent.capture.flags import Flag, Flags
from meshpass_agent.capture.values import all_or_list_of, list_of
from meshpass_agent.settings.parsers import port

SSH_PORT = "22"

_DEFAULT_USER = str(PROXY_USER)
_MOST_GROUPS = 64  # they share one rule, whose size the kernel limits


def _switch(names: str, summary: str) -> Flag[bool]:
    return Flag(names, boolean, "false", summary, is_switch=True)


def _unsupported_switch(names: str, remedy: str) -> Flag[None]:
    refuse = values.unsupported(boolean, remedy)
    return Flag(
        names,
        refuse,
        "false",
        "this Istio flag is not supported, and using it is an error",
        is_switch=True,
    )


class CaptureOptions(Flags):
    """The parsed flags and variables of `istio-iptables`."""

    # No variable: Kubernetes sets ENVOY_PORT in every pod beside a Service named envoy.
    outbound_port = Flag(
        "-p --envoy-port",
        port,
        str(OUTBOUND_CAPTURE),
        "the Envoy port to redirect outbound traffic to",
    )
    inbound_port = Flag(
        "-z --inbound-capture-port INBOUND_CAPTURE_PORT",
        port,
        str(INBOUND_CAPTURE),
        "the Envoy port to redirect inbound traffic to",
    )
    # Istio's default is 15008. Our Envoy has no tunnel, so that port would only evade policy.
    tunnel_port = Flag(
        "-e --inbound-tunnel-port INBOUND_TUNNEL_PORT",
        optional(port),
        "",
        "an inbound tunnel port that is never captured",
    )
    _users = Flag(
        "-u --proxy-uid PROXY_UID",
        list_of(values.user),
        "",
        "the proxy's users, whose traffic is not captured "
        f"(default: the ID of ENVOY_USER, otherwise {_DEFAULT_USER})",
    )
    _groups = Flag(
        "-g --proxy-gid PROXY_GID",
        list_of(values.group),
        "",
        "the proxy's groups, whose traffic is not captured (default: the IDs of its users)",
    )
    _user_name = Flag(
        "ENVOY_USER", str, "istio-proxy", "the name of the proxy's user, if -u is not given"
    )
    _mode = Flag(
        "-m --istio-inbound-interception-mode ISTIO_INBOUND_INTERCEPTION_MODE",
        values.interception_mode,
        "REDIRECT",
        "how inbound traffic is captured; TPROXY is not supported",
    )

    listed_inbound_ports = Flag(
        "-b --istio-inbound-ports ISTIO_INBOUND_PORTS",
        all_or_list_of(values.ports),
        "",
        "the inbound ports to capture, or * for all",
    )
    _excluded_inbound_ports = Flag(
        "-d --istio-local-exclude-ports ISTIO_LOCAL_EXCLUDE_PORTS",
        list_of(values.ports),
        "",
        "the inbound ports to exclude when all are captured",
    )
    outbound_ranges = Flag(
        "-i --istio-service-cidr ISTIO_SERVICE_CIDR",
        all_or_list_of(values.ip_range),
        "",
        "the outbound CIDR ranges to capture, or * for all",
    )
    excluded_outbound_ranges = Flag(
        "-x --istio-service-exclude-cidr ISTIO_SERVICE_EXCLUDE_CIDR",
        list_of(values.ip_range),
        "",
        "the outbound CIDR ranges to exclude from -i and -q",
    )
    outbound_ports = Flag(
        "-q --istio-outbound-ports ISTIO_OUTBOUND_PORTS",
        list_of(values.ports),
        "",
        "the outbound ports to capture even outside the ranges in -i",
    )
    excluded_outbound_ports = Flag(
        "-o --istio-local-outbound-ports-exclude ISTIO_LOCAL_OUTBOUND_PORTS_EXCLUDE",
        list_of(values.ports),
        "",
        "the outbound ports to exclude from capture",
    )
    excluded_interfaces = Flag(
        "-c --istio-exclude-interfaces ISTIO_EXCLUDE_INTERFACES",
        list_of(values.interface),
        "",
        "the interfaces to exclude from capture in both directions",
    )
    virtual_interfaces = Flag(
        "-k --kube-virt-interfaces KUBE_VIRT_INTERFACES",
        list_of(values.interface),
        "",
        "the interfaces whose incoming traffic is treated as outbound",
    )
    outbound_groups = Flag(
        "ISTIO_OUTBOUND_OWNER_GROUPS",
        all_or_list_of(values.group),
        "*",
        "the groups (up to 64) whose outbound traffic is captured, or * for all",
    )
    excluded_outbound_groups = Flag(
        "ISTIO_OUTBOUND_OWNER_GROUPS_EXCLUDE",
        list_of(values.group),
        "",
        "the groups to exclude when all groups' outbound traffic is captured",
    )
    loopback_range = Flag(
        "ISTIO_OUTBOUND_IPV4_LOOPBACK_CIDR",
        values.loopback_range,
        "127.0.0.1/32",
        "the addresses that count as the application's own loopback",
    )
    redirect_dns = _switch(
        "--redirect-dns REDIRECT_DNS ISTIO_META_DNS_CAPTURE",
        "redirect DNS queries for the nameservers in /etc/resolv.conf to the agent",
    )
    capture_all_dns = _switch(
        "--capture-all-dns CAPTURE_ALL_DNS",
        "with --redirect-dns, redirect queries for every nameserver",
    )
    drop_invalid = _switch(
        "--drop-invalid DROP_INVALID INVALID_DROP", "drop packets that conntrack finds invalid"
    )
    dual_stack = Flag(
        "--dual-stack DUAL_STACK ISTIO_DUAL_STACK",
        optional(boolean),
        "",
        "capture IPv6 as well as IPv4; a Pod that has both must set this to true or false",
        is_switch=True,
    )

    is_vm = _switch(
        "--vm",
        "capture every inbound port except SSH and those in -d, before other programs' rules",
    )
    close_inbound = _switch(
        "--close-inbound",
        "refuse inbound TCP until a later run captures it; this works before the network is up",
    )

    dry_run = _switch("-n --dry-run DRY_RUN", "print the rules, and change nothing")
    cleanup_only = _switch(
        "--cleanup-only CLEANUP_ONLY", "remove the rules instead of writing them"
    )
    force_apply = _switch(
        "--force-apply FORCE_APPLY", "rewrite the rules even if they are already in place"
    )
    _reconcile = _switch(
        "--reconcile RECONCILE", "this has no effect, because earlier rules are always replaced"
    )
    back_end = Flag(
        "--force-iptables-binary FORCE_IPTABLES_BINARY",
        optional(one_of("legacy", "nft")),
        "",
        "the iptables back end, legacy or nft (default: the one that has rules, otherwise nft)",
    )
    skip_rule_apply = _switch("--skip-rule-apply SKIP_RULE_APPLY", "leave the rules as they are")
    run_validation = _switch(
        "--run-validation RUN_VALIDATION", "exit with 126 unless a test connection is captured"
    )
    allows_uncaptured_ipv6 = _switch(
        "--allow-uncaptured-ipv6 MESHPASS_ALLOW_UNCAPTURED_IPV6",
        "with --skip-rule-apply, let validation pass though an IPv6 address is outside mesh policy",
    )
    probe_port = Flag(
        "--iptables-probe-port IPTABLES_PROBE_PORT",
        port,
        "15002",
        "the port that --run-validation connects to",
    )
    probe_timeout = Flag(
        "--probe-timeout PROBE_TIMEOUT",
        duration(),
        "5s",
        "how long --run-validation tries each IP version",
    )

    _tproxy_mark = Flag(
        "-t --istio-inbound-tproxy-mark ISTIO_INBOUND_TPROXY_MARK",
        str,
        "",
        "this is accepted for compatibility with Istio, and has no effect",
    )
    _tproxy_table = Flag(
        "-r --istio-inbound-tproxy-route-table ISTIO_INBOUND_TPROXY_ROUTE_TABLE",
        str,
        "",
        "this is accepted for compatibility with Istio, and has no effect",
    )
    _native_nftables = _unsupported_switch(
        "--native-nftables NATIVE_NFTABLES", "turn it off: iptables-nft writes to nftables too"
    )
    _cni_mode = _unsupported_switch("--cni-mode CNI_MODE", "use Istio's CNI plugin itself")
    _network_namespace = Flag(
        "--network-namespace NETWORK_NAMESPACE",
        values.unsupported(str, "run this command under nsenter --net"),
        "",
        "this Istio flag is not supported, and using it is an error",
    )

    log_levels = Flag(
        "--log_output_level",
        str,
        "default:info",
        "the log levels, as SCOPE:LEVEL,...; this command's scope is capture",
    )
    log_as_json = _switch("--log_as_json", "write each log line as a JSON object")
    other_log_flag = Flag(
        "--log_caller --log_stacktrace_level --log_target --vklog",
        str,
        "",
        "this is accepted for compatibility with Istio, and has no effect",
    )
    wants_help = _switch("-h --help", "show this help message and exit")

    def __init__(self, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        super().__init__(arguments, without_service_links(environment))
        self.is_in_pod = bool(environment.get("KUBERNETES_SERVICE_HOST"))
        # Istio's script for VMs passes its own `init` along.
        if stray := [word for word in self.words if word != "init"]:
            raise MeshpassError(
                f"unexpected argument {stray[0]!r}",
                "Quote '*', join lists with commas, and write switches as --name=false.",
            )
        groups = self.outbound_groups
        if groups is not None and not 0 < len(groups) <= _MOST_GROUPS:
            raise MeshpassError(
                f"ISTIO_OUTBOUND_OWNER_GROUPS has {len(groups)} groups",
                f"Give from 1 to {_MOST_GROUPS}, or *.",
            )

    @property
    def inbound_ports(self) -> tuple[str, ...] | None:
        """Returns the inbound ports to capture, or None for every port."""
        return None if self.is_vm else self.listed_inbound_ports

    @property
    def excluded_inbound_ports(self) -> tuple[str, ...]:
        named = self._excluded_inbound_ports
        return (SSH_PORT, *named) if self.is_vm and SSH_PORT not in named else named

    @property
    def proxy_users(self) -> tuple[str, ...]:
        try:
            return self._users or (str(pwd.getpwnam(self._user_name).pw_uid),)
        except KeyError:
            return (_DEFAULT_USER,)

    @property
    def proxy_groups(self) -> tuple[str, ...]:
        return self._groups or self.proxy_users
