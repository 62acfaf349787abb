"""Opens connections to one target, each with the roots and credentials of that moment."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

import grpc

from meshpass._internal import pem, rpc
from meshpass._internal.addresses import Address, is_loopback
from meshpass._internal.certificates import is_current, name_of
from meshpass._internal.clock import Clock
from meshpass._internal.credential import Certificates, KeyPair
from meshpass._internal.errors import MeshpassError
from meshpass._internal.expiry import describe_untimely
from meshpass._internal.watched import Watched
from meshpass_agent.control_plane import error_text
from meshpass_agent.control_plane.certificates import AgentCertificates, OwnCertificate
from meshpass_agent.control_plane.refusal_backoff import RefusalBackoff, RefusedError
from meshpass_agent.control_plane.targets import DialTarget, Tls
from meshpass_agent.control_plane.token import TokenFile
from meshpass_agent.pki.shown_chain import chain_shown_by, roots_above
from meshpass_agent.pki.skew import describe_skew
from meshpass_agent.pki.trust import Trust
from meshpass_agent.settings.connection import ConnectionSettings

REFUSALS = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED)


class UntrustedServerError(MeshpassError):
    """The server's certificate is under another root, or for another name."""


class ServerDatesError(MeshpassError):
    """The server's certificate is not valid yet, or no longer, by this host's clock."""


class RootDatesError(MeshpassError):
    """The server's certificate is valid by this host's clock, and a CA above it is not."""


class RetiredRootError(UntrustedServerError):
    """The server's certificate is under a root that the mesh has retired."""


class ServerNameError(UntrustedServerError):
    """The server's certificate is for another name than the one that the agent expects."""


# No retry with the same credential and roots can pass after these.
FINAL_ERRORS = (RefusedError, UntrustedServerError)


class UpstreamAddress(NamedTuple):
    """An address to dial, and the credential to show there."""

    address: Address
    pair: KeyPair | None  # the client certificate


class UpstreamConnection(NamedTuple):
    upstream: UpstreamAddress
    channel: grpc.aio.Channel
    headers: tuple[tuple[str, str], ...]


def may_be_credentials_fault(code: grpc.StatusCode, details: str) -> bool:
    """To gRPC, a handshake that rejects the certificate looks like any other lost connection."""
    is_lost = code is grpc.StatusCode.UNAVAILABLE and not error_text.is_before_authentication(
        details
    )
    return is_lost or code in REFUSALS


