"""IstioCertificateService: authenticate, check, sign."""

import grpc
from cryptography import x509

from meshpass._internal import pem, rpc
from meshpass._internal.certificates import expires_at
from meshpass._internal.clock import Clock, format_time
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.spiffe_id import SpiffeId
from meshpass._proto.ca_pb2 import IstioCertificateRequest, IstioCertificateResponse
from meshpass_istiod.assembly import Assembly
from meshpass_istiod.authn.authenticator import Authenticator
from meshpass_istiod.ca.issuer import Issuer
from meshpass_istiod.ca.keys import Keys
from meshpass_istiod.ca.requests import BadRequestError, Lifetimes, proven_key

log = get_logger("ca")


def start_certificate_service(
    parts: Assembly, keys: Keys, authenticator: Authenticator
) -> "CertificateService":
    lifetimes = Lifetimes(parts.settings.default_ttl, parts.settings.max_ttl)
    return CertificateService(keys, lifetimes, authenticator, parts.clock)


class CertificateService:
    def __init__(
        self, keys: Keys, lifetimes: Lifetimes, authenticator: Authenticator, clock: Clock
    ) -> None:
        self._keys = keys
        self._lifetimes = lifetimes
        self._authenticator = authenticator
        self._clock = clock

    def add_to(self, server: grpc.aio.Server) -> None:
        handler = grpc.unary_unary_rpc_method_handler(
            self._create_certificate,
            IstioCertificateRequest.FromString,
            IstioCertificateResponse.SerializeToString,
        )
        rpc.add_service(server, rpc.CA_SERVICE, {rpc.CREATE_CERTIFICATE: handler})

    async def _create_certificate(
        self, request: IstioCertificateRequest, context: rpc.Context
    ) -> IstioCertificateResponse:
        identity = (await self._authenticator.identify(context)).identity
        issuer = self._keys.issuer.value
        assert issuer is not None  # there is no TLS without one
        try:
            leaf = self._sign(issuer, identity, request)
        except MeshpassError as error:
            log.warning("refused to sign for %s: %s", identity, error)
            callers_fault = isinstance(error, BadRequestError)
            code = grpc.StatusCode.INVALID_ARGUMENT if callers_fault else grpc.StatusCode.INTERNAL
            await context.abort(code, str(error))
        expiry = format_time(expires_at(leaf))
        log.info("signed %x for %s until %s", leaf.serial_number, identity, expiry)
        chain = [pem.encode([item]).decode() for item in (leaf, *issuer.intermediates)]
        chain.append(issuer.roots_pem.decode())
        return IstioCertificateResponse(cert_chain=chain)

    def _sign(
        self, issuer: Issuer, identity: SpiffeId, request: IstioCertificateRequest
    ) -> x509.Certificate:
        if request.metadata.fields.get("ImpersonatedIdentity"):
            raise BadRequestError("this CA signs only for the caller: it allows no impersonation")
        return issuer.issue(
            proven_key(request.csr),
            [x509.UniformResourceIdentifier(str(identity))],
            self._clock.now(),
            self._lifetimes.grant(request.validity_duration),
        )
