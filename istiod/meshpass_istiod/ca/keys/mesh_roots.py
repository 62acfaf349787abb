"""What agents are told about this mesh's roots."""

from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes

from meshpass._internal.credential import Certificates
from meshpass._internal.federation import Federation
from meshpass._internal.jwks import JwtBundles


class MeshRoots(NamedTuple):
    """The trust bundle, with what an agent needs to follow a rotation."""

    trusted: Certificates = ()
    retired: Certificates = ()
    signing: Certificates = ()  # an agent whose certificate is under another of them renews
    generation: int = 0  # orders the bundles of all replicas; 0 if istiod does not keep the keys
    wants_compliance: bool = False  # an agent then answers only once all its consumers follow
    compromised_at: int = 0  # as in the keyring; streams that it voids end after this bundle
    jwt_bundles: JwtBundles | None = None  # None until istiod has read the JWT keys
    extra: Certificates = ()  # from `caCertificates` entries that name the mesh's own trust domain
    federation: Federation | None = None


def id_of(root: x509.Certificate) -> str:
    return root.fingerprint(hashes.SHA256()).hex()[:16]


def ids_of(roots: Certificates) -> frozenset[str]:
    return frozenset(map(id_of, roots))
