"""Decides what ROOT_CA_DIR asks for. A mistake must never pass for a wish to self-sign."""

import difflib
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

from meshpass._internal import pem
from meshpass._internal.credential import CRL_FILE
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import is_absent, read_file
from meshpass_istiod.ca.keys.issuer_files import ALL_NAMES, GENERATED_MARK
from meshpass_istiod.storage.mounts import listing, names_in

SETTING = "ROOT_CA_DIR"

_LEAST_LIKENESS = 0.88  # one wrong, missing or extra letter, or two that have changed places
_LAYOUT = (
    "An issuer needs ca-cert.pem, ca-key.pem and root-cert.pem, or tls.crt, tls.key and ca.crt."
)


class FolderContents(Enum):
    """What the folder ROOT_CA_DIR holds."""

    NOTHING = auto()
    ISSUER = auto()  # or a part of one, which fails when it is read
    GENERATED_ROOT = auto()  # a mount of the Secret in which an istiod keeps its own root


def contents_of(folder: Path, *, is_required: bool) -> FolderContents:
    names = names_in(folder)
    if GENERATED_MARK in names:
        return FolderContents.GENERATED_ROOT
    if not set(names).isdisjoint(ALL_NAMES):
        _verify_crls_are_found(folder, names)
        return FolderContents.ISSUER
    if names:
        raise MeshpassError(f"{folder} holds no issuer, but only {listing(names)}", _LAYOUT)
    if is_required:
        raise MeshpassError(
            f"{folder} {'does not exist' if is_absent(folder) else 'is empty'}",
            "Put an issuer there, or unset the variable to get a self-signed root.",
        )
    return FolderContents.NOTHING


def verify_spelling(variables: Iterable[str]) -> None:
    """Raises MeshpassError for a variable that is nearly ROOT_CA_DIR."""
    by_letters = {_letters(name): name for name in variables}
    for near in difflib.get_close_matches(_letters(SETTING), by_letters, 1, _LEAST_LIKENESS):
        raise MeshpassError(
            f"the variable {by_letters[near]} is not known, and looks like {SETTING}",
            "Correct it, or unset it to get a self-signed root.",
        )


def verify_not_empty(value: str) -> None:
    """A mistyped shell variable or template leaves it empty, so that does not count as unset."""
    if not value.strip():
        raise MeshpassError(f"{SETTING} is set, but empty", "Name the folder, or unset it.")


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.upper()))


def _verify_crls_are_found(folder: Path, names: list[str]) -> None:
    """An issuer loads without its CRLs, so nothing else would notice their wrong name."""
    if not is_absent(folder / CRL_FILE):
        return
    for name in names:
        if name == CRL_FILE or name.endswith(".crl") or _holds_crl(folder / name):
            raise MeshpassError(
                f"{folder} has {name!r}, and CRLs are read only from a file named {CRL_FILE}",
                "Give it that name, in PEM, or move it out.",
            )


def _holds_crl(path: Path) -> bool:
    with suppress(MeshpassError):
        return b"-----BEGIN X509 CRL-----" in read_file(path, pem.MAX_PEM_BYTES)
    return False
