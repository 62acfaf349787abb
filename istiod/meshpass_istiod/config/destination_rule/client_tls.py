"""The TLS that a DestinationRule has a client's proxy speak."""

from collections.abc import Iterator
from typing import Literal

from meshpass_istiod.config.common.secret_names import require_secret_name
from meshpass_istiod.config.fields import Model, require, require_paths

_FILES = ("clientCertificate", "privateKey", "caCertificates", "caCrl")
_FOR_OWN_CERTIFICATES = (*_FILES, "credentialName", "insecureSkipVerify")


class ClientTls(Model, frozen=True):
    """The TLS mode and certificates with which a proxy connects to a destination."""

    mode: Literal["DISABLE", "SIMPLE", "MUTUAL", "ISTIO_MUTUAL"] | None = None  # as DISABLE
    client_certificate: str = ""
    private_key: str = ""
    ca_certificates: str = ""
    ca_crl: str = ""
    credential_name: str = ""
    subject_alt_names: tuple[str, ...] = ()
    sni: str = ""
    insecure_skip_verify: bool = False

    def __post_init__(self) -> None:
        given = self._given()
        require(self.mode or not given, "mode", "this is missing, which would mean plain text")
        require(all(self.subject_alt_names), "subjectAltNames", "a name is empty")
        is_name = self.sni.isascii() and self.sni.isprintable() and len(self.sni) <= 255
        require(is_name, "sni", "expected a server's name, of at most 255 ASCII characters")
        if not self.uses_own_certificates:
            return
        if self.insecure_skip_verify:
            for field in ("caCertificates", "caCrl", "subjectAltNames"):
                require(field not in given, field, "insecureSkipVerify would leave it unchecked")
        if self.credential_name:
            require_secret_name(self.credential_name, "credentialName")
            for field in _FILES:
                require(field not in given, field, "with credentialName, put this in the Secret")
            is_used = self.mode == "MUTUAL" or not self.insecure_skip_verify
            require(is_used, "credentialName", "insecureSkipVerify would leave its CA unchecked")
        for field in ("clientCertificate", "privateKey"):
            is_needed = self.mode == "MUTUAL" and not self.credential_name
            require(field in given or not is_needed, field, "MUTUAL needs this")
        require_paths(
            clientCertificate=self.client_certificate,
            privateKey=self.private_key,
            caCertificates=self.ca_certificates,
            caCrl=self.ca_crl,
        )

    @property
    def uses_own_certificates(self) -> bool:
        """Rather than the mesh's, or none."""
        return self.mode in ("SIMPLE", "MUTUAL")

    @property
    def credential(self) -> str:
        """The name of the Secret that this mode uses, if any."""
        return self.credential_name if self.uses_own_certificates else ""

    @property
    def is_usable(self) -> bool:
        """Says whether these settings can be used.

        If not, the destination is unreachable, and never gets plain text.
        """
        return True

    def ignored_fields(self) -> Iterator[tuple[str | int, ...]]:
        """Yields the fields that this mode has no use for."""
        unused = {
            "MUTUAL": (),
            "SIMPLE": ("clientCertificate", "privateKey"),
            "ISTIO_MUTUAL": _FOR_OWN_CERTIFICATES,
            "DISABLE": (*_FOR_OWN_CERTIFICATES, "subjectAltNames", "sni"),
        }[self.mode or "DISABLE"]
        return ((field,) for field in self._given() if field in unused)

    def _given(self) -> list[str]:
        return [name for name, value in self.named_values() if value]


class GrantedClientTls(ClientTls, frozen=True):
    """The TLS of a BackendTLSPolicy, whose credentials may be in other namespaces."""

    roots: tuple[str, ...] = ()  # with none, the system's
    key_pair: str = ""


class UnreadableTls(ClientTls, frozen=True):
    """Stands in for what an invalid rule asked for, or for a credential that a proxy is denied."""

    @property
    def is_usable(self) -> bool:
        return False
