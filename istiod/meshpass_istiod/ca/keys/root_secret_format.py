"""A root as Istio keeps it in a Secret, and beside it what a rotation adds."""

from base64 import b64decode, b64encode

from meshpass._internal import pem
from meshpass._internal.errors import MeshpassError
from meshpass_istiod.ca.keys.issuer import Issuer
from meshpass_istiod.ca.keys.issuer_files import GENERATED_MARK, parse_offer
from meshpass_istiod.ca.keys.keyring import Keyring
from meshpass_istiod.ca.keys.keyring_format import decode_keyring, encode_keyring
from meshpass_istiod.kube.api import Json

ROOT_SECRET = "istio-ca-secret"
CACERTS = "cacerts"
ORDER_SECRET = "meshpass-ca-order"  # a rotation's order, which may hold an issuer's key

_CERTIFICATE, _KEY, _ROOTS = "ca-cert.pem", "ca-key.pem", "root-cert.pem"
_KEYRING = "meshpass-keyring.json"
_VERSION_ANNOTATION = "meshpass.io/format-version"
_VERSION = "1"  # Istio's own layout, so a Secret with no annotation has it too


def secret_of(root: Issuer, name: str) -> Json:
    files = {
        _CERTIFICATE: root.roots_pem,
        _KEY: root.encode_key(pkcs8=False),
        _ROOTS: root.roots_pem,
        "cert-chain.pem": b"",
        "key.pem": b"",
        **({GENERATED_MARK: b""} if name == CACERTS else {}),
    }
    return {
        "metadata": {"name": name, "annotations": {_VERSION_ANNOTATION: _VERSION}},
        "type": "istio.io/ca-root",
        "data": {key: b64encode(content).decode() for key, content in files.items()},
    }


def with_keyring(secret: Json, keyring: Keyring) -> Json:
    """Istio's own keys always hold the signer, so that the mesh can go back to Istio."""
    files = {
        _CERTIFICATE: pem.encode([keyring.signer.certificate]),
        _KEY: keyring.signer.encode_key(pkcs8=False),
        _ROOTS: keyring.issuer.roots_pem,
        _KEYRING: encode_keyring(keyring),
    }
    encoded = {key: b64encode(content).decode() for key, content in files.items()}
    return secret | {"data": secret["data"] | encoded}


def copy_of(secret: Json) -> Json:
    """Returns the fields with which the same Secret can be created again."""
    kept = secret["metadata"].keys() & {"name", "labels", "annotations"}
    return secret | {"metadata": {field: secret["metadata"][field] for field in kept}}


def is_generated(secret: Json) -> bool:
    return GENERATED_MARK in secret.get("data", {})


def keyring_in(secret: Json, origin: str, now: float) -> Keyring:
    version = secret["metadata"].get("annotations", {}).get(_VERSION_ANNOTATION, _VERSION)
    if version != _VERSION:
        raise MeshpassError(
            f"{origin} has format version {version}, and this release reads version {_VERSION}",
            "Run the release that wrote it, or a later one.",
        )
    data = secret.get("data", {})
    files = {name: b64decode(data.get(name) or "") for name in (_CERTIFICATE, _KEY)}
    if _KEYRING not in data:
        return Keyring(_root_in(files, origin, now))
    keyring = decode_keyring(b64decode(data[_KEYRING]), f"{_KEYRING} in {origin}")
    if pem.encode([keyring.signer.certificate]) == files[_CERTIFICATE]:
        return keyring
    # Istio has renewed the root since, or the operator has put another there.
    root = _root_in(files, origin, now)
    retired = tuple(item for item in keyring.retired if item != root.certificate)
    return Keyring(
        root,
        generation=keyring.generation + 1,
        retired=retired,
        orders=keyring.orders,
        token_epoch=keyring.token_epoch,
        compromised_at=keyring.compromised_at,
    )


def _root_in(files: dict[str, bytes], origin: str, now: float) -> Issuer:
    try:
        if missing := [name for name, content in files.items() if not content]:
            raise MeshpassError(f"{origin} has no {' and no '.join(missing)}")
        # Istio leaves root-cert.pem as it was when it renews the root, and never reads it.
        offer = parse_offer(files | {_ROOTS: files[_CERTIFICATE]}, origin, now)
        if not (key := offer.signer.hsm_key):
            return offer.verified("cluster.local", now)
        # No trial is signed, as the Secret must be readable while the token is away.
        root = offer.signer.certificate
        if root.issuer != root.subject:
            raise MeshpassError(f"{offer.source} is not a self-signed root")
        return Issuer.of_root(root, key)
    except MeshpassError as error:
        raise MeshpassError(
            error.cause, error.remedy or "Restore it from a backup; it was left as it is."
        ) from None
