"""The trust bundle and the revoked identities that agents hand to their workloads."""

from meshpass._internal import pem
from meshpass._internal.credential import Certificates
from meshpass._internal.revoked import Revoked
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.resource import Resource
from meshpass._proto.root_bundle_pb2 import RootBundle
from meshpass_istiod.ca.keys.mesh_roots import MeshRoots


def root_bundle(mesh: MeshRoots, extra_roots: Certificates, revoked: Revoked | None) -> Resource:
    def texts(roots: Certificates) -> list[str]:
        return sorted({pem.encode([root]).decode() for root in roots})

    bundle = RootBundle(
        ca_certificates_pem=texts(mesh.trusted + mesh.extra + extra_roots),
        mesh_roots_pem=texts(mesh.trusted),
        retired_roots_pem=texts(mesh.retired),
        signing_roots_pem=texts(mesh.signing),
        generation=mesh.generation,
        wants_compliance=mesh.wants_compliance,
        revoked=revoked and revoked.fields(),
        takes_reports=True,
        federation=mesh.federation.fields() if mesh.federation else None,
    )
    for name, jwks in mesh.jwt_bundles or ():
        bundle.jwt_bundles.bundles.add(trust_domain=name, jwks=jwks)
    return Resource("roots", bundle, type_urls.ROOT_BUNDLE)
