"""The TLS that a Gateway's server speaks. All that would make Envoy reject its port is refused."""

import re
from collections.abc import Iterator
from typing import Literal, get_args

from meshpass_istiod.config.common.secret_names import require_secret_name
from meshpass_istiod.config.common.tls_parameters import check_cipher_suites, unknown_cipher_suites
from meshpass_istiod.config.fields import Model, require, require_paths

Version = Literal["TLS_AUTO", "TLSV1_0", "TLSV1_1", "TLSV1_2", "TLSV1_3"]

_SPKI = re.compile(r"[A-Za-z0-9+/]{42}[AEIMQUYcgkosw048]=")
_HASH = re.compile(r"[0-9A-Fa-f]{64}|([0-9A-Fa-f]{2}:){31}[0-9A-Fa-f]{2}")
_OWN_FILES = ("serverCertificate", "privateKey", "tlsCertificates")
_CREDENTIALS = ("credentialName", "credentialNames")
_CLIENT_ROOTS = ("caCertificates", "caCrl", "caCertCredentialName")
_CLIENT_CHECKS = ("subjectAltNames", "verifyCertificateSpki", "verifyCertificateHash")


class CertificateFiles(Model, frozen=True):
    server_certificate: str
    private_key: str
    ca_certificates: str = ""

    def __post_init__(self) -> None:
        require(self.server_certificate, "serverCertificate", "this is missing")
        require(self.private_key, "privateKey", "this is missing")
        require_paths(serverCertificate=self.server_certificate, privateKey=self.private_key)


class ServerTls(Model, frozen=True):
    """The TLS mode, certificates and limits of one of a Gateway's servers."""

    https_redirect: bool = False
    mode: Literal[
        "PASSTHROUGH", "SIMPLE", "MUTUAL", "OPTIONAL_MUTUAL", "ISTIO_MUTUAL", "AUTO_PASSTHROUGH"
    ] = "PASSTHROUGH"
    server_certificate: str = ""
    private_key: str = ""
    tls_certificates: tuple[CertificateFiles, ...] = ()
    credential_name: str = ""
    credential_names: tuple[str, ...] = ()
    ca_certificates: str = ""
    ca_crl: str = ""
    ca_cert_credential_name: str = ""
    subject_alt_names: tuple[str, ...] = ()
    verify_certificate_spki: tuple[str, ...] = ()
    verify_certificate_hash: tuple[str, ...] = ()
    min_protocol_version: Version = "TLS_AUTO"
    max_protocol_version: Version = "TLS_AUTO"
    cipher_suites: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        require(self.mode != "AUTO_PASSTHROUGH", "mode", "AUTO_PASSTHROUGH is not supported")
        if self.mode == "ISTIO_MUTUAL":
            for field in self._given(*_OWN_FILES, *_CREDENTIALS, *_CLIENT_ROOTS):
                raise ValueError(f"{field}: ISTIO_MUTUAL uses the mesh's own certificates")
        elif self.mode != "PASSTHROUGH":
            self._check_sources()
        if not self.verifies_clients:
            # Ignoring one would admit the clients that it is meant to keep out.
            for field in self._given(*_CLIENT_CHECKS):
                raise ValueError(f"{field}: {self.mode} asks clients for no certificate")
        self._check_values()

    @property
    def verifies_clients(self) -> bool:
        return self.mode.endswith("MUTUAL")

    @property
    def credentials(self) -> tuple[str, ...]:
        return (self.credential_name,) if self.credential_name else self.credential_names

    @property
    def files(self) -> tuple[CertificateFiles, ...]:
        if self.credentials or not self.server_certificate:
            return self.tls_certificates
        pair = {"server_certificate": self.server_certificate, "private_key": self.private_key}
        return (CertificateFiles(**pair),)

    def ignored_fields(self) -> Iterator[tuple[str | int, ...]]:
        """Yields the fields that this mode has no use for."""
        unused: tuple[str, ...] = () if self.verifies_clients else _CLIENT_ROOTS
        if self.mode == "PASSTHROUGH":
            unused += (*_OWN_FILES, *_CREDENTIALS, "cipherSuites")
            unused += ("minProtocolVersion", "maxProtocolVersion")
        elif self.credentials or self.tls_certificates:
            unused += ("serverCertificate", "privateKey")
        yield from ((field,) for field in self._given(*unused))
        if self.mode != "PASSTHROUGH":
            yield from unknown_cipher_suites(self.cipher_suites)
        yield from super().ignored_fields()

    def _check_sources(self) -> None:
        sources = self._given("tlsCertificates", *_CREDENTIALS)
        # As in Istio, half of a pair beside a credential is no second source.
        if self.server_certificate and (self.private_key or not self.credentials):
            sources.insert(0, "serverCertificate")
        problem = (
            "give one of credentialName, credentialNames, serverCertificate and tlsCertificates"
        )
        require(len(sources) == 1, sources[-1] if sources else "credentialName", problem)
        require(len(self.credentials or self.files) <= 2, sources[0], "give at most two")
        for name in filter(None, (*self.credentials, self.ca_cert_credential_name)):
            field = "caCertCredentialName" if name == self.ca_cert_credential_name else sources[0]
            require_secret_name(name, field)
        require(all(self.credential_names), "credentialNames", "a name is empty")
        if self.verifies_clients and self.credentials:
            for field in self._given("caCertificates", "caCrl"):
                raise ValueError(f"{field}: with {sources[0]}, this belongs in the Secret")
        elif self.verifies_clients:
            has_roots = self.ca_certificates or self.ca_cert_credential_name
            require(has_roots, "caCertificates", f"{self.mode} needs this")
        require_paths(caCertificates=self.ca_certificates, caCrl=self.ca_crl)

    def _check_values(self) -> None:
        require(all(self.subject_alt_names), "subjectAltNames", "a name is empty")
        for text in self.verify_certificate_spki:
            require(_SPKI.fullmatch(text), "verifyCertificateSpki", "expected SHA-256 in base64")
        for text in self.verify_certificate_hash:
            require(_HASH.fullmatch(text), "verifyCertificateHash", "expected SHA-256 in hex")
        check_cipher_suites(self.cipher_suites)
        rank = get_args(Version).index
        lowest = rank(self.min_protocol_version) or rank("TLSV1_2")
        highest = rank(self.max_protocol_version) or rank("TLSV1_3")
        require(lowest <= highest, "maxProtocolVersion", "this is under minProtocolVersion")

    def _given(self, *names: str) -> list[str]:
        unset = ("", (), "TLS_AUTO")
        return [name for name, value in self.named_values() if name in names and value not in unset]
