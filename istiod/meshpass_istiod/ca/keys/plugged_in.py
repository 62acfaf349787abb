"""An issuer that the operator supplies as files, usually by mounting the Secret `cacerts`."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from cryptography import x509

from meshpass._internal import pem
from meshpass._internal.clock import Clock
from meshpass._internal.credential import CRL_FILE
from meshpass._internal.errors import MeshpassError
from meshpass._internal.followed_files import FollowedFiles
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.tasks import first_of, wait_at_most
from meshpass_istiod.ca.keys.hsm.messages import HsmError
from meshpass_istiod.ca.keys.issuer import Issuer
from meshpass_istiod.ca.keys.issuer_files import (
    ALL_NAMES,
    OfferedIssuer,
    in_date,
    parse_offer,
    read_files,
    verified_crls,
)

log = get_logger("ca")


# Agents have a new root within this time.
SPREAD_SECONDS = 5
_RETRY_SECONDS = 5
_HSM_RETRY_SECONDS = 1

_RootIdentity = tuple[x509.Name, bytes]


def _identity_of(root: x509.Certificate) -> _RootIdentity:
    """A root that is renewed with its name and key vouches for the same certificates."""
    return root.subject, pem.public_key_of(root)


class PluggedIn:
    """Follows the operator's issuer files, and keeps the last good version."""

    def __init__(
        self,
        folder: Path,
        trust_domain: str,
        clock: Clock,
        *,
        roots_may_change: bool,
        verify: Callable[[Issuer], object] = bool,
    ) -> None:
        """Raises MeshpassError unless the files are good now. An HSM is asked only in `run`."""
        self.origin = str(folder)
        self._folder, self._verify = folder, verify
        self._trust_domain = trust_domain
        self._clock = clock
        self._roots_may_change = roots_may_change
        self._usable_at: dict[_RootIdentity, float] = {}
        self._in_date: list[object] = []  # as of the last reading
        self._hsm_files: dict[str, bytes] = {}  # the last that named a key in an HSM
        self._untried: OfferedIssuer | None = None
        self._trial: Issuer | MeshpassError | None = None  # the outcome for those files
        self._has_untried = asyncio.Event()
        self._crl_outage = Outage(log, "keeping the last good CRLs", "the CRLs are good again")
        self._files = FollowedFiles([folder / name for name in (*ALL_NAMES, CRL_FILE)], self._read)
        self.latest = self._files.latest
        self.latest.set(self._read())

    @property
    def problem(self) -> str | None:
        return self._files.problem or self._crl_outage.reason

    async def run(self) -> NoReturn:
        await first_of(self._files.follow(), self._retry(), self._try_in_hsm())

    async def _try_in_hsm(self) -> NoReturn:
        """Signs the trial certificates in a thread, and then has the files read again."""
        while True:
            await wait_at_most(self._untried and _HSM_RETRY_SECONDS, self._has_untried.wait())
            self._has_untried.clear()
            if offer := self._untried:
                trial: Issuer | MeshpassError
                try:
                    trial = await asyncio.to_thread(self._verified, offer)
                except MeshpassError as error:
                    trial = error
                if offer is self._untried:
                    self._trial = trial
                    self._untried = offer if isinstance(trial, HsmError) else None
                    self._files.load()

    async def _retry(self) -> NoReturn:
        """Files that were refused for their dates become good with no change to them.

        Only a date that has passed calls for that, as loading an RSA key blocks the event loop.
        """
        while True:
            await self._clock.sleep(_RETRY_SECONDS)
            if self.problem and in_date(self._folder, self._clock.now()) != self._in_date:
                self._files.load()

    def _verified(self, offer: OfferedIssuer) -> Issuer:
        issuer = offer.verified(self._trust_domain, self._clock.now())
        self._verify(issuer)
        return issuer

    def _issuer_in_files(self) -> Issuer | None:
        """None until the HSM has been asked about these files."""
        dated, self._in_date = self._in_date, in_date(self._folder, self._clock.now())
        files = read_files(self._folder)
        offer = parse_offer(files, self.origin, self._clock.now())
        if not offer.signer.hsm_key:
            self._hsm_files, self._untried = {}, None
            return self._verified(offer)
        if (files, dated) != (self._hsm_files, self._in_date):
            self._hsm_files, self._untried, self._trial = files, offer, None
            self._has_untried.set()
        if isinstance(self._trial, MeshpassError):
            raise self._trial.with_traceback(None)
        return self._trial

    def _read(self) -> Issuer | None:
        if not (issuer := self._issuer_in_files()):
            return self.latest.value
        if last := self.latest.value:
            issuer = self._succeeding(last, issuer)
        issuer = self._with_crls(issuer, last)
        if not last or issuer.certificate != last.certificate:
            log.info(
                "signing as %s, from %s", issuer.certificate.subject.rfc4514_string(), self.origin
            )
        return issuer

    def _succeeding(self, last: Issuer, new: Issuer) -> Issuer:
        """A workload must know a root before it meets a certificate under it."""
        before, after = (set(map(_identity_of, issuer.roots)) for issuer in (last, new))
        if before != after and not self._roots_may_change:
            raise MeshpassError(
                f"the roots in {self.origin} have changed",
                "Set ISTIO_MULTIROOT_MESH=true, or restart istiod, to take them.",
            )
        loop, anchor = asyncio.get_running_loop(), _identity_of(new.anchor)
        usable_at = self._usable_at | dict.fromkeys(after - before, loop.time() + SPREAD_SECONDS)
        wait = usable_at.get(anchor, 0) - loop.time()
        if wait > 0 and _identity_of(last.anchor) not in after:
            raise MeshpassError(
                f"{self.origin} drops the root in use, and workloads do not have the new one yet",
                "List both roots until every certificate has been renewed.",
            )
        self._usable_at = {root: when for root, when in usable_at.items() if root in after}
        if wait <= 0:
            return new
        loop.call_later(wait + 0.01, self._files.load)
        return replace(last, roots=new.roots)

    def _with_crls(self, issuer: Issuer, last: Issuer | None) -> Issuer:
        path = self._folder / CRL_FILE
        try:
            crls = verified_crls(pem.read_crls(path), issuer, path, self._clock.now())
        except MeshpassError as error:
            self._crl_outage.report(error)
            if last and not last.lacks_crls:
                return replace(issuer, crls=last.crls)
            return replace(issuer, crls=(), lacks_crls=True)
        self._crl_outage.clear()
        return replace(issuer, crls=crls, lacks_crls=False)
