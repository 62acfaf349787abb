"""The TLS versions, cipher suites and curves that the mesh's settings allow."""

import re
from collections.abc import Iterator, Sequence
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

    def ignored_fields(self) -> Iterator[tuple[str | int, ...]]:
        yield from unknown_cipher_suites(self.cipher_suites)
        yield from super().ignored_fields()


def check_cipher_suites(entries: Sequence[str]) -> None:
    """Refuses a list that would allow more than it says once its unknown entries are dropped."""
    for entry in entries:
        excludes = any(item.startswith(("!", "-")) for item in re.split("[:,; ]", entry))
        require(not excludes, "cipherSuites", f"{entry!r} excludes suites; list the wanted ones")
    if entries and not usable_cipher_suites(entries):  # Envoy would use its defaults
        raise ValueError(f"cipherSuites: Envoy has no suite {entries[0]!r}, and no other is left")


def usable_cipher_suites(entries: Sequence[str]) -> list[str]:
    """Drops the suites that Envoy lacks, as it would reject the whole listener or cluster."""
    groups = ([name for name in _suites_in(entry) if name in _CIPHERS] for entry in entries)
    return [f"[{'|'.join(names)}]" if names[1:] else names[0] for names in groups if names]


def unknown_cipher_suites(entries: Sequence[str]) -> Iterator[tuple[str | int, ...]]:
    """Yields the path of each entry that loses a suite."""
    for index, entry in enumerate(entries):
        if not _CIPHERS.issuperset(_suites_in(entry)):
            yield "cipherSuites", index


def _suites_in(entry: str) -> list[str]:
    is_group = entry.startswith("[") and entry.endswith("]")  # of equal preference
    return entry[1:-1].split("|") if is_group else [entry]
