"""IstioCertificateService: authenticate, check, queue, sign, record."""

import asyncio
from collections.abc import Awaitable, Sequence
from email.utils import formatdate
from functools import partial
from typing import NoReturn

import grpc
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from meshpass._internal import pem, rpc
from meshpass._internal.clock import Clock
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.revoked import SENDS_LIST_TRAILER
from meshpass._proto.ca_pb2 import IstioCertificateResponse
from meshpass_istiod.authn.authenticator import Authenticator
from meshpass_istiod.authn.caller import VOIDED, AuthenticationError, Caller, UndecidedError
from meshpass_istiod.ca.keys.hsm.messages import HsmError
from meshpass_istiod.ca.keys.issuer import Issuer
from meshpass_istiod.ca.keys.keys import Keys
from meshpass_istiod.ca.keys.serials import serial_for
from meshpass_istiod.ca.ledger import Leaf, Ledger, TokenUse, WorkloadInstance
from meshpass_istiod.ca.revocation.revocations import Revocations
from meshpass_istiod.ca.server import audit
from meshpass_istiod.ca.server.csr_validation import (
    Lifetimes,
    SigningRequest,
    proven_key,
    read_request,
)
from meshpass_istiod.ca.server.metrics import CaMetrics
from meshpass_istiod.ca.server.name_policy import NamePolicy
from meshpass_istiod.ca.server.refusals import Cause, RefusalError, UnreadableError
from meshpass_istiod.ca.server.signing_scheduler import SigningScheduler
from meshpass_istiod.serving.calls import CALLS

log = get_logger("ca")

# Several of the largest Deployments at once, and a few seconds of work.
MAX_WAITING = 4096
_ARRIVAL_SECONDS = 10  # or a call could be held open past its credential's end

CODES = {
    Cause.AUTHENTICATION: grpc.StatusCode.UNAUTHENTICATED,
    Cause.IMPERSONATION: grpc.StatusCode.UNAUTHENTICATED,
    Cause.OVERLOAD: grpc.StatusCode.RESOURCE_EXHAUSTED,
    Cause.NAME: grpc.StatusCode.INVALID_ARGUMENT,
    Cause.CSR: grpc.StatusCode.INVALID_ARGUMENT,
    Cause.LIFETIME: grpc.StatusCode.INVALID_ARGUMENT,
    Cause.NO_ISSUER: grpc.StatusCode.UNAVAILABLE,
    Cause.SIGNING: grpc.StatusCode.INTERNAL,
}


