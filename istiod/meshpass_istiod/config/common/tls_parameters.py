"""The TLS versions, cipher suites and curves that the mesh's settings allow."""

from collections.abc import Iterable
from typing import Literal

from meshpass_istiod.config.fields import Model, require

_ECDHE = ("AES128-GCM-SHA256", "AES256-GCM-SHA384", "CHACHA20-POLY1305", "AES128-SHA", "AES256-SHA")
_CIPHERS = {
    *(f"ECDHE-{key}-{rest}" for key in ("ECDSA", "RSA") for rest in _ECDHE),
    *("AES128-GCM-SHA256", "AES256-GCM-SHA384", "AES128-SHA", "AES256-SHA"),
}
_CURVES = ("P-256", "P-384", "P-521", "X25519", "X25519MLKEM768")


class TlsParameters(Model, frozen=True):
    """The mesh setting `meshMTLS` or `tlsDefaults`. What is unset is left to Envoy."""

    min_protocol_version: Literal["TLS_AUTO", "TLSV1_2", "TLSV1_3"] = "TLS_AUTO"
    cipher_suites: tuple[str, ...] = ()
    ecdh_curves: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_cipher_suites(self.cipher_suites)
        for name in self.ecdh_curves:
            require(name in _CURVES, "ecdhCurves", f"{name!r} is none of {', '.join(_CURVES)}")
            require(self.ecdh_curves.count(name) == 1, "ecdhCurves", f"{name!r} is listed twice")


def check_cipher_suites(entries: Iterable[str]) -> None:
    """Envoy would reject the whole listener or cluster over a suite that it lacks."""
    for entry in entries:
        is_group = entry.startswith("[") and entry.endswith("]")  # of equal preference
        for name in entry[1:-1].split("|") if is_group else [entry]:
            require(name in _CIPHERS, "cipherSuites", f"Envoy has no suite {name!r}")
