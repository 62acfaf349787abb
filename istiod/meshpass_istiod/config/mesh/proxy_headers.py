"""ProxyConfig's `proxyHeaders`: the headers that a proxy adds to requests and responses."""

from typing import Literal

from meshpass_istiod.config.common.headers import require_header_text
from meshpass_istiod.config.fields import Model

ClientCertForwarding = Literal[
    "UNDEFINED", "SANITIZE", "FORWARD_ONLY", "APPEND_FORWARD", "SANITIZE_SET", "ALWAYS_FORWARD_ONLY"
]


class ClientCertDetails(Model, frozen=True):
    """The parts of the caller's certificate that go into X-Forwarded-Client-Cert."""

    subject: bool = True
    cert: bool = False
    chain: bool = False
    dns: bool = True
    uri: bool = True


class OptOut(Model, frozen=True):
    disabled: bool = False


class OptIn(Model, frozen=True):
    enabled: bool = False


class ServerHeader(OptOut, frozen=True):
    value: str = ""

    def __post_init__(self) -> None:
        require_header_text(self.value, "value")


class MetadataExchange(Model, frozen=True):
    """Either mode holds, as no proxy sends those headers at all."""

    mode: Literal["UNDEFINED", "IN_MESH"] = "UNDEFINED"


class ProxyHeaders(Model, frozen=True):
    forwarded_client_cert: ClientCertForwarding = "UNDEFINED"
    set_current_client_cert_details: ClientCertDetails | None = None
    request_id: OptOut | None = None
    server: ServerHeader | None = None
    attempt_count: OptOut | None = None
    envoy_debug_headers: OptOut | None = None
    metadata_exchange_headers: MetadataExchange | None = None
    preserve_http1_header_case: bool | None = None
    x_forwarded_host: OptIn | None = None
    x_forwarded_port: OptIn | None = None

    def client_cert_header(self, mesh: "ProxyHeaders") -> "ClientCertHeader":
        """A proxy's own settings win over the mesh's, field by field."""
        modes = (self.forwarded_client_cert, mesh.forwarded_client_cert)
        details = self.set_current_client_cert_details or mesh.set_current_client_cert_details
        return ClientCertHeader(
            forwarding=next((mode for mode in modes if mode != "UNDEFINED"), "APPEND_FORWARD"),
            details=details or ClientCertDetails(),
        )


class ClientCertHeader(Model, frozen=True):
    """How a sidecar treats X-Forwarded-Client-Cert.

    By default it strips a plain-text caller's, and appends the peer that it has verified.
    """

    forwarding: ClientCertForwarding = "APPEND_FORWARD"
    details: ClientCertDetails = ClientCertDetails()
