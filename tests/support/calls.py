"""Calls to a running istiod."""

import json

import grpc
import pytest

from meshpass._internal import rpc
from meshpass._proto.ca_pb2 import IstioCertificateRequest, IstioCertificateResponse
from tests.support import pki
from tests.support.waiting import PATIENCE


def bearer(token):
    return [("authorization", f"Bearer {token}")] if token else []


def sign_on(channel, token=None, **fields):
    """The certificates in the CA's reply, leaf first."""
    call = channel.unary_unary(
        f"/{rpc.CA_SERVICE}/{rpc.CREATE_CERTIFICATE}",
        IstioCertificateRequest.SerializeToString,
        IstioCertificateResponse.FromString,
    )
    request = IstioCertificateRequest(**{"csr": pki.csr_for(pki.new_key()), **fields})
    reply = call(request, metadata=bearer(token), timeout=PATIENCE)
    return pki.certificates_in("".join(reply.cert_chain))


def sign(istiod, token=None, **fields):
    with istiod.channel() as channel:
        return sign_on(channel, token or istiod.token(), **fields)


def refusal(call, *arguments, **fields):
    """The status's name and its message."""
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **fields)
    return f"{caught.value.code().name}: {caught.value.details()}"


def stored(istiod, name):
    return json.loads((istiod.state / name).read_text())