class Dialer:
    """Dials the CA or discovery, by one address and credential until that pair fails.

    At each address the certificates come before the token, and a new certificate is tried at once.
    """

    def __init__(
        self,
        target: DialTarget,
        settings: ConnectionSettings,
        token: TokenFile,
        trust: Trust,
        clock: Clock,
        own: OwnCertificate | None,
    ) -> None:
        self.target = target
        self._token = token
        self._trust = trust
        self._clock = clock
        self._configured_roots: Certificates = ()
        tls = target.tls
        self._certificates = AgentCertificates(tls and tls.client_pair, own if tls else None)
        self._address = Watched(target.addresses[0])
        self._failed: set[KeyPair | None] = set()  # at that address
        self._certificate_fault = ""
        self._options: rpc.Options = [
            *rpc.keepalive_options(settings.keepalive_interval, settings.keepalive_timeout),
            *rpc.FIXED_WINDOW,
            ("grpc.max_receive_message_length", settings.max_message_bytes),
            # Or a new channel inherits an old one's back-off.
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.enable_retries", 0),  # they would hold a copy of every request
        ]

    @property
    def upstreams(self) -> list[UpstreamAddress]:
        credentials = self._credentials()
        return [
            UpstreamAddress(address, pair)
            for address in self.target.addresses
            for pair in credentials
        ]

    @property
    def upstream(self) -> UpstreamAddress:
        pair = min(self._credentials(), key=lambda pair: pair in self._failed)
        return UpstreamAddress(self._address.value, pair)

    @asynccontextmanager
    async def connect(
        self, upstream: UpstreamAddress | None = None
    ) -> AsyncIterator[UpstreamConnection]:
        upstream, authorization = upstream or self.upstream, self._token.authorization()
        headers = dict(self.target.headers)
        if authorization:
            headers["authorization"] = authorization
        async with self._channel(upstream) as channel:
            yield UpstreamConnection(upstream, channel, tuple(headers.items()))

    def expired_pair(self) -> KeyPair | None:
        return self._certificates.last_expired(self._clock.now())

    def refusal_backoff(self) -> RefusalBackoff:
        """Each task that calls the server has its own."""
        return RefusalBackoff(lambda: (self._credentials(), self._token.authorization()))

    def give_up_on(self, upstream: UpstreamAddress, *, whole_address: bool = False) -> None:
        if upstream.address != self._address.value:
            return
        credentials = set(self._credentials())
        self._failed = credentials & {*self._failed, upstream.pair}
        if whole_address or not upstream.pair or self._failed == credentials:
            addresses = list(dict.fromkeys(self.target.addresses))
            self._address.set(addresses[(addresses.index(upstream.address) + 1) % len(addresses)])
            self._failed = set()

    def note_failure(self, upstream: UpstreamAddress, code: grpc.StatusCode, details: str) -> None:
        """Move to the next credential if this one may be the cause, or else to the next address."""
        self.give_up_on(upstream, whole_address=not may_be_credentials_fault(code, details))

    async def until_moved_from(self, address: Address) -> None:
        await self._address.changed_from(address)

    async def explain(
        self, upstream: UpstreamAddress, code: grpc.StatusCode, details: str
    ) -> MeshpassError:
        """Returns why a call failed, with what the user can check where there is something."""
        details = self.without_token(details)[:1000]
        server = f"{self.target.role} at {upstream.address}"
        if upstream.pair:
            self._certificate_fault = details[:300]
        if code in REFUSALS:
            credentials = self._describe_credentials(upstream)
            return RefusedError(f"{server} refused the agent: {details} ({credentials})")
        if self.target.tls and error_text.is_untrusted(details):
            shown = await chain_shown_by(upstream.address)
            return self._why_untrusted(shown, server, self.target.tls)
        if code is grpc.StatusCode.RESOURCE_EXHAUSTED and (found := error_text.oversize(details)):
            size, limit = f"{found.size:,}", f"{found.limit:,}"
            if found.is_response:
                hop, owner = f"a response of {size} bytes from {server} to the agent", "the agent"
            else:
                hop, owner = f"a request of {size} bytes from the agent to {server}", "that server"
            return MeshpassError(f"{hop} is over {owner}'s ISTIO_GPRC_MAXRECVMSGSIZE of {limit}")
        if error_text.is_for_another_name(details):
            return ServerNameError(
                f"the certificate of {server} is for another name: set ISTIOD_SAN to that name"
            )
        return rpc.failure(server, code, details)

    def _why_untrusted(self, shown: Certificates, server: str, tls: Tls) -> MeshpassError:
        untrusted, now = f"the certificate of {server} is not trusted", self._clock.now()
        if shown and (skew := describe_skew(shown[0], now)):
            return ServerDatesError(f"{untrusted}: {skew}")
        trusted = roots_above(shown, self._trust.for_control_plane(self._configured_roots))
        if not trusted and (retired := roots_above(shown, self._trust.learned.value.retired)):
            return RetiredRootError(
                f"{untrusted}: it is under the root {name_of(retired[0])}, which this mesh has "
                "retired, as happens when istiod is restored from a backup from before a rotation"
            )
        roots = () if any(is_current(root, now) for root in trusted) else trusted
        if trusted and (fault := describe_untimely((*roots, *shown[1:]), now)):
            return RootDatesError(f"{untrusted}: {fault}")
        roots_name = f"the root that is pinned in {tls.roots}" if tls.pinned else tls.roots
        return UntrustedServerError(
            f"{untrusted}: it does not chain to {roots_name}, or to a learned root"
        )

    def _channel(self, upstream: UpstreamAddress) -> grpc.aio.Channel:
        tls, options = self.target.tls, self._options
        if is_loopback(upstream.address.host):
            options = [*options, ("grpc.enable_http_proxy", 0)]
        target = f"dns:///{upstream.address}"
        if tls is None:
            return grpc.aio.insecure_channel(target, options)
        if name := tls.name_for(upstream.address):
            options = [*options, ("grpc.ssl_target_name_override", name)]
        pair = upstream.pair
        credentials = grpc.ssl_channel_credentials(
            pem.encode(self._roots(tls)),
            pem.encode_key(pair.key) if pair else None,
            pem.encode(pair.chain) if pair else None,
        )
        return grpc.aio.secure_channel(target, credentials, options)

    def _roots(self, tls: Tls) -> Certificates:
        try:
            self._configured_roots = tls.read_roots()
        except MeshpassError:
            if not self._configured_roots:
                raise
        # Given no roots, grpcio would trust its own bundle of public ones.
        if not (roots := self._trust.for_control_plane(self._configured_roots)):
            raise MeshpassError(f"the mesh has retired every root in {tls.roots}", "Replace it.")
        return roots

    def _credentials(self) -> list[KeyPair | None]:
        """Returns the certificates in order of preference. None stands for the token alone.

        The token needs a connection of its own: a server that rejects a certificate ends the
        handshake, and one that takes a certificate does not look at the token.
        """
        pairs, _ = self._certificates.read(self._clock.now())
        return [*pairs, None] if self._token.authorization() or not pairs else [*pairs]

    def _describe_credentials(self, upstream: UpstreamAddress) -> str:
        now = self._clock.now()
        pairs, faults = self._certificates.read(now)
        notes = [f"no certificate was offered: {fault}" for fault in faults if not pairs]
        if pairs and not upstream.pair and self._certificate_fault:
            notes.append(f"the call with its certificate failed too: {self._certificate_fault}")
        return "; ".join([*notes, self._token.describe(now)])

    def without_token(self, text: str) -> str:
        """Some servers quote what they refuse."""
        token = (self._token.authorization() or "").removeprefix("Bearer ")
        return text.replace(token, "<token>") if len(token) > 8 else text
