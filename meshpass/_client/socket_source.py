"""Follows a credential over SDS, which Istio's agent and SPIRE's serve as well as ours.

The revoked identities come on a stream of their own, which only our agent serves.
"""

import queue
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import grpc

from meshpass._client.agent_stream import AgentStream
from meshpass._internal import pem, revoked
from meshpass._internal.addresses import fits_socket, verify_fits_socket
from meshpass._internal.credential import Credential, KeyPair
from meshpass._internal.files import read_file
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.revoked import Revoked
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.secret_names import IDENTITY, ROOTS
from meshpass._internal.xds.variants import SDS_SERVICE, SOTW
from meshpass._proto.discovery_pb2 import DiscoveryRequest, DiscoveryResponse
from meshpass._proto.root_bundle_pb2 import RevocationsResponse
from meshpass._proto.secret_pb2 import Secret

_NODE = {"id": "sidecar~127.0.0.1~meshpass-client.default~default.svc.cluster.local"}


class SocketSource:
    """Subscribes to a certificate and trust bundle over SDS, and publishes each version."""

    def __init__(
        self,
        path: Path,
        publish: Callable[[Credential], None],
        publish_revoked: Callable[[Revoked], None] | None = None,
    ) -> None:
        """With `publish_revoked`, the first credential waits until the agent has been asked."""
        # Absolute, so that it outlasts a change of directory, unless that makes it too long.
        self._path = path.absolute() if fits_socket(path.absolute()) else path
        verify_fits_socket(self._path, "Give it relative to a nearer directory.")
        self._publish, self._publish_revoked = publish, publish_revoked
        self._lock = threading.Lock()
        self._agent_has_gone = threading.Event()
        self._credential: Credential | None = None
        self._awaits_revoked = publish_revoked is not None
        self._outage = Outage(get_logger("client"), "the identity may go stale", f"{path} answers")
        self._secrets = AgentStream(self._path, "a bad secret", self._follow_secrets, self._report)
        self._revoked = AgentStream(self._path, "bad revocations", self._follow_revoked)
        self._secrets.start()
        if publish_revoked:
            self._revoked.start()

    @property
    def problem(self) -> str:
        if self._credential and self._awaits_revoked:
            waiting = f"the agent at {self._path} has no revocations yet: see istiod's /ready"
            return self._revoked.problem or waiting
        waiting = f"the agent at {self._path} has no certificate yet: see its /healthz/ready"
        return self._secrets.problem or waiting

    def close(self) -> None:
        self._secrets.close()
        self._revoked.close(self._agent_has_gone.set)

    def _report(self) -> None:
        self._agent_has_gone.set()
        if self._credential:
            self._outage.report(self.problem)

    def _follow_secrets(self, channel: grpc.Channel) -> None:
        asked: dict[str, Any] = {"type_url": type_urls.SECRET, "resource_names": [IDENTITY, ROOTS]}
        requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
        requests.put(DiscoveryRequest(node=_NODE, **asked))
        call = channel.stream_stream(
            f"/{SDS_SERVICE}/{SOTW.sds_method}",
            DiscoveryRequest.SerializeToString,
            DiscoveryResponse.FromString,
        )(iter(requests.get, None))
        secrets: dict[str, Any] = {}
        try:
            for response in self._secrets.responses(call):
                secrets |= _by_name(response.resources)
                if secrets.keys() >= {IDENTITY, ROOTS}:
                    self._take_credential(_credential_in(secrets[IDENTITY], secrets[ROOTS]))
                    self._outage.clear()
                answer = {"response_nonce": response.nonce, "version_info": response.version_info}
                requests.put(DiscoveryRequest(**asked, **answer))
        finally:
            requests.put(None)

    def _follow_revoked(self, channel: grpc.Channel) -> None:
        watch: Any = channel.unary_stream(f"/{revoked.SERVICE}/{revoked.METHOD}")
        try:
            for payload in self._revoked.responses(watch(b"")):
                self._take_revoked(Revoked.in_message(RevocationsResponse.FromString(payload)))
        except grpc.RpcError as error:
            if error.code() is grpc.StatusCode.UNIMPLEMENTED:  # other agents have no list
                self._take_revoked(None)
                self._agent_has_gone.wait()  # its successor may have one
                self._agent_has_gone.clear()
            raise

    def _take_credential(self, credential: Credential) -> None:
        with self._lock:
            self._credential = credential
            if not self._awaits_revoked:
                self._publish(credential)

    def _take_revoked(self, found: Revoked | None) -> None:
        """An agent that has no list leaves the last one in force."""
        with self._lock:
            if found and self._publish_revoked:
                self._publish_revoked(found)
            if self._awaits_revoked and self._credential:
                self._publish(self._credential)
            self._awaits_revoked = False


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
