"""Follows a credential over SDS, which Istio's agent and SPIRE's serve as well as ours."""

import queue
import socket
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import grpc
from envoy.extensions.transport_sockets.tls.v3.secret_pb2 import Secret
from envoy.service.discovery.v3.discovery_pb2 import DiscoveryRequest, DiscoveryResponse
from google.protobuf.message import DecodeError

from meshpass._internal import pem, rpc
from meshpass._internal.addresses import fits_socket, verify_fits_socket
from meshpass._internal.backoff import Backoff
from meshpass._internal.credential import Credential, KeyPair
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import read_file
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.secret_names import IDENTITY, ROOTS
from meshpass._internal.xds.variants import SDS_SERVICE, SOTW

_NODE = {"id": "sidecar~127.0.0.1~meshpass-client.default~default.svc.cluster.local"}
_OPTIONS = [
    ("grpc.default_authority", "localhost"),  # Go's servers refuse a path there
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.max_receive_message_length", 4 * pem.MAX_PEM_BYTES),
]


class SocketSource:
    def __init__(self, path: Path, publish: Callable[[Credential], None]) -> None:
        # Absolute, so that it outlasts a change of directory, unless that makes it too long.
        self._path = path.absolute() if fits_socket(path.absolute()) else path
        verify_fits_socket(self._path, "Give it relative to a nearer directory.")
        self._publish = publish
        self._closed = threading.Event()
        self._has_published = False
        self._cancel: Callable[[], object] = _nothing
        self._outage = Outage(get_logger("client"), "the identity may go stale", f"{path} answers")
        self._unreachable = self._failure = ""
        self._thread = threading.Thread(target=self._run, name="meshpass-sds", daemon=True)
        self._thread.start()

    @property
    def problem(self) -> str:
        waiting = f"the agent at {self._path} has no certificate yet: see its /healthz/ready"
        return self._unreachable or self._failure or waiting

    def close(self) -> None:
        self._closed.set()
        self._cancel()
        self._thread.join()

    def _run(self) -> None:
        backoff = Backoff(0.05, 1)
        while not self._closed.is_set():
            self._attempt()
            if self._has_published and not self._closed.is_set():
                self._outage.report(self.problem)
            self._closed.wait(backoff.next_delay())

    def _attempt(self) -> None:
        try:
            with socket.socket(socket.AF_UNIX) as probe:  # its error is plainer than gRPC's
                probe.setblocking(False)
                probe.connect(str(self._path))
        except OSError as error:
            self._unreachable = f"no agent answers at {self._path}: {error.strerror}"
            self._failure = ""
            return
        self._unreachable = ""
        try:
            with grpc.insecure_channel(rpc.socket_target(self._path), _OPTIONS) as channel:
                self._follow(channel)
            self._failure = f"the agent at {self._path} ended the stream"
        except grpc.RpcError as error:
            self._failure = f"the stream from {self._path} failed: {error.details()}"
            # The error is the call, so this frees it now. Left to the program's exit, its
            # finalizer may wait for good on a lock that one of gRPC's stopped threads holds.
            error.__traceback__ = None
        except (MeshpassError, DecodeError) as error:
            self._failure = f"the agent at {self._path} sent a bad secret: {error}"

    def _follow(self, channel: grpc.Channel) -> None:
        asked = {"type_url": type_urls.SECRET, "resource_names": [IDENTITY, ROOTS]}
        requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
        requests.put(DiscoveryRequest(node=_NODE, **asked))
        responses: Any = channel.stream_stream(
            f"/{SDS_SERVICE}/{SOTW.sds_method}",
            DiscoveryRequest.SerializeToString,
            DiscoveryResponse.FromString,
        )(iter(requests.get, None))
        self._cancel = responses.cancel
        secrets: dict[str, Any] = {}
        try:
            for response in () if self._closed.is_set() else responses:
                secrets |= _by_name(response.resources)
                if secrets.keys() >= {IDENTITY, ROOTS}:
                    self._publish(_credential_in(secrets[IDENTITY], secrets[ROOTS]))
                    self._has_published = True
                    self._outage.clear()
                answer = {"response_nonce": response.nonce, "version_info": response.version_info}
                requests.put(DiscoveryRequest(**asked, **answer))
        finally:
            requests.put(None)
            self._cancel = _nothing


def _nothing() -> None:
    pass


def _by_name(resources: Iterable[Any]) -> dict[str, Any]:
    secrets = (Secret.FromString(resource.value) for resource in resources)
    return {secret.name: secret for secret in secrets}


def _credential_in(identity: Any, roots: Any) -> Credential:
    own, trusted = identity.tls_certificate, roots.validation_context
    crl = _content(trusted.crl)
    return Credential(
        KeyPair.parse(
            _content(own.certificate_chain), _content(own.private_key), IDENTITY, IDENTITY
        ),
        pem.parse_certificates(_content(trusted.trusted_ca), ROOTS),
        pem.parse_crls(crl, ROOTS) if crl.strip() else (),
    )


def _content(source: Any) -> bytes:
    if source.filename:
        return read_file(Path(source.filename), pem.MAX_PEM_BYTES)
    content: bytes = source.inline_bytes or source.inline_string.encode()
    return content
