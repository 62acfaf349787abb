"""What the CA signs with, and which roots are this mesh's, wherever they are kept."""

from typing import NoReturn, Protocol

from meshpass._internal.credential import Certificates
from meshpass._internal.tasks import first_of, forever
from meshpass._internal.watched import Watched, at_each_change
from meshpass_istiod.ca.issuer import Issuer


class IssuerSource(Protocol):
    origin: str  # as messages call it
    latest: Watched[Issuer | None]  # the last good one

    @property
    def problem(self) -> str | None:
        """Why the newest state of the source is not in use."""

    async def run(self) -> NoReturn: ...


class FixedIssuer:
    problem = None

    def __init__(self, issuer: Issuer | None, origin: str) -> None:
        self.origin = origin
        self.latest = Watched(issuer)

    async def run(self) -> NoReturn:
        await forever()


class Keys:
    def __init__(self, source: IssuerSource, mounted_roots: Watched[Certificates]) -> None:
        """`mounted_roots` are those behind a mounted serving certificate."""
        self.source = source
        self.issuer = source.latest
        self.roots: Watched[Certificates] = Watched(())
        self._mounted_roots = mounted_roots
        self._combine()

    async def run(self) -> None:
        await first_of(
            self.source.run(), at_each_change(self._combine, self.issuer, self._mounted_roots)
        )

    def why_unready(self) -> str | None:
        if self.roots.value:
            return None
        return ": ".join(filter(None, [f"{self.source.origin} is not loaded", self.source.problem]))

    def _combine(self) -> None:
        """With a CA of our own, the serving certificate's root vouches for no workload."""
        issuer = self.issuer.value
        self.roots.set(issuer.roots if issuer else self._mounted_roots.value)
