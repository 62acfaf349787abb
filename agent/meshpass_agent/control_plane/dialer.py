"""Opens connections to one target, each with the roots and credentials of that moment."""

import itertools
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

import grpc

from meshpass._internal import pem, rpc
from meshpass._internal.addresses import Address, is_loopback
from meshpass._internal.clock import Clock, format_time
from meshpass._internal.credential import Certificates, KeyPair
from meshpass._internal.errors import MeshpassError
from meshpass._internal.watched import Watched
from meshpass_agent.control_plane.skew import server_skew
from meshpass_agent.control_plane.targets import Target, Tls
from meshpass_agent.control_plane.token import TokenFile
from meshpass_agent.identity.root_files import read_configured_roots
from meshpass_agent.identity.trust import Trust
from meshpass_agent.settings.connection import ConnectionSettings

REFUSALS = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED)
_TOO_LARGE = re.compile(r"message larger than max \(([0-9]+) vs\. ([0-9]+)\)")


class Route(NamedTuple):
    address: Address
    offers_certificate: bool


class Connection(NamedTuple):
    route: Route
    channel: grpc.aio.Channel
    headers: tuple[tuple[str, str], ...]


class Dialer:
    """Keeps to a route while it works. A route that fails gives way to the next."""

    def __init__(
        self,
        target: Target,
        settings: ConnectionSettings,
        token: TokenFile,
        trust: Trust,
        clock: Clock,
    ) -> None:
        self.target = target
        self._token = token
        self._trust = trust
        self._clock = clock
        self._configured_roots: Certificates = ()
        # A certificate that the server rejects ends the handshake, so the token gets a turn alone.
        offers = (True, False) if target.tls and target.tls.client_pair else (False,)
        self.routes = [Route(*choice) for choice in itertools.product(target.addresses, offers)]
        self._route = Watched(self.routes[0])
        self._options: rpc.Options = [
            *rpc.keepalive_options(settings.keepalive_interval, settings.keepalive_timeout),
            *rpc.FIXED_WINDOW,
            ("grpc.max_receive_message_length", settings.max_message_bytes),
            # Or a new channel inherits an old one's back-off.
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.enable_retries", 0),  # they would hold a copy of every request
        ]

    @property
    def route(self) -> Route:
        return self._route.value

    @asynccontextmanager
    async def connect(self, route: Route | None = None) -> AsyncIterator[Connection]:
        route, authorization = route or self.route, self._token.authorization()
        headers = dict(self.target.headers)
        if authorization:
            headers["authorization"] = authorization
        async with self._channel(route, has_token=bool(authorization)) as channel:
            yield Connection(route, channel, tuple(headers.items()))

    def give_up_on(self, route: Route, *, whole_address: bool = False) -> None:
        if route == self.route:
            after = self.routes.index(route) + 1
            others = self.routes[after:] + self.routes[:after]
            elsewhere = [other for other in others if other.address != route.address]
            self._route.set((elsewhere if whole_address and elsewhere else others)[0])

    async def until_moved_from(self, address: Address) -> None:
        await self._route.wait_for(lambda route: route.address != address)

    async def explain(self, route: Route, code: grpc.StatusCode, details: str) -> MeshpassError:
        """Why a call failed."""
        details = self.without_token(details)[:1000]
        server = f"{self.target.role} at {route.address}"
        diagnosis = await self._diagnosis(route, server, code, details)
        return MeshpassError(diagnosis) if diagnosis else rpc.failure(server, code, details)

    async def _diagnosis(
        self, route: Route, server: str, code: grpc.StatusCode, details: str
    ) -> str | None:
        """Where there is something that the user can check."""
        if code in REFUSALS:
            credentials = filter(None, [self._certificate_note(), self._token_note()])
            return f"{server} refused the agent: {details} ({'; '.join(credentials)})"
        if self.target.tls and "CERTIFICATE_VERIFY_FAILED" in details:
            skew = await server_skew(route.address, self._clock)
            cause = skew or f"it does not chain to {self.target.tls.roots}, or to a learned root"
            return f"the certificate of {server} is not trusted: {cause}"
        if code is grpc.StatusCode.RESOURCE_EXHAUSTED and (sizes := _TOO_LARGE.search(details)):
            size, limit = (f"{int(number):,}" for number in sizes.groups())
            if "CLIENT:" in details:
                hop, owner = f"a response of {size} bytes from {server} to the agent", "the agent"
            else:
                hop, owner = f"a request of {size} bytes from the agent to {server}", "that server"
            return f"{hop} is over {owner}'s ISTIO_GPRC_MAXRECVMSGSIZE of {limit}"
        if "Hostname Verification Check failed" in details:
            return f"the certificate of {server} is for another name: set ISTIOD_SAN to that name"
        return None

    def _channel(self, route: Route, *, has_token: bool) -> grpc.aio.Channel:
        tls, options = self.target.tls, self._options
        if is_loopback(route.address.host):
            options = [*options, ("grpc.enable_http_proxy", 0)]
        target = f"dns:///{route.address}"
        if tls is None:
            return grpc.aio.insecure_channel(target, options)
        if name := tls.name_for(route.address):
            options = [*options, ("grpc.ssl_target_name_override", name)]
        pair = self._client_pair() if route.offers_certificate or not has_token else None
        credentials = grpc.ssl_channel_credentials(
            pem.encode(self._roots(tls)),
            pem.encode_key(pair.key) if pair else None,
            pem.encode(pair.chain) if pair else None,
        )
        return grpc.aio.secure_channel(target, credentials, options)

    def _roots(self, tls: Tls) -> Certificates:
        try:
            self._configured_roots = read_configured_roots(tls.roots)
        except MeshpassError:
            if not self._configured_roots:
                raise
        # Given no roots, grpcio would trust its own bundle of public ones.
        if not (roots := self._trust.for_control_plane(self._configured_roots)):
            raise MeshpassError(f"the mesh has retired every root in {tls.roots}", "Replace it.")
        return roots

    def _client_pair(self) -> KeyPair | None:
        try:
            return self._read_client_pair()
        except MeshpassError:
            return None

    def _read_client_pair(self) -> KeyPair | None:
        if not (self.target.tls and (files := self.target.tls.client_pair)):
            return None
        pair = KeyPair.read(*files)
        if not pair.is_valid_at(self._clock.now()):
            raise MeshpassError(
                f"{files[0]} is not valid now; its end is {format_time(pair.expiry)}"
            )
        return pair

    def _certificate_note(self) -> str | None:
        try:
            self._read_client_pair()
        except MeshpassError as error:
            return f"no certificate was offered: {error}"
        return None

    def _token_note(self) -> str:
        return self._token.describe(self._clock.now())

    def without_token(self, text: str) -> str:
        """Some servers quote what they refuse."""
        token = (self._token.authorization() or "").removeprefix("Bearer ")
        return text.replace(token, "<token>") if len(token) > 8 else text
