"""Keeps applications off the ports that capture misses, where no policy would apply."""

import socket

from meshpass._internal.errors import MeshpassError


def reserve(port: int) -> socket.socket:
    """The socket never listens, so callers are refused. Without SO_REUSEADDR, nobody shares it."""
    dual_stack = socket.has_dualstack_ipv6()
    holder = socket.socket(socket.AF_INET6 if dual_stack else socket.AF_INET)
    try:
        if dual_stack:
            holder.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        holder.bind(("", port))
    except OSError as error:
        holder.close()
        raise MeshpassError(
            f"cannot hold port {port}, which is outside mesh policy: {error.strerror}",
            "Move the application to another port, or name this one in the annotation "
            "traffic.sidecar.istio.io/excludeInboundPorts.",
        ) from None
    return holder
