"""The rules of the filter table, which refuse the connections that would get past the proxy."""

from collections.abc import Iterator

from meshpass._internal.sidecar.ports import DNS as DNS_PROXY_PORT
from meshpass_agent.capture.options import SSH_PORT, CaptureOptions
from meshpass_agent.capture.rules import IptablesRule, port_match

INBOUND_CHAIN, REPLY_CHAIN = "MESHPASS_INBOUND", "MESHPASS_REPLY"

# Only a connection's first packet is judged, so replies to the workload's own calls pass.
_SYN = "--tcp-flags FIN,SYN,RST,ACK SYN"
_SYN_ACK = "--tcp-flags SYN,ACK SYN,ACK"
_REJECT = "-j REJECT --reject-with tcp-reset"
# Envoy would reach its own loopback by dialling one of these.
_LOOPBACK = {4: ("127.0.0.0/8", "0.0.0.0"), 6: ("::/127", "::ffff:0.0.0.0/96")}


def for_captured(options: CaptureOptions, version: int) -> Iterator[IptablesRule]:
    """Returns the filter rules for an IP version whose traffic goes to the proxy."""
    yield _entry("INPUT")
    # REDIRECT rewrites the destination before the kernel can discard it as impossible.
    for network in _LOOPBACK[version]:
        yield IptablesRule(
            "filter", INBOUND_CHAIN, f"-p tcp -m conntrack --ctorigdst {network} {_REJECT}"
        )
    if options.is_vm:
        yield from _only_the_proxy_replies(options)


def for_uncaptured(options: CaptureOptions) -> Iterator[IptablesRule]:
    """Returns the filter rules for an IP version that has no proxy.

    No rule names an address, so addresses that are added later are covered.
    """
    if options.inbound_ports == ():
        return
    yield from map(_entry, ("INPUT", "FORWARD"))
    for name in options.excluded_interfaces + options.virtual_interfaces:
        yield IptablesRule("filter", INBOUND_CHAIN, f"-i {name} -j RETURN")
    # Nobody is locked out of a pod, where an SSH server is an application like any other.
    ssh = () if options.is_in_pod else (SSH_PORT,)
    for port in dict.fromkeys(ssh + options.excluded_inbound_ports):
        yield IptablesRule("filter", INBOUND_CHAIN, f"{port_match('tcp', port)} -j RETURN")
    yield IptablesRule("filter", INBOUND_CHAIN, f"-p tcp {_REJECT}")


def _entry(chain: str) -> IptablesRule:
    return IptablesRule(
        "filter", chain, f"! -i lo -p tcp -m tcp {_SYN} -j {INBOUND_CHAIN}", leads=True
    )


def _only_the_proxy_replies(options: CaptureOptions) -> Iterator[IptablesRule]:
    """While the sidecar is down any user can bind its ports, and would get the captured traffic."""
    ports = [options.outbound_port, options.inbound_port, *[DNS_PROXY_PORT] * options.redirect_dns]
    replies = [f"{port_match('tcp', port, '--sport')} {_SYN_ACK}" for port in ports]
    replies += [port_match("udp", DNS_PROXY_PORT, "--sport")] * options.redirect_dns
    for reply in replies:
        yield IptablesRule("filter", "OUTPUT", f"{reply} -j {REPLY_CHAIN}", leads=True)
    for user in options.proxy_users:
        yield IptablesRule("filter", REPLY_CHAIN, f"-m owner --uid-owner {user} -j RETURN")
    yield IptablesRule("filter", REPLY_CHAIN, "-j DROP")
