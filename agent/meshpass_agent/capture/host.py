"""The addresses and name servers of the pod or VM."""

import errno
import fcntl
import ipaddress
import re
import socket
import struct
from contextlib import suppress
from pathlib import Path

from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass_agent.capture.values import Range
from meshpass_agent.net.interfaces import PASSTHROUGH, routable_addresses

_RESOLV_CONF = Path("/etc/resolv.conf")
_IPV6_SETTINGS = Path("/proc/sys/net/ipv6/conf")
_SIOCSIFADDR, _SIOCDIFADDR = 0x8916, 0x8936
log = get_logger("capture")


def captured_versions(dual_stack: bool | None) -> list[int]:
    """Returns the IP versions of the pod's addresses that are to be captured."""
    routable = {address.version: address for address in routable_addresses()}
    if not routable:
        raise MeshpassError(
            "no interface has an address beyond loopback and link-local",
            "Run this once the network is up.",
        )
    if len(routable) == 1 or dual_stack:
        return sorted(routable)
    if dual_stack is None:
        raise MeshpassError(
            f"outbound IPv6 traffic from {routable[6]} would bypass the proxy",
            "Set ISTIO_DUAL_STACK (or --dual-stack) to true to capture it, "
            "or to false to accept that and refuse inbound IPv6.",
        )
    log.warning(
        "dual stack is off: inbound TCP to %s is refused, and outbound IPv6 bypasses the proxy",
        routable[6],
    )
    return [4]


def is_ipv6_off() -> bool:
    """Says whether the kernel lacks IPv6, or has it off for present and future interfaces alike."""
    try:
        socket.socket(socket.AF_INET6).close()
    except OSError as error:
        return error.errno == errno.EAFNOSUPPORT
    folders = [path for path in _IPV6_SETTINGS.glob("*") if path.name not in ("all", "lo")]
    try:
        return {(path / "disable_ipv6").read_text().strip() for path in folders} == {"1"}
    except OSError:
        return False


def name_servers(versions: list[int]) -> list[Range]:
    """Returns the nameservers whose traffic the rules for these IP versions can reach."""
    remedy = "Fix the file, or pass --capture-all-dns."
    try:
        text = _RESOLV_CONF.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise MeshpassError(f"cannot read {_RESOLV_CONF}: {error.strerror}", remedy) from None
    servers = []
    for word in dict.fromkeys(re.findall(r"^[ \t]*nameserver[ \t]+([^\s%#;]+)", text, re.M)):
        with suppress(ValueError):
            server = ipaddress.ip_interface(ipaddress.ip_address(word))
            if server.version in versions:
                servers.append(server)
                continue
        log.warning("queries for the name server %s are not captured", word)
    if not servers:
        raise MeshpassError(f"{_RESOLV_CONF} has no name server that can be captured", remedy)
    return servers


def set_ipv6_passthrough(*, present: bool) -> None:
    """IPv6's loopback is one address, so Envoy's has to be added to the interface."""
    address = socket.inet_pton(socket.AF_INET6, PASSTHROUGH[6])
    request = struct.pack("16sIi", address, 128, socket.if_nametoindex("lo"))
    try:
        with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as handle:
            fcntl.ioctl(handle, _SIOCSIFADDR if present else _SIOCDIFADDR, request)
    except OSError as error:
        if error.errno not in ((errno.EEXIST,) if present else (errno.EADDRNOTAVAIL, errno.ENXIO)):
            raise MeshpassError(
                f"cannot {'add' if present else 'remove'} the address {PASSTHROUGH[6]} on lo: "
                f"{error.strerror}"
            ) from None
