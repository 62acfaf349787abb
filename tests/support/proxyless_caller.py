"""Makes one call for each line of its input. See `Callers`."""

import json
import sys
from functools import cache

import grpc
import grpc.experimental


@cache
def channel_to(target):
    plain = grpc.experimental.insecure_channel_credentials()
    return grpc.secure_channel(f"xds:///{target}", grpc.xds_channel_credentials(plain))


def outcome(target, headers):
    who_am_i = channel_to(target).unary_unary("/example.Hello/WhoAmI")
    try:
        reply, call = who_am_i.with_call(b"", timeout=10, metadata=[*headers.items()])
    except grpc.RpcError as error:
        return error.code().name, error.details()
    return reply.decode(), int(dict(call.trailing_metadata())["served-at"].rpartition(":")[2])


for line in sys.stdin:
    print(json.dumps(outcome(*json.loads(line))), flush=True)
