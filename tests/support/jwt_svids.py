"""The JWT calls of an agent and of istiod."""

import json

import grpc
import jwt

from meshpass._internal import rpc
from meshpass._internal.jwt_svid import SIGN, SIGNER_SERVICE
from meshpass._proto import jwt_svid_pb2 as messages
from tests.support.calls import bearer
from tests.support.waiting import PATIENCE

HEADER = (("workload.spiffe.io", "true"),)


def claims_of(token):
    return jwt.decode(token, options={"verify_signature": False})


def key_id_of(token):
    return jwt.get_unverified_header(token)["kid"]


def sign_jwt_on(channel, token, *audiences, **fields):
    request = messages.JWTSVIDRequest(audience=audiences, **fields).SerializeToString()
    reply = channel.unary_unary(f"/{SIGNER_SERVICE}/{SIGN}")(request, PATIENCE, bearer(token))
    return messages.JWTSVID.FromString(reply).svid


def sign_jwt(istiod, *audiences, token=None, **fields):
    with istiod.channel() as channel:
        return sign_jwt_on(channel, token or istiod.token(), *audiences, **fields)


class JwtCalls:
    """A client of one Workload API socket."""

    def __init__(self, socket):
        options = [("grpc.default_authority", "localhost"), ("grpc.use_local_subchannel_pool", 1)]
        self.channel = grpc.insecure_channel(rpc.socket_target(socket), options)

    def close(self):
        self.channel.close()

    def call(self, method, request, headers=HEADER):
        call = self.channel.unary_unary(f"/SpiffeWorkloadAPI/{method}")
        return call(request, PATIENCE, headers, wait_for_ready=True)

    def fetch(self, *audiences, **fields):
        request = messages.JWTSVIDRequest(audience=audiences, **fields).SerializeToString()
        (svid,) = messages.JWTSVIDResponse.FromString(self.call("FetchJWTSVID", request)).svids
        return svid.svid

    def validate(self, token, audience):
        request = messages.ValidateJWTSVIDRequest(svid=token, audience=audience)
        reply = self.call("ValidateJWTSVID", request.SerializeToString())
        return messages.ValidateJWTSVIDResponse.FromString(reply).spiffe_id

    def key_ids(self):
        """Yields each update of the mesh's own bundle."""
        call = self.channel.unary_stream("/SpiffeWorkloadAPI/FetchJWTBundles")
        for reply in call(b"", PATIENCE, HEADER, wait_for_ready=True):
            jwks = messages.JWTBundlesResponse.FromString(reply).bundles["spiffe://cluster.local"]
            yield [key["kid"] for key in json.loads(jwks)["keys"]]
