"""Which roots are trusted, and for what.

Workloads trust their source's roots and discovery's latest bundle. The agent's own connections
trust the configured root, the CA's roots, and the bundle's roots that are marked as the mesh's.
A root that was marked and has left the bundle is retired, and is trusted for neither.
"""

from typing import NamedTuple, Self

from meshpass._internal import pem
from meshpass._internal.credential import Certificates
from meshpass._internal.watched import Watched


def union(*groups: Certificates, without: Certificates = ()) -> Certificates:
    """In one order whatever the source, so that equal sets make equal bytes."""
    roots = {root for group in groups for root in group}.difference(without)
    return tuple(sorted(roots, key=lambda root: pem.encode([root])))


class Learned(NamedTuple):
    from_ca: Certificates = ()
    bundle: Certificates = ()
    mesh: Certificates = ()  # the marked part of the bundle
    retired: Certificates = ()

    def with_bundle(self, bundle: Certificates, mesh: Certificates) -> Self:
        # A server that marks nothing says nothing about which roots are the mesh's.
        gone = self.mesh if mesh else ()
        return self._replace(
            bundle=union(bundle, mesh),
            mesh=union(mesh),
            retired=union(self.retired, gone, without=union(bundle, mesh)),
        )


class Trust:
    def __init__(self, learned: Learned) -> None:
        self.learned = Watched(learned)

    def learn_from_ca(self, roots: Certificates) -> None:
        self.learned.set(self.learned.value._replace(from_ca=union(roots)))

    def learn_bundle(self, bundle: Certificates, mesh: Certificates) -> bool:
        """Returns whether the CA's roots may have changed, so that a renewal is due."""
        before = self.learned.value
        after = before.with_bundle(bundle, mesh)
        self.learned.set(after)
        if mesh:
            return after.mesh not in (before.mesh, before.from_ca)
        return union(before.from_ca, before.bundle) != union(after.from_ca, after.bundle)

    def for_workloads(self, source_roots: Certificates) -> Certificates:
        learned = self.learned.value
        return union(source_roots, learned.bundle, without=learned.retired)

    def for_control_plane(self, configured: Certificates) -> Certificates:
        learned = self.learned.value
        return union(configured, learned.from_ca, learned.mesh, without=learned.retired)
