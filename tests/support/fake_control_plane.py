"""A CA and a discovery server that misbehave to order."""

import itertools
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import grpc
from envoy.service.discovery.v3 import discovery_pb2

from meshpass._internal import rpc
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.variants import ADS_SERVICE, DELTA, VARIANTS
from meshpass._proto.ca_pb2 import IstioCertificateRequest, IstioCertificateResponse
from tests.support import pki
from tests.support.ports import free_port
from tests.support.waiting import PATIENCE


class Call(NamedTuple):
    request: IstioCertificateRequest
    headers: dict


class ServedStream:
    """The server's end of one ADS stream."""

    def __init__(self, variant, first, context):
        self.is_delta = variant is DELTA
        self.first = first
        self.headers = dict(context.invocation_metadata())
        self.ended = threading.Event()
        self.reading = threading.Event()
        self.requests, self.responses = queue.SimpleQueue(), queue.SimpleQueue()
        self._nonces = itertools.count(1)
        self.reading.set()
        self.requests.put(first)

    def receive(self, type_url=None):
        """The next request, or the next of one type."""
        while True:
            request = self.requests.get(timeout=PATIENCE)
            if type_url in (None, request.type_url):
                return request

    def respond(self, type_url, resources=None, **fields):
        """`resources` maps names to messages or to their bytes. Returns the response."""
        nonce = f"n{next(self._nonces)}"
        bodies = {
            name: {"type_url": type_url, "value": _serialised(body)}
            for name, body in (resources or {}).items()
        }
        if self.is_delta:
            listed = [{"name": name, "version": nonce, "resource": bodies[name]} for name in bodies]
            response = discovery_pb2.DeltaDiscoveryResponse(resources=listed, **fields)
        else:
            response = discovery_pb2.DiscoveryResponse(
                resources=bodies.values(), version_info=f"v{nonce}", **fields
            )
        response.type_url, response.nonce = type_url, nonce
        self.responses.put(response)
        return response

    def end(self, code=grpc.StatusCode.OK, details=""):
        self.responses.put((code, details))


class FakeControlPlane:
    """Set `sign` to a function of the request and its context to change what the CA does."""

    def __init__(self, authority=None, *, names=("127.0.0.1",), port=None, tls=True, **dates):
        self.authority = authority or pki.Authority()
        self.root_pem = pki.pem_of(self.authority.root)
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.sign = self.sign_honestly
        self.calls = []
        self._streams, self._root_streams = queue.SimpleQueue(), queue.SimpleQueue()
        self._serving = self.authority.leaf(*names, **dates) if tls else None
        self._server = None
        self.start()

    def token(self, namespace, account):
        return f"token-of-{namespace}-{account}"

    def sign_honestly(self, request, _):
        return self.authority.reply_to(request.csr, end=time.time() + request.validity_duration + 1)

    def refuse(self, code=grpc.StatusCode.UNAVAILABLE, details="the CA is down"):
        self.sign = lambda _, context: context.abort(code, details)

    def stream(self):
        """The next stream that the agent relays."""
        return self._streams.get(timeout=PATIENCE)

    def root_stream(self):
        return self._root_streams.get(timeout=PATIENCE)

    def start(self):
        options = rpc.server_options(-1)
        self._server = grpc.server(ThreadPoolExecutor(64), options=options)
        create = grpc.unary_unary_rpc_method_handler(
            self._create, IstioCertificateRequest.FromString, _serialised
        )
        rpc.add_service(self._server, rpc.CA_SERVICE, {rpc.CREATE_CERTIFICATE: create})
        streams = {
            variant.ads_method: grpc.stream_stream_rpc_method_handler(
                partial(self._serve, variant), variant.parse_request, _serialised
            )
            for variant in VARIANTS
        }
        rpc.add_service(self._server, ADS_SERVICE, streams)
        if self._serving:
            pair = (pki.key_pem(self._serving.key), pki.pem_of(*self._serving.chain))
            self._server.add_secure_port(self.address, grpc.ssl_server_credentials([pair]))
        else:
            self._server.add_insecure_port(self.address)
        self._server.start()

    def stop(self):
        self._server.stop(None).wait()

    close = stop

    def _create(self, request, context):
        self.calls.append(Call(request, dict(context.invocation_metadata())))
        return IstioCertificateResponse(cert_chain=self.sign(request, context))

    def _serve(self, variant, requests, context):
        if (first := next(requests, None)) is None:
            return
        stream = ServedStream(variant, first, context)

        def read():
            try:
                for request in requests:
                    stream.requests.put(request)
                    stream.reading.wait()
                stream.end()
            except grpc.RpcError:
                pass

        def on_end():
            stream.ended.set()
            stream.reading.set()
            stream.end()

        if not context.add_callback(on_end):
            return
        threading.Thread(target=read, daemon=True).start()
        (self._root_streams if first.type_url == type_urls.ROOT_BUNDLE else self._streams).put(
            stream
        )
        while type(response := stream.responses.get()) is not tuple:
            yield response
        if response[0] is not grpc.StatusCode.OK:
            context.abort(*response)


def hang(_, context):
    """A `sign` that never answers."""
    ended = threading.Event()
    if context.add_callback(ended.set):
        ended.wait()
    return []


def _serialised(message):
    return message if isinstance(message, bytes) else message.SerializeToString()
