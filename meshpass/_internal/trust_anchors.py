"""Rewrites a root as a trust anchor for Envoy's SPIFFE certificate validator.

That validator picks the roots by a certificate's first URI, and then lets any of its URIs match.
So another trust domain's CA could add one of our ids as a second URI. A name constraint on the
anchor refuses that. The validator also takes only anchors that name themselves as their issuer.

Nobody checks an anchor's own signature, so a copy with the same subject and key serves as well.
"""

from functools import lru_cache

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from meshpass._internal.certificates import UNREADABLE
from meshpass._internal.errors import MeshpassError

# This is no secret. A fixed key gives equal bytes for equal roots, so Envoy reloads nothing.
_SIGNER = bytes(32)
_KEPT = (x509.BasicConstraints, x509.KeyUsage, x509.ExtendedKeyUsage, x509.SubjectKeyIdentifier)
_KEY_TYPES = (rsa.RSAPublicKey, ec.EllipticCurvePublicKey, ed25519.Ed25519PublicKey)


@lru_cache(maxsize=256)
def trust_anchor(root: x509.Certificate, only_for: str | None) -> x509.Certificate:
    """With `only_for`, every URI under the anchor must be in that trust domain."""
    try:
        if only_for is None and root.issuer == root.subject:
            return root
        return _rewritten(root, only_for)
    except (*UNREADABLE, UnsupportedAlgorithm) as error:
        raise MeshpassError(f"a certificate cannot be used as a root: {error}") from None


def _rewritten(root: x509.Certificate, only_for: str | None) -> x509.Certificate:
    if not isinstance(key := root.public_key(), _KEY_TYPES):
        raise ValueError("its key is not RSA, ECDSA or Ed25519")
    serial = root.serial_number if 0 < root.serial_number < 2**159 else 1
    builder = x509.CertificateBuilder(
        root.subject, root.subject, key, serial, root.not_valid_before_utc, root.not_valid_after_utc
    )
    if root.version is x509.Version.v1:
        builder = builder.add_extension(x509.BasicConstraints(True, None), critical=True)
    constraints = None
    for item in root.extensions:
        if isinstance(item.value, x509.NameConstraints):
            constraints = item.value
        elif isinstance(item.value, _KEPT):
            builder = builder.add_extension(item.value, item.critical)
    if constraints := _narrowed(constraints, only_for) if only_for else constraints:
        builder = builder.add_extension(constraints, critical=True)
    return builder.sign(ed25519.Ed25519PrivateKey.from_private_bytes(_SIGNER), None)


def _narrowed(given: x509.NameConstraints | None, domain: str) -> x509.NameConstraints:
    """The root's own constraints stay in force, even if they leave this domain out."""
    permitted = [*((given and given.permitted_subtrees) or ())]
    excluded = [*((given and given.excluded_subtrees) or ())]
    uris = [name for name in permitted if isinstance(name, x509.UniformResourceIdentifier)]
    hosts = [name.value.lower() for name in uris]
    only = x509.UniformResourceIdentifier(domain)
    if hosts and not any(domain.endswith(x) if x[:1] == "." else domain == x for x in hosts):
        excluded.append(only)
    return x509.NameConstraints([*(x for x in permitted if x not in uris), only], excluded or None)
