"""A client of SDS or ADS that a test steers one message at a time."""

import queue
import threading

import grpc
from envoy.extensions.transport_sockets.tls.v3.secret_pb2 import Secret
from envoy.service.discovery.v3 import discovery_pb2
from google.protobuf.struct_pb2 import Struct

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.variants import ADS_SERVICE, DELTA, SDS_SERVICE, SOTW
from tests.support.waiting import PATIENCE

NODE_ID = "sidecar~127.0.0.1~web.shop~shop.svc.cluster.local"
UNLIMITED = [("grpc.max_receive_message_length", -1), ("grpc.use_local_subchannel_pool", 1)]


def node(node_id=NODE_ID, **metadata):
    fields = Struct()
    fields.update(metadata)
    return {"id": node_id, "metadata": fields}


def socket_channel(path):
    return grpc.insecure_channel(
        f"unix:{path}", [*UNLIMITED, ("grpc.default_authority", "localhost")]
    )


def bodies(response):
    """The `Any` of each resource, in either variant."""
    return [getattr(resource, "resource", resource) for resource in response.resources]


def unpack(response, message_type):
    return [message_type.FromString(body.value) for body in bodies(response)]


class Stream:
    """Owns its channel. `receive` raises the grpc.RpcError that ends the stream."""

    def __init__(self, channel, variant=SOTW, *, sds=False, headers=(), as_node=None, reading=True):
        self.is_delta = variant is DELTA
        self._channel = channel
        self._node = as_node or node()
        self._names = {}
        self._requests, self._responses = queue.SimpleQueue(), queue.SimpleQueue()
        prefix = "DeltaDiscovery" if self.is_delta else "Discovery"
        self.request_type = getattr(discovery_pb2, f"{prefix}Request")
        method = (
            f"{SDS_SERVICE}/{variant.sds_method}" if sds else f"{ADS_SERVICE}/{variant.ads_method}"
        )
        self.call = channel.stream_stream(
            f"/{method}",
            self.request_type.SerializeToString,
            getattr(discovery_pb2, f"{prefix}Response").FromString,
        )(iter(self._requests.get, None), metadata=headers)
        if reading:
            self.start_reading()

    def start_reading(self):
        threading.Thread(target=self._read, daemon=True).start()

    def send(self, **fields):
        self._requests.put(self.request_type(**{"node": self._node, **fields}))
        self._node = None

    def subscribe(self, type_url, *names, **fields):
        """Add to the names that are wanted."""
        self._names[type_url] = [*self._names.get(type_url, []), *names]
        if self.is_delta:
            self.send(type_url=type_url, resource_names_subscribe=names, **fields)
        else:
            self.send(type_url=type_url, resource_names=self._names[type_url], **fields)

    def answer(self, response, rejection=None):
        fields = {"type_url": response.type_url, "response_nonce": response.nonce}
        if rejection:
            fields["error_detail"] = {"code": 13, "message": rejection}
        if not self.is_delta:
            fields["resource_names"] = self._names.get(response.type_url, [])
            fields["version_info"] = "" if rejection else response.version_info
        self.send(**fields)

    def receive(self, *, ack=True):
        """None if the stream ended gracefully."""
        response = self._responses.get(timeout=PATIENCE)
        if isinstance(response, Exception):
            raise response
        if ack and response is not None:
            self.answer(response)
        return response

    def ending(self):
        """Passes over any responses, and returns the error that ends the stream."""
        try:
            while self.receive() is not None:
                pass
        except grpc.RpcError as error:
            return error
        raise AssertionError("the stream ended with no error")

    def finish_sending(self):
        self._requests.put(None)

    def close(self):
        self._requests.put(None)
        self._channel.close()

    def _read(self):
        try:
            for response in self.call:
                self._responses.put(response)
            self._responses.put(None)
        except grpc.RpcError as error:
            self._responses.put(error)


class SecretStream(Stream):
    def __init__(self, path, *names, variant=SOTW):
        super().__init__(socket_channel(path), variant, sds=True)
        self.held = {}
        if names:
            self.subscribe(type_urls.SECRET, *names)

    def secrets(self):
        """Those in the next response, by name."""
        received = {secret.name: secret for secret in unpack(self.receive(), Secret)}
        self.held |= received
        return received

    def wait_for(self, name, condition=lambda _: True):
        while not (name in self.held and condition(self.held[name])):
            self.secrets()
        return self.held[name]


def chain_pem(secret):
    return secret.tls_certificate.certificate_chain.inline_bytes


def private_key_pem(secret):
    return secret.tls_certificate.private_key.inline_bytes


def roots_pem(secret):
    return secret.validation_context.trusted_ca.inline_bytes
