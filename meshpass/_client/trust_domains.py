"""Makes each root vouch only for its own trust domain, though OpenSSL has one pool for all."""

import ssl
from contextlib import suppress

from cryptography import x509

from meshpass._internal import pem
from meshpass._internal.certificates import UNREADABLE, extension_value, trust_domain_of
from meshpass._internal.credential import Certificates, Credential
from meshpass._internal.errors import MeshpassError


def load_roots(context: ssl.SSLContext, credential: Credential) -> None:
    """A foreign root that is unusable, or mimics one of the mesh's CAs, harms only its domain."""
    context.load_verify_locations(cadata=pem.encode(credential.roots).decode())
    own = (*credential.roots, *credential.pair.chain[1:])
    for root in (root for _, roots in credential.federated for root in roots):
        with suppress(ssl.SSLError, *UNREADABLE):
            if not any(_could_be_taken_for(root, item) for item in own):
                context.load_verify_locations(cadata=pem.encode([root]).decode())


def verify_trust_domain(path: Certificates, credential: Credential) -> None:
    """`path` has been verified to one of the roots in the pool."""
    if path and credential.federated:
        domain = trust_domain_of(path[0])
        roots = dict(credential.federated).get(domain, credential.roots)
        if domain == trust_domain_of(credential.pair.leaf):
            roots = credential.roots
        if not any(item in roots for item in path):
            raise MeshpassError(f"the peer's root does not vouch for the trust domain {domain!r}")


def _could_be_taken_for(root: x509.Certificate, own: x509.Certificate) -> bool:
    """OpenSSL finds an issuer by its subject and key id, and tries only the first."""
    ids = {extension_value(x, x509.OID_SUBJECT_KEY_IDENTIFIER) for x in (root, own)}
    return _name_of(root) == _name_of(own) and (None in ids or len(ids) == 1)


def _name_of(certificate: x509.Certificate) -> str:
    return "".join(certificate.subject.rfc4514_string().lower().split())
