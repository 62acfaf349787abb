"""What the CA signs with, and which roots are this mesh's, wherever they are kept."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NoReturn, Protocol

from meshpass._internal.credential import Certificates
from meshpass._internal.logs import get_logger
from meshpass._internal.tasks import first_of, forever
from meshpass._internal.watched import Watched, at_each_change
from meshpass_istiod.ca.keys.hsm_monitor import HsmMonitor
from meshpass_istiod.ca.keys.issuer import Issuer
from meshpass_istiod.ca.keys.keyring import Keyring
from meshpass_istiod.ca.keys.mesh_roots import MeshRoots

log = get_logger("ca")


class IssuerSource(Protocol):
    """A place from which the issuer is loaded, and which is followed for changes."""

    origin: str  # as messages call it
    latest: Watched[Issuer | None]  # the last good one

    @property
    def problem(self) -> str | None:
        """Why the newest state of the source is not in use."""

    async def run(self) -> NoReturn: ...


class FixedIssuer:
    """An issuer that never changes, or none where istiod is not the CA."""

    problem = None

    def __init__(self, issuer: Issuer | None, origin: str) -> None:
        self.origin = origin
        self.latest = Watched(issuer)

    async def run(self) -> NoReturn:
        await forever()


class KeyringSource(ABC):
    """A source whose keys istiod keeps itself, and so can rotate."""

    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.keyring: Watched[Keyring | None] = Watched(None)
        self.latest: Watched[Issuer | None] = Watched(None)

    @abstractmethod
    async def change(self, change: Callable[[Keyring], Keyring]) -> None:
        """Store what `change` makes of the stored keyring, with no other writer in between."""

    def adopt(self, keyring: Keyring) -> None:
        last = self.keyring.value
        if last and last.compromised_at < keyring.compromised_at:
            log.warning("the keys were compromised: no earlier certificate or mesh token is taken")
        if keyring.rotation.id and not (last and last.step is keyring.step):
            aborted = ", as it was aborted" * keyring.rotation.is_aborted
            log.info("the root's rotation is %s%s", keyring.step, aborted)
        if not (last and last.signer.certificate == keyring.signer.certificate):
            subject = keyring.signer.certificate.subject.rfc4514_string()
            log.info("signing as %s, from %s", subject, self.origin)
        if last and (uri := last.other and last.other.key_uri) and not keyring.other:
            log.info("the key %s is no longer in use, and stays on its token", uri)
        self.keyring.set(keyring)
        self.latest.set(keyring.issuer)


class Keys:
    """The current issuer and trust bundle, as values that the rest of istiod watches."""

    def __init__(self, source: IssuerSource, mounted_roots: Watched[Certificates]) -> None:
        """`mounted_roots` are those behind a mounted serving certificate."""
        self.source = source
        self.issuer = source.latest
        self.keyring: Watched[Keyring | None] = (
            source.keyring if isinstance(source, KeyringSource) else Watched(None)
        )
        self.roots: Watched[Certificates] = Watched(())
        self.mesh_roots = Watched(MeshRoots())
        self.hsm = HsmMonitor(self.issuer, self.keyring)
        self._mounted_roots = mounted_roots
        self._combine()

    @property
    def compromised_at(self) -> int:
        return keyring.compromised_at if (keyring := self.keyring.value) else 0

    def serial_secrets(self) -> list[bytes]:
        """During a rotation, certificates of both issuers are in use."""
        keyring = self.keyring.value
        issuers = (self.issuer.value, keyring.other if keyring else None)
        return [item.serial_secret for item in issuers if item]

    async def run(self) -> None:
        await first_of(
            self.source.run(),
            self.hsm.run(),
            at_each_change(self._combine, self.issuer, self.keyring, self._mounted_roots),
        )

    def why_unready(self) -> str | None:
        if self.roots.value:
            return self.hsm.why_unready()
        return ": ".join(filter(None, [f"{self.source.origin} is not loaded", self.source.problem]))

    def _combine(self) -> None:
        """With a CA of our own, the serving certificate's root vouches for no workload."""
        issuer = self.issuer.value
        self.roots.set(issuer.roots if issuer else self._mounted_roots.value)
        keyring = self.keyring.value
        self.mesh_roots.set(keyring.mesh_roots if keyring else MeshRoots(self.roots.value))