class CertificateService:
    """Signs a CSR for the identity that its caller proves, and audits every outcome."""

    def __init__(
        self,
        keys: Keys,
        lifetimes: Lifetimes,
        authenticator: Authenticator,
        names: NamePolicy,
        revocations: Revocations,
        ledger: Ledger,
        scheduler: SigningScheduler[bytes],
        clock: Clock,
    ) -> None:
        self._keys = keys
        self._lifetimes = lifetimes
        self._authenticator = authenticator
        self._names = names
        self._revocations = revocations
        self._ledger = ledger
        self._scheduler = scheduler
        self._clock = clock
        self._metrics = CaMetrics(keys.issuer, clock)

    def add_to(self, server: grpc.aio.Server) -> None:
        # It takes bytes, or grpcio would answer a malformed request itself, with no audit line.
        # And as a stream, or grpcio would take in a whole message from a caller not yet known.
        handler: grpc.RpcMethodHandler[bytes, bytes] = grpc.stream_unary_rpc_method_handler(
            self._create_certificate
        )
        rpc.add_service(server, rpc.CA_SERVICE, {rpc.CREATE_CERTIFICATE: handler})

    async def _create_certificate(self, _: object, context: rpc.Context) -> bytes:
        with CALLS.answering():
            reply = await self._answer(context)
            context.set_trailing_metadata(((SENDS_LIST_TRAILER, "true"),))
            return reply

    async def _answer(self, context: rpc.Context) -> bytes:
        self._metrics.requests.add()
        try:
            caller = await self._authenticator.authenticate(context, is_for_csr=True)
        except AuthenticationError as error:
            refusal = RefusalError(Cause.AUTHENTICATION, str(error))
            await self._refuse(context, None, error.address, refusal, error.code)
        try:
            request = await self._admit(caller, await message_of(context))
            return await self._scheduler.submit(
                caller.identity, partial(self._sign, caller, request)
            )
        except AuthenticationError as error:
            refusal = RefusalError(Cause.AUTHENTICATION, str(error))
            await self._refuse(context, caller, caller.address, refusal, error.code)
        except RefusalError as error:
            refusal = error
        except HsmError as error:
            refusal = RefusalError(Cause.NO_ISSUER, str(error))
        except MeshpassError as error:
            refusal = RefusalError(Cause.SIGNING, str(error))
        except Exception:
            log.exception("could not sign for %s", caller.identity)
            refusal = RefusalError(Cause.SIGNING, "signing failed: istiod's log has the cause")
        return await self._refuse(context, caller, caller.address, refusal, CODES[refusal.kind])

    async def _admit(self, caller: Caller, message: bytes) -> SigningRequest:
        """Returns the request with all its names, once what must precede signing is stored."""
        request = read_request(message, self._lifetimes, caller.grant.max_lifetime)
        if caller.grant.dns_names or request.dns_names:
            names = await self._names.names_for(caller, request.dns_names)
            await self._verify_permitted(names)
            request = request._replace(dns_names=names)
        if caller.spend:
            if not request.csr:  # which is how `doctor` asks whether the token would work
                await caller.spend(None)
            key = proven_key(request.csr)
            await caller.spend(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo))
        if caller.grant.restricts:
            try:
                await self._revocations.note_restricted(caller.identity, request.lifetime)
            except MeshpassError as error:
                raise UndecidedError(f"cannot record the certificate's limits: {error}") from None
        return request

    async def _verify_permitted(self, names: Sequence[str]) -> None:
        """One name outside the issuer's name constraints would make the certificate invalid."""
        issuer, now = self._keys.issuer.value, self._clock.now()
        if not (issuer and issuer.constrained_names):
            return
        for name in names:
            trial = partial(issuer.is_verified_by, issuer.roots, now, [x509.DNSName(name)])
            if not await issuer.run(trial):
                raise RefusalError(Cause.NAME, f"the CA's name constraints do not permit {name}")

    def _sign(self, caller: Caller, request: SigningRequest) -> bytes | Awaitable[bytes]:
        """Signs and records in one job, so that a caller who leaves cannot part the two."""
        issuer, now = self._issuer_for(caller), self._clock.now()
        if issuer.hsm_key:
            return self._sign_in_hsm(caller, request)
        return self._recorded(caller, request, issuer, _leaf(caller, request, issuer, now), now)

    async def _sign_in_hsm(self, caller: Caller, request: SigningRequest) -> bytes:
        """If a rotation has moved on meanwhile, it has not counted this leaf, which is dropped."""
        while True:
            issuer, now = self._issuer_for(caller), self._clock.now()
            leaf = await issuer.run(partial(_leaf, caller, request, issuer, now))
            if self._issuer_for(caller) is issuer:
                return self._recorded(caller, request, issuer, leaf, now)

    def _issuer_for(self, caller: Caller) -> Issuer:
        if caller.is_voided_by(self._keys.compromised_at):  # while the call was open, or queued
            raise RefusalError(Cause.AUTHENTICATION, VOIDED)
        issuer = self._keys.issuer.value
        if issuer is None:
            raise RefusalError(Cause.NO_ISSUER, "the CA has not loaded its key yet")
        return issuer

    def _recorded(
        self,
        caller: Caller,
        request: SigningRequest,
        issuer: Issuer,
        leaf: x509.Certificate,
        now: float,
    ) -> bytes:
        chain = [pem.encode([leaf]).decode(), *issuer.chain_after_leaf]
        reply = IstioCertificateResponse(cert_chain=chain).SerializeToString()
        audit.issued(caller, leaf, issuer, request.dns_names)
        self._metrics.issued.add()
        generation = keyring.generation if (keyring := self._keys.keyring.value) else 0
        entry = Leaf.of(issuer, generation, now, request.lifetime, request.is_renewal)
        workload = caller.instance(request.node_id)
        token = self._token_needed(workload, caller, request.keeps_certificate)
        self._ledger.note_leaf(workload, entry._replace(token=token))
        return reply

    def _token_needed(
        self, workload: WorkloadInstance, caller: Caller, keeps: str
    ) -> TokenUse | None:
        """`keeps` is where the agent has the certificate by which it renews, if it says so."""
        if keeps == rpc.KEPT_ON_DISK:
            return None
        if keeps != rpc.KEPT_IN_MEMORY:
            return caller.token
        last = self._ledger.known.leaves.get(workload)
        token = caller.token or (last.token if last else None)
        return token and TokenUse(token.epoch, is_for_start_only=True)

    async def _refuse(
        self,
        context: rpc.Context,
        caller: Caller | None,
        address: str,
        refusal: RefusalError,
        code: grpc.StatusCode,
    ) -> NoReturn:
        audit.refused(caller, address, refusal, code)
        self._metrics.count_refusal(refusal.kind, unreadable=isinstance(refusal, UnreadableError))
        date = formatdate(self._clock.now(), usegmt=True)  # by which a caller can tell clock skew
        trailers = [("date", date)]
        if self._authenticator.certificates.renewal_window:
            trailers.append((rpc.RENEWS_EXPIRED_TRAILER, "true"))
        await context.abort(code, str(refusal), tuple(trailers))


def _leaf(caller: Caller, request: SigningRequest, issuer: Issuer, now: float) -> x509.Certificate:
    key, hosts = proven_key(request.csr), request.dns_names
    names = [x509.UniformResourceIdentifier(str(caller.identity)), *map(x509.DNSName, hosts)]
    secret = caller.pod_uid.encode() or issuer.serial_secret
    serial = serial_for(*caller.identity[1:], secret) if secret else None
    common_name, extensions = hosts[0] if hosts else "", caller.grant.extensions()
    return issuer.issue(key, names, now, request.lifetime, common_name, extensions, serial)


async def message_of(context: rpc.Context) -> bytes:
    try:
        async with asyncio.timeout(_ARRIVAL_SECONDS):
            message = await context.read()
    except TimeoutError:
        late = f"the request did not arrive in {_ARRIVAL_SECONDS} s"
        raise RefusalError(Cause.OVERLOAD, late) from None
    if not isinstance(message, bytes):
        raise UnreadableError("the call has no request")
    return message
