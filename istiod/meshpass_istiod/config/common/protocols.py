"""How a port's traffic is treated."""

from enum import Enum

from meshpass_istiod.config.fields import require


class Protocol(Enum):
    HTTP = "HTTP/1.1"
    HTTP2 = "HTTP/2"
    GRPC_WEB = "HTTP/2, with gRPC-Web translated to gRPC"
    TLS = "TLS, passed through by server name"
    TCP = "opaque bytes"
    UDP = "never proxied"
    SNIFFED = "HTTP or TCP, by a connection's first bytes"

    __hash__ = object.__hash__  # Enum's own is Python, and would be most of a service's hash

    @property
    def is_http(self) -> bool:
        return self in (Protocol.HTTP, Protocol.HTTP2, Protocol.GRPC_WEB)

    @property
    def is_http2(self) -> bool:
        return self in (Protocol.HTTP2, Protocol.GRPC_WEB)


PROTOCOLS = {
    "": Protocol.SNIFFED,
    "HTTP": Protocol.HTTP,
    "HTTP2": Protocol.HTTP2,
    "GRPC": Protocol.HTTP2,
    "GRPC-WEB": Protocol.GRPC_WEB,
    "HTTPS": Protocol.TLS,
    "TLS": Protocol.TLS,
    "TCP": Protocol.TCP,
    "MONGO": Protocol.TCP,
    "MYSQL": Protocol.TCP,
    "REDIS": Protocol.TCP,
    "UDP": Protocol.UDP,
}


def protocol_named(name: str) -> Protocol:
    known = ", ".join(filter(None, PROTOCOLS))
    require(name.upper() in PROTOCOLS, "protocol", f"{name!r} is not one of {known}")
    return PROTOCOLS[name.upper()]
