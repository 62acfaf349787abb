"""Which roots are trusted and for what, and which identities are revoked.

Workloads trust their source's roots and discovery's latest bundle. The agent's own connections
trust the configured root, the CA's roots, and the bundle's roots that are marked as the mesh's.
A root that the bundle calls retired, or that was marked and has left it, is trusted for neither.
"""

from typing import NamedTuple, Self

from meshpass._internal import pem
from meshpass._internal.credential import Certificates
from meshpass._internal.federation import Federation
from meshpass._internal.jwks import JwtBundles
from meshpass._internal.revoked import Revoked
from meshpass._internal.watched import Watched


def union(*groups: Certificates, without: Certificates = ()) -> Certificates:
    """Joins sets of certificates in one order, so that equal sets make equal bytes."""
    roots = {root for group in groups for root in group}.difference(without)
    return tuple(sorted(roots, key=lambda root: pem.encode([root])))


class Bundle(NamedTuple):
    """A trust bundle from discovery. Only our istiod gives more than `roots`."""

    roots: Certificates
    mesh: Certificates = ()  # the marked part of them
    retired: Certificates = ()
    signing: Certificates = ()
    generation: int = 0
    wants_propagation: bool = False
    revoked: Revoked | None = None
    jwt_bundles: JwtBundles | None = None
    federation: Federation = Federation()


class Learned(NamedTuple):
    from_ca: Certificates = ()
    bundle: Certificates = ()
    mesh: Certificates = ()  # the marked part of the bundle
    retired: Certificates = ()
    generation: int = 0
    revoked: Revoked | None = None  # None until some server has sent a list
    jwt_bundles: JwtBundles | None = None
    federation: Federation = Federation()

    def is_ahead_of(self, bundle: Bundle) -> bool:
        return 0 < bundle.generation < self.generation

    def with_revoked(self, sent: Revoked | None) -> Self:
        """A replica that is behind may add identities to the list, and never takes one off."""
        if sent and self.revoked and sent.serial < self.revoked.serial:
            sent = self.revoked._replace(spiffe_ids=self.revoked.spiffe_ids | sent.spiffe_ids)
        return self._replace(revoked=sent or self.revoked)

    def with_bundle(self, bundle: Bundle) -> Self:
        if self.is_ahead_of(bundle):  # so only its extra roots are news
            return self._replace(bundle=union(union(bundle.roots, without=bundle.mesh), self.mesh))
        # A server that marks nothing says nothing about which roots are the mesh's.
        gone = self.mesh if bundle.mesh else ()
        # Nor does an extra root come back as one of them.
        back = bundle.mesh if bundle.generation else union(bundle.roots, bundle.mesh)
        return self._replace(
            bundle=union(bundle.roots, bundle.mesh),
            mesh=union(bundle.mesh),
            retired=union(self.retired, gone, bundle.retired, without=back),
            generation=bundle.generation,
            jwt_bundles=self._jwt_bundles_after(bundle),
        )

    def _jwt_bundles_after(self, bundle: Bundle) -> JwtBundles | None:
        """A server that sends none leaves them, unless it has rotated keys that may be stolen."""
        if bundle.jwt_bundles is None and bundle.generation <= self.generation:
            return self.jwt_bundles
        return bundle.jwt_bundles


class Trust:
    def __init__(self, learned: Learned) -> None:
        self.learned = Watched(learned)
        self.has_bundle = Watched(False)  # whether one has come since the agent started

    def learn_from_ca(self, roots: Certificates) -> None:
        self.learned.set(self.learned.value._replace(from_ca=union(roots)))

    def learn_bundle(self, bundle: Bundle) -> bool:
        """Returns whether the CA's roots may have changed in a way that it does not spell out."""
        before = self.learned.value
        after = before.with_bundle(bundle).with_revoked(bundle.revoked)
        after = after._replace(federation=bundle.federation)
        self.learned.set(after)
        self.has_bundle.set(True)
        if bundle.generation:
            return False
        if bundle.mesh:
            return after.mesh not in (before.mesh, before.from_ca)
        return union(before.from_ca, before.bundle) != union(after.from_ca, after.bundle)

    def for_workloads(self, source_roots: Certificates) -> Certificates:
        learned = self.learned.value
        return union(source_roots, learned.bundle, without=learned.retired)

    def for_control_plane(self, configured: Certificates) -> Certificates:
        learned = self.learned.value
        return union(configured, learned.from_ca, learned.mesh, without=learned.retired)
