"""How one replica asks another whether it is current, with no help from the API server.

The question goes to the other's TLS port, and the answer counts only under istiod's serving
certificate. No workload can get one, so a Pod that inherits a replica's address cannot answer.
"""

from collections.abc import Callable

import grpc
import msgspec
from cryptography import x509

from meshpass._internal import pem, rpc
from meshpass._internal.errors import MeshpassError
from meshpass_istiod.replicas.replies import ReplicaReply
from meshpass_istiod.serving.serving_certificate import ServingCertificate

SERVICE, METHOD = "meshpass.v1.Replica", "GetHealth"

_CHANNEL_OPTIONS: rpc.Options = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.max_receive_message_length", 4096),
]


class Health(ReplicaReply):
    """Anyone may ask, so it quotes no error and names no namespace but istiod's."""

    subject = "a replica's health"

    control_plane: str  # the name of its Service
    is_ready: bool
    failing: list[str]  # duties, for however short a time

    @property
    def is_current(self) -> bool:
        return self.is_ready and not self.failing


def serve_health(server: grpc.aio.Server, health: Callable[[], Health]) -> None:
    async def answer(_requests: object, _context: rpc.Context) -> bytes:
        return msgspec.json.encode(health())

    # As a stream that is never read, or grpcio would take in a whole message from anyone.
    rpc.add_service(server, SERVICE, {METHOD: grpc.stream_unary_rpc_method_handler(answer)})


class Prober:
    """Asks the replicas of one control plane for their health."""

    def __init__(self, serving: ServingCertificate, control_plane: str, seconds: float) -> None:
        self._serving, self._control_plane, self._seconds = serving, control_plane, seconds

    async def ask(self, address: str) -> Health | None:
        """Returns None unless a replica of this control plane has answered in time."""
        if not ((roots := self._serving.roots.value) and (name := self._name_to_verify())):
            return None
        credentials = grpc.ssl_channel_credentials(pem.encode(roots))
        options = [*_CHANNEL_OPTIONS, ("grpc.ssl_target_name_override", name)]
        try:
            async with grpc.aio.secure_channel(f"dns:///{address}", credentials, options) as link:
                call: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = link.unary_unary(
                    f"/{SERVICE}/{METHOD}"
                )
                health = Health.parse(await call(b"", timeout=self._seconds), address)
        except (grpc.RpcError, MeshpassError):
            return None
        return health if health.control_plane == self._control_plane else None

    def _name_to_verify(self) -> str | None:
        """One from this replica's own certificate, as a mounted one may lack the Service's."""
        if not (pair := self._serving.current()):
            return None
        names = [
            name
            for extension in pair.chain[0].extensions
            if isinstance(extension.value, x509.SubjectAlternativeName)
            for name in extension.value.get_values_for_type(x509.DNSName)
            if name != "localhost"
        ]
        if self._control_plane in names:
            return self._control_plane
        return names[0].replace("*", "istiod") if names else None
