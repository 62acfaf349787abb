"""The rules that send traffic to the proxy.

Each is spelled as iptables-save prints it, so that comparing text tells whether it is in place.
"""

import ipaddress
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from meshpass._internal.sidecar.ports import DNS as DNS_PROXY_PORT
from meshpass_agent.capture.options import CaptureOptions
from meshpass_agent.capture.values import Range
from meshpass_agent.net.interfaces import PASSTHROUGH

# A rule that neither is in one of our chains nor jumps to one needs this to be known as ours.
MARK = "-m comment --comment meshpass"


class IptablesRule(NamedTuple):
    table: str
    chain: str
    text: str
    leads: bool = False  # goes ahead of other programs' rules


def rules_for(
    options: CaptureOptions, version: int, name_servers: Sequence[Range]
) -> list[IptablesRule]:
    """Returns the capture rules for one IP version."""
    return list(_Rules(options, version, name_servers).all())


def _chain(table: str, chain: str, texts: Iterable[str]) -> list[IptablesRule]:
    return [IptablesRule(table, chain, text) for text in texts]


def port_match(protocol: str, port: object, side: str = "--dport") -> str:
    return f"-p {protocol} -m {protocol} {side} {port}"


def _tcp_except(ports: Sequence[int]) -> str:
    if len(ports) > 1:
        return f"-p tcp -m multiport ! --dports {','.join(map(str, ports))}"
    return port_match("tcp", ports[0], "! --dport") if ports else "-p tcp"


