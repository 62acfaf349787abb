"""Follows a credential over SDS, which Istio's agent and SPIRE's serve as well as ours.

A server without SDS is asked through the SPIFFE Workload API. The revoked identities come on a
stream of their own, which only our agent serves.
"""

import threading
from collections.abc import Callable
from pathlib import Path

from meshpass._client.agent_call import UnimplementedError
from meshpass._client.agent_stream import AgentStream
from meshpass._client.secret_messages import credential_in_secrets, credential_in_svids
from meshpass._client.socket_address import socket_path
from meshpass._internal import revoked
from meshpass._internal.credential import Credential
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.revoked import Revoked
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.secret_names import AS_PUBLISHED, FEDERATION_HEADER, IDENTITY, ROOTS
from meshpass._internal.xds.variants import SDS_SERVICE, SOTW
from meshpass._proto.discovery_pb2 import DiscoveryRequest, DiscoveryResponse
from meshpass._proto.root_bundle_pb2 import RevocationsResponse
from meshpass._proto.secret_pb2 import Secret
from meshpass._proto.workload_api_pb2 import X509SVIDResponse

_NODE_ID = "sidecar~127.0.0.1~meshpass-client.default~default.svc.cluster.local"


class SocketSource:
    """Subscribes to a certificate and trust bundle, and publishes each version."""

    def __init__(
        self,
        path: Path | None,
        publish: Callable[[Credential], None],
        publish_revoked: Callable[[Revoked], None] | None = None,
        *,
        is_resumed: bool = False,
    ) -> None:
        """With `publish_revoked`, the first credential waits until the agent has been asked.

        If `is_resumed`, the caller has both from before a fork, so neither waits for the other.
        """
        self._path = socket_path(path)
        self._publish, self._publish_revoked = publish, publish_revoked
        self._is_resumed = is_resumed
        self._lock = threading.Lock()
        self._agent_has_gone = threading.Event()
        self._credential: Credential | None = None
        self._awaits_revoked = publish_revoked is not None
        self.caught_up = threading.Event()  # the agent has given all that it has, or has failed
        self._outage = Outage(
            get_logger("client"), "the identity may go stale", f"{self._path} answers"
        )
        self._secrets = AgentStream(self._path, "a bad secret", self._follow, self._report)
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

    def disown(self) -> None:
        self._secrets.disown()
        self._revoked.disown()

    def _report(self) -> None:
        self._agent_has_gone.set()
        if self._credential or self._is_resumed:
            self._outage.report(self.problem)
        self.caught_up.set()

    def _follow(self) -> None:
        try:
            self._follow_secrets()
        except UnimplementedError:
            self._follow_svids()

    def _follow_secrets(self) -> None:
        with_federated = [(FEDERATION_HEADER, AS_PUBLISHED)]
        call = self._secrets.call(f"/{SDS_SERVICE}/{SOTW.sds_method}", with_federated)
        request = DiscoveryRequest(
            node={"id": _NODE_ID}, type_url=type_urls.SECRET, resource_names=[IDENTITY, ROOTS]
        )
        call.send(request.SerializeToString())
        request.ClearField("node")
        secrets: dict[str, Secret] = {}
        for response in map(DiscoveryResponse.FromString, call.responses()):
            received = (Secret.FromString(resource.value) for resource in response.resources)
            secrets |= {secret.name: secret for secret in received}
            if secrets.keys() >= {IDENTITY, ROOTS}:
                self._take_credential(credential_in_secrets(secrets[IDENTITY], secrets[ROOTS]))
            request.response_nonce, request.version_info = response.nonce, response.version_info
            call.send(request.SerializeToString())

    def _follow_svids(self) -> None:
        required = [("workload.spiffe.io", "true")]
        call = self._secrets.call("/SpiffeWorkloadAPI/FetchX509SVID", required)
        call.send(b"", is_last=True)
        for response in map(X509SVIDResponse.FromString, call.responses()):
            self._take_credential(credential_in_svids(response))

    def _follow_revoked(self) -> None:
        call = self._revoked.call(f"/{revoked.SERVICE}/{revoked.METHOD}")
        call.send(b"", is_last=True)
        try:
            for response in map(RevocationsResponse.FromString, call.responses()):
                self._take_revoked(Revoked.in_message(response))
        except UnimplementedError:  # other agents have no list
            self._take_revoked(None)
            self._agent_has_gone.wait()  # its successor may have one
            self._agent_has_gone.clear()
            raise

    def _take_credential(self, credential: Credential) -> None:
        with self._lock:
            self._credential = credential
            if self._is_resumed or not self._awaits_revoked:
                self._publish(credential)
            if not self._awaits_revoked:
                self.caught_up.set()
        self._outage.clear()

    def _take_revoked(self, found: Revoked | None) -> None:
        """An agent that has no list leaves the last one in force."""
        with self._lock:
            if found and self._publish_revoked:
                self._publish_revoked(found)
            if self._awaits_revoked and self._credential:
                self._publish(self._credential)
                self.caught_up.set()
            self._awaits_revoked = False
