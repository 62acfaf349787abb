"""Fetches JSON from a URL that someone else chose, without reaching into this machine."""

import asyncio
import socket
import ssl
from collections.abc import Sequence
from functools import cache
from typing import Any
from urllib.parse import urljoin

import aiohttp
import msgspec

from meshpass._internal.addresses import ip_of
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import MIB
from meshpass_istiod.authn.urls import ALLOWING_SETTING, Network, verify_no_downgrade
from meshpass_istiod.config.fields import parse_url

DEADLINE_SECONDS = 5
_MOST_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)


class Fetcher:
    """An HTTP client for JWKS and OIDC discovery, which refuses this host's own addresses."""

    def __init__(
        self,
        allowed: Sequence[Network] = (),
        seconds: float = DEADLINE_SECONDS,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        """Loopback and link-local addresses are refused, unless they are in `allowed`."""
        self._allowed = allowed
        self._seconds = seconds
        self._tls = tls

    def permits(self, host: str) -> bool:
        address = ip_of(host)
        is_local = address.is_loopback or address.is_link_local or address.is_unspecified
        return not is_local or any(address in network for network in self._allowed)

    async def get_object(self, url: str) -> dict[str, Any]:
        try:
            return msgspec.json.decode(await self.get(url), type=dict[str, Any])
        except (ValueError, msgspec.DecodeError, RecursionError):
            raise MeshpassError(f"{url} did not answer with a JSON object") from None

    async def get(self, url: str) -> bytes:
        tls = self._tls or _system_trust()
        connector = aiohttp.TCPConnector(socket_factory=self._checked_socket, ssl=tls)
        try:
            async with (
                asyncio.timeout(self._seconds),
                aiohttp.ClientSession(connector=connector) as session,
            ):
                return await _get(session, url)
        except TimeoutError:
            raise MeshpassError(f"{url} did not answer within {self._seconds:g} s") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise MeshpassError(f"{url}: {str(error) or type(error).__name__}") from None

    def _checked_socket(self, target: aiohttp.AddrInfoType) -> socket.socket:
        """Opens a socket if its address is permitted.

        This is the very address that is dialled, so no name or redirect gets round the check.
        """
        family, kind, protocol, _, address = target
        if not self.permits(host := str(address[0])):
            reason = f"{host} is loopback or link-local, and not in {ALLOWING_SETTING}"
            raise PermissionError(0, reason)
        return socket.socket(family, kind, protocol)


@cache
def _system_trust() -> ssl.SSLContext:
    """An issuer may be an older cluster, whose CA lacks the key ids that Python 3.13 requires."""
    context = ssl.create_default_context()
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols(["http/1.1"])
    return context


async def _get(session: aiohttp.ClientSession, url: str) -> bytes:
    for _ in range(_MOST_REDIRECTS + 1):
        async with session.get(parse_url(url), allow_redirects=False) as reply:
            if reply.status == 200:
                return await _body(reply, url)
            if reply.status not in _REDIRECTS or "location" not in reply.headers:
                raise MeshpassError(f"{url} answered {reply.status}")
            target = urljoin(url, reply.headers["location"])
        verify_no_downgrade(url, target)
        url = target
    raise MeshpassError(f"{url} is more than {_MOST_REDIRECTS} redirects away")


async def _body(reply: aiohttp.ClientResponse, url: str) -> bytes:
    body = bytearray()
    async for chunk in reply.content.iter_any():
        body += chunk
        if len(body) > MIB:
            raise MeshpassError(f"{url} is larger than 1 MiB")
    return bytes(body)