class _Rules:
    def __init__(
        self, options: CaptureOptions, version: int, name_servers: Sequence[Range]
    ) -> None:
        self._options = options
        self._version = version
        self._loopback = options.loopback_range.network if version == 4 else "::1/128"
        self._captured = self._matches("-d", options.outbound_ranges)
        self._proxy = [f"--uid-owner {user}" for user in options.proxy_users]
        self._proxy += [f"--gid-owner {group}" for group in options.proxy_groups]
        servers = None if options.capture_all_dns else name_servers
        self._to_dns = self._matches("-d", servers) if options.redirect_dns else []
        self._from_dns = self._matches("-s", servers)

    def all(self) -> Iterator[IptablesRule]:
        options = self._options
        yield from self._entries()
        yield IptablesRule(
            "nat", "ISTIO_REDIRECT", f"-p tcp -j REDIRECT --to-ports {options.outbound_port}"
        )
        yield IptablesRule(
            "nat", "ISTIO_IN_REDIRECT", f"-p tcp -j REDIRECT --to-ports {options.inbound_port}"
        )
        yield from _chain("nat", "ISTIO_INBOUND", self._inbound())
        yield from _chain("nat", "ISTIO_OUTPUT", self._outbound())
        if options.redirect_dns:
            yield from self._dns()
        if options.drop_invalid:
            yield IptablesRule(
                "mangle", "PREROUTING", "-m conntrack --ctstate INVALID -j ISTIO_DROP"
            )
            yield IptablesRule("mangle", "ISTIO_DROP", "-j DROP")

    def _matches(self, side: str, ranges: Sequence[Range] | None) -> list[str]:
        """Returns the start of a rule for each range of this version.

        No text matches every address.
        """
        if ranges is None:
            return [""]
        networks = (item.network for item in ranges if item.version == self._version)
        return [f"{side} {network} " if network.prefixlen else "" for network in networks]

    def _entries(self) -> Iterator[IptablesRule]:
        virtual = self._options.virtual_interfaces[::-1]  # in Istio's order
        for to in reversed(self._captured):
            for name in virtual:
                yield IptablesRule(
                    "nat", "PREROUTING", f"{to}-i {name} -j ISTIO_REDIRECT", leads=True
                )
        for name in virtual:
            yield IptablesRule("nat", "PREROUTING", f"-i {name} {MARK} -j RETURN", leads=True)
        # A VM may have rules, such as Docker's, that would take connections past the proxy.
        leads = self._options.is_vm
        for name in self._options.excluded_interfaces:
            yield IptablesRule("nat", "PREROUTING", f"-i {name} {MARK} -j RETURN", leads)
            yield IptablesRule("nat", "OUTPUT", f"-o {name} {MARK} -j RETURN")
        if self._options.inbound_ports != ():
            yield IptablesRule("nat", "PREROUTING", "-p tcp -j ISTIO_INBOUND", leads)
        yield IptablesRule("nat", "OUTPUT", "-j ISTIO_OUTPUT")

    def _inbound(self) -> Iterator[str]:
        options = self._options
        if options.tunnel_port:
            yield f"{port_match('tcp', options.tunnel_port)} -j RETURN"
        if options.inbound_ports is None:
            for port in options.excluded_inbound_ports:
                yield f"{port_match('tcp', port)} -j RETURN"
            yield "-p tcp -j ISTIO_IN_REDIRECT"
        else:
            for port in options.inbound_ports:
                yield f"{port_match('tcp', port)} -j ISTIO_IN_REDIRECT"

    def _outbound(self) -> Iterator[str]:
        options = self._options
        for port in options.excluded_outbound_ports:
            yield from (f"{port_match(protocol, port)} -j RETURN" for protocol in ("tcp", "udp"))
        yield f"-s {ipaddress.ip_network(PASSTHROUGH[self._version])} -o lo -j RETURN"
        for owner in self._proxy:
            yield from self._for_proxy(owner)
        yield from self._for_groups()
        if self._to_dns:
            yield "-j ISTIO_OUTPUT_DNS"
        yield f"-d {self._loopback} -j RETURN"
        for to in self._matches("-d", options.excluded_outbound_ranges):
            yield f"{to}-j RETURN"
        for port in options.outbound_ports:
            yield f"{port_match('tcp', port)} -j ISTIO_REDIRECT"
        for to in self._captured:
            yield f"{to}-j ISTIO_REDIRECT"

    def _for_proxy(self, owner: str) -> Iterator[str]:
        options = self._options
        # When the proxy picks its own pod as the endpoint, the call must still pass inbound policy.
        asks_dns = options.redirect_dns and owner.startswith("--uid")  # maybe a server here
        ports = _tcp_except([*[53] * asks_dns, *filter(None, [options.tunnel_port])])
        yield f"! -d {self._loopback} -o lo {ports} -m owner {owner} -j ISTIO_IN_REDIRECT"
        # The application's calls to its own pod go direct, unless -i names a loopback range.
        if not any(item.ip.is_loopback for item in options.outbound_ranges or ()):
            but_dns = f"{port_match('tcp', 53, '! --dport')} " if options.redirect_dns else ""
            yield f"-o lo {but_dns}-m owner ! {owner} -j RETURN"
        yield f"-m owner {owner} -j RETURN"

    def _for_groups(self) -> Iterator[str]:
        if (groups := self._options.outbound_groups) is None:
            for group in self._options.excluded_outbound_groups:
                yield f"-m owner --gid-owner {group} -j RETURN"
        else:
            yield "".join(f"-m owner ! --gid-owner {group} " for group in groups) + "-j RETURN"

    def _dns(self) -> Iterator[IptablesRule]:
        redirects = (
            f"{to}{port_match(protocol, 53)} -j REDIRECT --to-ports {DNS_PROXY_PORT}"
            for protocol in ("tcp", "udp")
            for to in self._to_dns
        )
        yield from _chain("nat", "ISTIO_OUTPUT_DNS", redirects)
        yield IptablesRule("raw", "OUTPUT", "-j ISTIO_OUTPUT_DNS")
        yield from _chain("raw", "ISTIO_OUTPUT_DNS", self._dns_zones())
        if self._from_dns:
            yield IptablesRule("raw", "PREROUTING", "-j ISTIO_INBOUND")
        for source in self._from_dns:
            yield IptablesRule(
                "raw", "ISTIO_INBOUND", f"{source}{port_match('udp', 53, '--sport')} -j CT --zone 1"
            )

    def _dns_zones(self) -> Iterator[str]:
        """Zone 1 is agent and server, and zone 2 application and agent.

        In one zone, a query of the agent's that reused an application's source port would be taken
        for that flow, and sent back to the agent.
        """
        for owner in self._proxy:
            yield f"{port_match('udp', 53)} -m owner {owner} -j CT --zone 1"
            yield f"{port_match('udp', DNS_PROXY_PORT, '--sport')} -m owner {owner} -j CT --zone 2"
        for to in self._to_dns:
            yield f"{to}{port_match('udp', 53)} -j CT --zone 2"
