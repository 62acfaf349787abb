"""The Workload API's X.509 calls, which SPIFFE's own libraries speak."""

from collections.abc import Callable
from functools import partial

import grpc
from cryptography.hazmat.primitives import serialization

from meshpass._internal import rpc
from meshpass._internal.certificates import spiffe_uri_of, trust_domain_of
from meshpass._internal.credential import Credential
from meshpass._internal.errors import MeshpassError
from meshpass._internal.pem import encode_der
from meshpass._internal.watched import Watched
from meshpass._proto.workload_api_pb2 import X509SVID, X509BundlesResponse, X509SVIDResponse
from meshpass_agent.identity.workload import ServedIdentity

_SERVICE = "SpiffeWorkloadAPI"
# A caller that was tricked into making the request, as by a URL, cannot have set this.
_HEADER = "workload.spiffe.io"


class WorkloadApi:
    def __init__(self, served: Watched[ServedIdentity]) -> None:
        self.is_in_use = False
        self._served = served

    def add_to(self, server: grpc.aio.Server) -> None:
        methods: rpc.Methods = {
            name: grpc.unary_stream_rpc_method_handler(partial(self._stream, encode))
            for name, encode in (("FetchX509SVID", _svid), ("FetchX509Bundles", _bundles))
        }
        rpc.add_service(server, _SERVICE, methods)

    async def _stream(
        self, encode: Callable[[Credential], bytes], _: bytes, context: rpc.Context
    ) -> None:
        if rpc.header(context, _HEADER) != "true":
            await context.abort(
                grpc.StatusCode.INVALID_ARGUMENT, f"the header '{_HEADER}: true' is missing"
            )
        self.is_in_use = True
        served, sent = self._served.value, None
        while True:
            try:
                response = encode(served.credential) if served.credential else sent
            except MeshpassError as error:
                await context.abort(grpc.StatusCode.PERMISSION_DENIED, str(error))
            if response != sent:
                await context.write(sent := response)
            served = await self._served.changed_from(served)


def _svid(credential: Credential) -> bytes:
    pair, roots, crls, _ = credential
    svid = X509SVID(
        spiffe_id=spiffe_uri_of(credential.pair.leaf),
        x509_svid=b"".join(encode_der([pair.leaf, *(c for c in pair.chain[1:] if c not in roots)])),
        x509_svid_key=pair.key.private_bytes(
            serialization.Encoding.DER,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        ),
        bundle=b"".join(encode_der(roots)),
    )
    federated = _federated_bundles(credential)
    response = X509SVIDResponse(svids=[svid], crl=encode_der(crls), federated_bundles=federated)
    return response.SerializeToString(deterministic=True)


def _bundles(credential: Credential) -> bytes:
    trust_domain = f"spiffe://{trust_domain_of(credential.pair.leaf)}"
    bundles = {
        **_federated_bundles(credential),
        trust_domain: b"".join(encode_der(credential.roots)),
    }
    response = X509BundlesResponse(bundles=bundles, crl=encode_der(credential.crls))
    return response.SerializeToString(deterministic=True)


def _federated_bundles(credential: Credential) -> dict[str, bytes]:
    """A mounted certificate may be of a federated domain, and then its own roots count alone."""
    own = trust_domain_of(credential.pair.leaf)
    return {
        f"spiffe://{domain}": b"".join(encode_der(roots))
        for domain, roots in credential.federated
        if roots and domain != own
    }
