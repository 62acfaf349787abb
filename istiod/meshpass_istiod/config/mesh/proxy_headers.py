"""ProxyConfig's `proxyHeaders`: what a sidecar tells its application about the caller."""

from typing import Literal

from meshpass_istiod.config.fields import Model

ClientCertForwarding = Literal[
    "UNDEFINED", "SANITIZE", "FORWARD_ONLY", "APPEND_FORWARD", "SANITIZE_SET", "ALWAYS_FORWARD_ONLY"
]
Switches = dict[str, object]


class ClientCertDetails(Model, frozen=True):
    """The parts of the caller's certificate that go into X-Forwarded-Client-Cert."""

    subject: bool = True
    cert: bool = False
    chain: bool = False
    dns: bool = True
    uri: bool = True


class ProxyHeaders(Model, frozen=True):
    """Istio's other fields are declared so that a misspelled name is an error."""

    forwarded_client_cert: ClientCertForwarding = "UNDEFINED"
    set_current_client_cert_details: ClientCertDetails | None = None
    request_id: Switches | None = None
    server: Switches | None = None
    attempt_count: Switches | None = None
    envoy_debug_headers: Switches | None = None
    metadata_exchange_headers: Switches | None = None
    preserve_http1_header_case: bool = False
    x_forwarded_host: Switches | None = None
    x_forwarded_port: Switches | None = None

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
