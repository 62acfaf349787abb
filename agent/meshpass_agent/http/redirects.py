"""A GET that follows redirects, but never to another host."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from typing import TYPE_CHECKING, NamedTuple, Self
from urllib.parse import quote, urljoin, urlsplit

from meshpass._internal.addresses import Address
from meshpass._internal.errors import MeshpassError
from meshpass_agent.http.client import HttpReply, request
from meshpass_agent.http.wire import Headers, header_value

if TYPE_CHECKING:
    import ssl

_MAX_REQUESTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)


class Url(NamedTuple):
    address: Address
    target: str
    https: bool = False

    def __str__(self) -> str:
        return f"{'https' if self.https else 'http'}://{self.address}{self.target}"

    def redirected(self, location: str) -> Self | None:
        """Returns where `location` leads, or None if that is another host."""
        try:
            parts = urlsplit(urljoin(str(self), location))
            port = parts.port
        except ValueError:
            raise MeshpassError(f"{self.address} redirects to a malformed address") from None
        if parts.hostname != self.address.host.lower() or parts.scheme not in ("http", "https"):
            return None
        https = parts.scheme == "https"
        target = (parts.path or "/") + (parts.query and f"?{parts.query}")
        address = Address(self.address.host, port or (443 if https else 80))
        return type(self)(address, quote(target, "%/?:@!$&'()*+,;=[]", "latin-1"), https)


@asynccontextmanager
async def get(url: Url, headers: Headers, source: str | None = None) -> AsyncIterator[HttpReply]:
    """A redirect that is not followed is itself the reply."""
    for _ in range(_MAX_REQUESTS):
        tls = _unverified_tls() if url.https else None
        async with request(
            url.address, "GET", url.target, headers, source=source, tls=tls
        ) as reply:
            location = reply.status in _REDIRECTS and header_value(reply.headers, b"location")
            if not (location and (following := url.redirected(location))):
                yield reply
                return
        if following.address != url.address:
            headers = [(name, value) for name, value in headers if name != b"host"]
        url = following
    raise MeshpassError(f"{url.address} redirected {_MAX_REQUESTS} times")


@cache
def _unverified_tls() -> "ssl.SSLContext":
    """Verifies nothing, like the kubelet: the certificate does not name the pod's address."""
    import ssl  # only now, as it loads OpenSSL

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context
