"""The self-signed root of a mesh that has no cluster."""

from collections.abc import Callable

from meshpass._internal import pem
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass_istiod.ca.issuer import Issuer
from meshpass_istiod.state_directory import PUBLISHED_ROOTS, Record, StateDirectory

log = get_logger("ca")

RECORD = "ca.json"
_VERSION = 1


class _StoredRoot(Record):
    certificate: str
    key: str


def load_or_create_root(state: StateDirectory, create: Callable[[], Issuer]) -> Issuer:
    with state.writing():
        if state.is_yet_to_make(RECORD, "start a new mesh"):
            new = create()
            certificate, key = new.roots_pem.decode(), pem.encode_key(new.key).decode()
            state.write(RECORD, _StoredRoot(certificate, key, version=_VERSION))
            log.info("made a new root in %s", state.path)
        issuer = _load(state)
        state.publish(PUBLISHED_ROOTS, issuer.roots_pem)
    return issuer


def _load(state: StateDirectory) -> Issuer:
    source = state.path / RECORD
    stored = state.read(RECORD, _StoredRoot, _VERSION)
    root = pem.parse_certificates(stored.certificate.encode(), source)[0]
    key = pem.parse_key(stored.key.encode(), source)
    if not pem.is_key_of(key, root):
        raise MeshpassError(f"the key in {source} is not its root's", "Restore it from a backup.")
    return Issuer.of_root(root, key)
