"""Joins the identity's sources into the one value that all its consumers watch."""

import asyncio
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from meshpass._internal import pem
from meshpass._internal.certificates import starts_at
from meshpass._internal.clock import Clock, format_time
from meshpass._internal.credential import Certificates, Credential, Crls, KeyPair
from meshpass._internal.federation import Federation
from meshpass._internal.followed_files import FollowedFiles
from meshpass._internal.tasks import first_of
from meshpass._internal.watched import Watched, at_each_change
from meshpass_agent.identity import file_sources
from meshpass_agent.identity.rotation import CertificateRotation
from meshpass_agent.pki.mounted import MountedPaths
from meshpass_agent.pki.trust import Trust, union
from meshpass_agent.settings.identity import IdentitySettings

T = TypeVar("T")

_HEAD_START_SECONDS = 0.1  # a CA that is well needs less to sign


class ServedIdentity(NamedTuple):
    """The pair and the roots may come from different sources, and neither waits for the other."""

    pair: KeyPair | None = None
    roots: Certificates = ()
    extra_roots: Certificates = ()  # those of `roots` that are for workload traffic only
    crls: Crls = ()
    federation: Federation = Federation()

    @property
    def credential(self) -> Credential | None:
        if not (self.pair and self.roots):
            return None
        return Credential(self.pair, self.roots, self.crls, self.federation.roots)


class WorkloadIdentity:
    """A mounted file outranks the CA, even while it is bad: the operator meant it to be used."""

    def __init__(
        self,
        settings: IdentitySettings,
        mounted: MountedPaths | None,
        rotation: CertificateRotation | None,
        trust: Trust,
        clock: Clock,
    ) -> None:
        self.served = Watched(ServedIdentity())
        self._rotation = rotation
        self._trust = trust
        self._clock = clock
        self._pair: FollowedFiles[KeyPair] | None = None
        self._roots: FollowedFiles[Certificates] | None = None
        self._crls: FollowedFiles[Crls] | None = None
        if mounted:
            chain, key, roots, exclusive = mounted
            follow = file_sources.followed if exclusive else file_sources.followed_once_present
            self._pair = follow([chain, key], lambda: KeyPair.read(chain, key))
            self._roots = follow([roots], lambda: pem.read_certificates(roots))
        if settings.use_crl:
            crl = settings.crl_file
            self._crls = file_sources.followed([crl], lambda: pem.read_crls(crl))
        self._files = [files for files in (self._pair, self._roots, self._crls) if files]
        self._combine()

    async def run(self) -> None:
        inputs: list[Watched[Any]] = [self._trust.learned, *(files.latest for files in self._files)]
        async with asyncio.TaskGroup() as tasks:
            for files in self._files:
                tasks.create_task(files.follow())
            if self._rotation and not self._all_is_mounted():
                inputs.append(self._rotation.issued)
                mounted = self.served.wait_for(lambda _: self._all_is_mounted())
                tasks.create_task(first_of(mounted, self._rotation.run()))
            await at_each_change(self._combine, *inputs)

    async def head_start(self) -> None:
        """Work that would take the processor from the first certificate waits for this."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_HEAD_START_SECONDS if self._rotation else 0):
                await self.served.wait_for(lambda served: served.credential)

    def why_unready(self) -> str | None:
        pair, roots, *_ = self.served.value
        now = self._clock.now()
        if pair is None:
            fault = "there is no certificate yet"
        elif not roots:
            fault = "there are no roots yet"
        elif now >= pair.expiry:
            fault = f"the certificate expired at {format_time(pair.expiry)}"
        elif now < starts_at(pair.leaf):
            fault = (
                f"the certificate is not valid for another {starts_at(pair.leaf) - now:.0f} seconds"
            )
        else:
            return None
        causes = [files.problem for files in self._files]
        causes.append(self._rotation.outage.reason if self._rotation else None)
        return ": ".join(filter(None, [fault, "; ".join(filter(None, causes))]))

    def _all_is_mounted(self) -> bool:
        return _in_use(self._pair) and _in_use(self._roots)

    def _combine(self) -> None:
        issued = self._rotation.issued.value if self._rotation else None
        pair = _mounted_or(self._pair, issued.credential.pair if issued else None)
        own_roots = _mounted_or(self._roots, issued.credential.roots if issued else None)
        crls = _mounted_or(self._crls, ())
        # Roots without their CRLs would let a revoked peer in.
        roots = self._trust.for_workloads(own_roots) if own_roots and crls is not None else ()
        extra = union(roots, without=self._trust.for_control_plane(own_roots or ()))
        federation = self._trust.learned.value.federation
        self.served.set(ServedIdentity(pair, roots, extra, crls or (), federation))


def _in_use(files: FollowedFiles[Any] | None) -> bool:
    return files is not None and (files.latest.value is not None or files.problem is not None)


def _mounted_or(files: FollowedFiles[T] | None, otherwise: T | None) -> T | None:
    return files.latest.value if files and _in_use(files) else otherwise
