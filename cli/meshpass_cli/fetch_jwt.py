"""`meshpass fetch --jwt`."""

import json
from collections.abc import Sequence
from pathlib import Path

import grpc

from meshpass._client.socket_address import socket_path
from meshpass._internal import rpc
from meshpass._internal.clock import format_time
from meshpass._internal.errors import MeshpassError
from meshpass._internal.jwt_svid import JwtSvid, checked_audiences
from meshpass._internal.logs import printable
from meshpass._proto.jwt_svid_pb2 import JWTSVIDRequest, JWTSVIDResponse


def print_jwt(socket: Path | None, audiences: Sequence[str], timeout: float, as_json: bool) -> None:
    """As text it prints the token alone, so that a script can put it in a header."""
    svid = _fetch(socket_path(socket), checked_audiences(audiences), timeout)
    facts = {
        "id": svid.spiffe_id,
        "audiences": svid.audiences,
        "expiry": format_time(svid.expiry),
        "token": svid.text,
    }
    print(json.dumps(facts, indent=2) if as_json else svid.text)


def _fetch(path: Path, audiences: Sequence[str], timeout: float) -> JwtSvid:
    options = [("grpc.default_authority", "localhost"), ("grpc.initial_reconnect_backoff_ms", 100)]
    with grpc.insecure_channel(rpc.socket_target(path), options) as channel:
        call = channel.unary_unary(
            "/SpiffeWorkloadAPI/FetchJWTSVID",
            JWTSVIDRequest.SerializeToString,
            JWTSVIDResponse.FromString,
        )
        try:
            reply = call(
                JWTSVIDRequest(audience=audiences),
                timeout=timeout,
                metadata=(("workload.spiffe.io", "true"),),
                wait_for_ready=True,
            )
        except grpc.RpcError as error:
            if error.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
                raise MeshpassError(
                    f"no JWT-SVID from {path} after {timeout:g} s",
                    "Check that the agent runs, and that you may use its socket.",
                ) from None
            details = printable(error.details() or "")
            raise rpc.failure(f"the agent at {path}", error.code(), details) from None
    if not (reply and reply.svids):
        raise MeshpassError(f"the agent at {path} sent no JWT-SVID")
    return JwtSvid.parse(reply.svids[0].svid)
