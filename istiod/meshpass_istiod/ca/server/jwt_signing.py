"""JwtSigner: gives an authenticated caller a JWT-SVID for its own identity."""

import math
import secrets
from typing import NoReturn

import grpc
import jwt
import msgspec
from google.protobuf.message import DecodeError

from meshpass._internal import rpc
from meshpass._internal.clock import Clock
from meshpass._internal.jwks import to_base64url
from meshpass._internal.jwt_svid import (
    SIGN,
    SIGNER_SERVICE,
    Audiences,
    InvalidJwtError,
    checked_audiences,
)
from meshpass._proto.jwt_svid_pb2 import JWTSVID, JWTSVIDRequest
from meshpass_istiod.authn.authenticator import Authenticator
from meshpass_istiod.authn.caller import VOIDED, AuthenticationError, Caller
from meshpass_istiod.ca.keys.jwt_keys import JwtKeys
from meshpass_istiod.ca.server import audit
from meshpass_istiod.ca.server.csr_signing import CODES, message_of
from meshpass_istiod.ca.server.refusals import Cause, RefusalError
from meshpass_istiod.serving.calls import CALLS
from meshpass_istiod.serving.metrics import Count


class JwtService:
    """It has no queue, because a signature costs less than taking the call in."""

    def __init__(
        self,
        keys: JwtKeys,
        authenticator: Authenticator,
        issuer: str,
        lifetime: float,
        clock: Clock,
    ) -> None:
        self._keys, self._authenticator, self._clock = keys, authenticator, clock
        self._issuer, self._lifetime = issuer, lifetime
        self._requests = Count(
            "meshpass_ca_jwt_requests_total", "Requests for JWT-SVIDs, by gRPC status.", ["code"]
        )
        self._requests.add("OK", amount=0)

    def add_to(self, server: grpc.aio.Server) -> None:
        # As a stream, or grpcio would take in a whole message from a caller not yet known.
        handler: grpc.RpcMethodHandler[bytes, bytes] = grpc.stream_unary_rpc_method_handler(
            self._answer
        )
        rpc.add_service(server, SIGNER_SERVICE, {SIGN: handler})

    async def _answer(self, _: object, context: rpc.Context) -> bytes:
        caller = None
        with CALLS.answering():
            try:
                caller = await self._authenticator.authenticate(context)
                return self._sign(caller, self._admit(caller, await message_of(context)))
            except AuthenticationError as error:
                refusal = RefusalError(Cause.AUTHENTICATION, str(error))
                address = caller.address if caller else error.address
                await self._refuse(context, caller, address, refusal, error.code)
            except RefusalError as error:
                assert caller
                await self._refuse(context, caller, caller.address, error, CODES[error.kind])

    def _admit(self, caller: Caller, message: bytes) -> Audiences:
        # Either may have changed while the request was on its way.
        self._authenticator.verify_not_revoked(caller)
        if caller.is_voided_by(self._authenticator.keys.compromised_at):
            raise RefusalError(Cause.AUTHENTICATION, VOIDED)
        try:
            request = JWTSVIDRequest.FromString(message)
            audiences = checked_audiences(request.audience)
        except DecodeError:
            raise RefusalError(Cause.CSR, "the request cannot be read") from None
        except InvalidJwtError as error:
            raise RefusalError(Cause.CSR, str(error)) from None
        if request.spiffe_id not in ("", str(caller.identity)):
            reason = f"the credential is for {caller.identity}, and gets no token for another id"
            raise RefusalError(Cause.IMPERSONATION, reason)
        return audiences

    def _sign(self, caller: Caller, audiences: Audiences) -> bytes:
        if not (signer := self._keys.signer()):
            cause = filter(None, ["istiod has no JWT key yet", self._keys.outage.reason])
            raise RefusalError(Cause.NO_ISSUER, ": ".join(cause))
        key, now, subject = signer.loaded, int(self._clock.now()), str(caller.identity)
        lifetime = min(self._lifetime, signer.token_lifetime, caller.grant.max_lifetime or math.inf)
        expiry, token_id = now + math.ceil(lifetime), secrets.token_hex(16)
        header = {"alg": key.algorithm, "kid": key.public.id, "typ": "JWT"}
        claims = {
            "iss": self._issuer,
            "sub": subject,
            "aud": audiences,
            "iat": now,
            "exp": expiry,
            "jti": token_id,
        }
        # PyJWT's `encode` costs more than the signature, and its escapes could triple the size.
        signed = ".".join(to_base64url(msgspec.json.encode(part)) for part in (header, claims))
        signature = jwt.get_algorithm_by_name(key.algorithm).sign(signed.encode(), key.private)
        audit.issued_jwt(caller, audiences, token_id, expiry, key.public.id)
        self._requests.add("OK")
        token = f"{signed}.{to_base64url(signature)}"
        return JWTSVID(spiffe_id=subject, svid=token).SerializeToString()

    async def _refuse(
        self,
        context: rpc.Context,
        caller: Caller | None,
        address: str,
        refusal: RefusalError,
        code: grpc.StatusCode,
    ) -> NoReturn:
        audit.refused(caller, address, refusal, code)
        self._requests.add(code.name)
        await context.abort(code, str(refusal))
