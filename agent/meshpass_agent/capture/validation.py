"""A check, needing no privilege, that the rules are in place.

The rules send the proxy's calls to its own pod to the inbound port. So, as the proxy's user, call
a local port on which nothing listens, and see whether the call arrives there.
"""

import os
import select
import socket
import struct
import time
from contextlib import ExitStack, suppress

from meshpass._internal.addresses import Address, listen
from meshpass._internal.errors import MeshpassError
from meshpass_agent.capture.options import CaptureOptions
from meshpass_agent.net.interfaces import PASSTHROUGH, local_addresses

_LOOPBACK = {4: "127.0.0.1", 6: "::1"}
_SO_ORIGINAL_DST = 80
_RETRY_SECONDS = 0.1


def verify_captured(version: int, options: CaptureOptions) -> None:
    target = Address(PASSTHROUGH[version], options.probe_port)
    ports = {options.outbound_port: "--envoy-port", options.inbound_port: "--inbound-capture-port"}
    deadline = time.monotonic() + options.probe_timeout
    with ExitStack() as cleanup:
        listeners = [
            cleanup.enter_context(listen(Address(_LOOPBACK[version], port), flag))
            for port, flag in ports.items()
        ]
        while not _is_redirected(target, _LOOPBACK[version], listeners):
            if time.monotonic() >= deadline:
                raise MeshpassError(f"a connection to {target} was not captured", _remedy(options))


def verify_no_ipv6(options: CaptureOptions) -> None:
    """Istio's CNI plugin writes no IPv6 rule in an IPv4 pod, and nothing here may write one."""
    if options.allows_uncaptured_ipv6 or options.inbound_ports == ():
        return
    for address in local_addresses(("lo", *options.excluded_interfaces)):
        if address.version == 6:
            closing = "Turn IPv6 off in pods" if address.is_link_local else "Turn dual stack on"
            raise MeshpassError(
                f"connections to {address} would bypass the proxy, and so mTLS and authorization",
                f"{closing}. If the network blocks them, set MESHPASS_ALLOW_UNCAPTURED_IPV6=true.",
            )


def _is_redirected(target: Address, source: str, listeners: list[socket.socket]) -> bool:
    with suppress(OSError):
        socket.create_connection(target, _RETRY_SECONDS, (source, 0)).close()
    ready, _, _ = select.select(listeners, [], [], _RETRY_SECONDS)
    return any(_original_destination(listener) == target for listener in ready)


def _original_destination(listener: socket.socket) -> Address | None:
    is_ipv4 = listener.family == socket.AF_INET
    level, layout = (socket.SOL_IP, "!2xH4s8x") if is_ipv4 else (socket.IPPROTO_IPV6, "!2xH4x16s4x")
    try:
        with listener.accept()[0] as connection:
            packed = connection.getsockopt(level, _SO_ORIGINAL_DST, struct.calcsize(layout))
    except OSError:  # conntrack never saw it
        return None
    port, address = struct.unpack(layout, packed)
    return Address(socket.inet_ntop(listener.family, address), port)


def _remedy(options: CaptureOptions) -> str:
    if (
        str(os.geteuid()) not in options.proxy_users
        and str(os.getegid()) not in options.proxy_groups
    ):
        return f"Validate as the proxy's user, {options.proxy_users[0]}."
    return (
        "With Istio's CNI, the pod may have started before the node's plugin was ready: "
        "delete the pod, unless the plugin's repair does."
    )
