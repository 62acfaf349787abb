"""The identity's records in the store: the learned roots and, if asked for, the credential."""

import math

from meshpass._internal import pem
from meshpass._internal.credential import Certificates, Credential, KeyPair
from meshpass._internal.federation import Federation
from meshpass._internal.jwks import checked_bundles
from meshpass._internal.logs import get_logger
from meshpass._internal.revoked import Revoked
from meshpass_agent.identity.rotation import Issued
from meshpass_agent.pki.trust import Learned, union
from meshpass_agent.runtime.store import Fields, Store

log = get_logger("store")

_ROOTS = "roots.json"
_CREDENTIAL = "credential.json"
_VERSION = 1
_GROUPS = ("from_ca", "bundle", "mesh", "retired")


class KeptRoots:
    """Stores the trust bundle that the agent has learned.

    It applies only to a mesh that shares a root with the configured ones.
    """

    def __init__(self, store: Store, configured: Certificates) -> None:
        self._store = store
        self._configured = configured

    def load(self) -> Learned:
        return self._store.load(_ROOTS, _VERSION, self._decode) or Learned()

    def save(self, learned: Learned) -> None:
        groups = {
            "configured": self._configured,
            **{name: getattr(learned, name) for name in _GROUPS},
        }
        texts = {name: _text(roots) for name, roots in groups.items()}
        revoked = learned.revoked and learned.revoked.fields()
        fields: Fields = {**texts, "generation": learned.generation, "revoked": revoked}
        if learned.jwt_bundles:
            fields["jwt_bundles"] = {name: jwks.decode() for name, jwks in learned.jwt_bundles}
        if learned.federation.roots:
            fields["federation"] = learned.federation.fields()
        self._store.save(_ROOTS, _VERSION, fields)

    def _decode(self, fields: Fields) -> Learned | None:
        from_ca, bundle, mesh, retired = (_certificates(fields, name) for name in _GROUPS)
        revoked = Revoked.of_fields(fields["revoked"]) if fields.get("revoked") else None
        learned = Learned(from_ca, bundle, mesh, retired, int(fields.get("generation", 0)), revoked)
        if stored := fields.get("jwt_bundles"):
            bundles = checked_bundles((name, jwks.encode()) for name, jwks in stored.items())
            learned = learned._replace(jwt_bundles=bundles)
        if stored := fields.get("federation"):
            learned = learned._replace(federation=Federation.of_fields(stored))
        known = union(
            _certificates(fields, "configured"), learned.from_ca, learned.mesh, learned.retired
        )
        if self._configured and set(known).isdisjoint(self._configured):
            log.info("the configured root is new, so the roots learned under the old are dropped")
            return None
        return learned


def load_credential(store: Store) -> Issued | None:
    def decode(fields: Fields) -> Issued:
        pair = KeyPair.parse(fields["chain"].encode(), fields["key"].encode(), "chain", "key")
        credential = Credential(pair, _certificates(fields, "roots"))
        if not math.isfinite(received := float(fields["received"])):
            raise ValueError("not a time")
        return Issued(credential, received)

    return store.load(_CREDENTIAL, _VERSION, decode)


def save_credential(store: Store, kept: Issued) -> None:
    pair, roots, *_ = kept.credential
    fields = {
        "received": kept.received,
        "key": pem.encode_key(pair.key).decode(),
        "chain": _text(pair.chain),
        "roots": _text(roots),
    }
    store.save(_CREDENTIAL, _VERSION, fields)


def erase_credential(store: Store) -> None:
    store.erase(_CREDENTIAL)


def _text(certificates: Certificates) -> str:
    return pem.encode(certificates).decode()


def _certificates(fields: Fields, name: str) -> Certificates:
    return pem.parse_certificates(fields[name].encode(), name) if fields[name] else ()
