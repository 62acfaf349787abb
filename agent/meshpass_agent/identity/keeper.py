"""Builds the identity's parts from the settings, and runs them."""

import asyncio
import random
from collections.abc import Awaitable, Sequence
from pathlib import Path
from typing import NoReturn

from meshpass._internal import rpc
from meshpass._internal.backoff import Backoff
from meshpass._internal.clock import Clock, format_time
from meshpass._internal.credential import KeyPair
from meshpass._internal.errors import MeshpassError
from meshpass._internal.followed_files import FollowedFiles, next_look
from meshpass._internal.logs import get_logger
from meshpass._internal.watched import Watched, at_each_change
from meshpass_agent.control_plane.certificates import OwnCertificate
from meshpass_agent.control_plane.dialer import Dialer
from meshpass_agent.control_plane.targets import DialTarget
from meshpass_agent.control_plane.token import TokenFile
from meshpass_agent.identity import kept
from meshpass_agent.identity.bundle_propagation import BundlePropagation, is_superseded, why_behind
from meshpass_agent.identity.ca_client import CaClient
from meshpass_agent.identity.expiries import export_expiries
from meshpass_agent.identity.jwt_svids import JwtSvids
from meshpass_agent.identity.revocations import RevocationFollower
from meshpass_agent.identity.root_stream import RootStream
from meshpass_agent.identity.rotation import CertificateRotation, Issued
from meshpass_agent.identity.workload import WorkloadIdentity
from meshpass_agent.pki.reply import verify_dns_names, verify_identity
from meshpass_agent.pki.root_files import read_configured_roots
from meshpass_agent.pki.trust import Bundle, Trust
from meshpass_agent.plan.start_plan import StartPlan
from meshpass_agent.runtime.store import Store

log = get_logger("identity")


class IdentityKeeper:
    """Owns certificate rotation, the trust bundle and revocations, and runs their tasks."""

    def __init__(self, plan: StartPlan, store: Store, clock: Clock) -> None:
        self._plan = plan
        self._settings = plan.config.identity
        self._store = store
        self._clock = clock
        self._token = TokenFile(plan.config.token_path)
        self._configured = plan.configured_roots()
        self._kept_roots = kept.KeptRoots(store, self._configured)
        self._trust = Trust(self._kept_roots.load())
        self._saved = self._trust.learned.value
        self._bundle = Watched(Bundle(()))
        self.propagation = BundlePropagation()
        self.propagation.checks.append(self._why_behind)
        self._spare: KeyPair | None = None  # it proves the identity once a wrong clock is set
        self._last_pair: KeyPair | None = None
        self._own = plan.ca and OwnCertificate(plan.config, self._token, self._issued_pair)
        self.discovery = self._dialer(plan.discovery)
        self._ca_sends_list = Watched(False)
        self._rotation = plan.ca and self._new_rotation(plan.ca)
        self.workload = WorkloadIdentity(
            self._settings, plan.mounted, self._rotation, self._trust, clock
        )
        # A CA at another address says nothing about discovery, which may be Istio's.
        is_one_server = plan.ca and plan.ca.addresses == plan.discovery.addresses
        self.revocations = RevocationFollower(
            self._trust,
            self.workload.served,
            self._ca_sends_list if is_one_server else Watched(False),
            is_followed=self._settings.follow_root_bundle,
        )
        self.jwt_svids = JwtSvids(self._dialer(plan.ca or plan.discovery), self._trust, clock)
        export_expiries(self.workload.served, self._token, clock)
        if not self._settings.keep_credential:
            kept.erase_credential(store)

    def _dialer(self, target: DialTarget) -> Dialer:
        connection = self._plan.config.connection
        return Dialer(target, connection, self._token, self._trust, self._clock, self._own)

    def _issued_pair(self) -> KeyPair | None:
        issued = self._rotation.issued.value if self._rotation else None
        pair, now = issued.credential.pair if issued else None, self._clock.now()
        if self._spare and self._spare.is_valid_at(now) and not (pair and pair.is_valid_at(now)):
            return self._spare
        if pair or self._plan.config.has_output_files():
            return pair
        return self._spare  # a CA may renew it, though it has expired

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.workload.run())
            tasks.create_task(self._keep_roots())
            tasks.create_task(self.revocations.run())
            tasks.create_task(self.jwt_svids.run())
            if self._settings.follow_root_bundle:
                tasks.create_task(self._follow_root_bundle())
            if rotation := self._rotation:
                tasks.create_task(at_each_change(lambda: self._adopt(rotation), rotation.issued))
                tasks.create_task(self._follow_signer(rotation))
                tasks.create_task(self._retry_with_each_new_token(rotation))
                tls = self._plan.ca and self._plan.ca.tls
                if tls and not (tls.pinned or self._plan.config.is_output(tls.roots.parent)):
                    tasks.create_task(_renew_when_changed(tls.roots, rotation))

    async def renew(self) -> None:
        """Waits for a new certificate, and raises the error if the CA refuses the agent."""
        assert self._rotation is not None
        await self._rotation.renew()

    def save_again(self) -> None:
        """Writes all that the store should hold, as after its folder was deleted."""
        self._kept_roots.save(self._trust.learned.value)
        if self._rotation:
            self._adopt(self._rotation)

    async def until_bundle(self) -> None:
        """Waits until discovery has sent the trust bundle and the revoked identities."""
        if self._settings.follow_root_bundle:
            await self._trust.has_bundle.wait_for(bool)
            revoked = self._trust.learned.value.revoked
            await self.revocations.state.wait_for(lambda state: state.revoked == revoked)

    def _new_rotation(self, ca: DialTarget) -> CertificateRotation:
        client = CaClient(self._dialer(ca), self._settings, self._plan.node.id, self._ca_sends_list)
        # Programs may still hold what an earlier run wrote, so this is no new workload.
        had_files = self._plan.config.has_output_files()

        def sign(csr: str) -> Awaitable[Sequence[str]]:
            is_renewal = had_files or rotation.issued.value is not None
            return client.sign(csr, is_renewal, self._kept_in(ca))

        rotation = CertificateRotation(sign, self._settings, self._clock, random.Random())
        if self._settings.keep_credential and (issued := kept.load_credential(self._store)):
            try:
                self._verify_kept(issued)
            except MeshpassError as error:
                log.warning("not using the kept certificate: %s", error)
            else:
                expiry = format_time(issued.credential.pair.expiry)
                log.info("using the kept certificate, valid until %s", expiry)
                rotation.issued.set(issued)
        return rotation

    def _kept_in(self, ca: DialTarget) -> str:
        """istiod is told at the first CSR, so that a rotation knows who will need a new token."""
        if not (ca.tls and self._own and self._own.replaces_token()):
            return ""
        return rpc.KEPT_ON_DISK if self._plan.config.keeps_key_on_disk else rpc.KEPT_IN_MEMORY

    def _verify_kept(self, issued: Issued) -> None:
        pair, roots, *_ = issued.credential
        verify_identity(pair.leaf, self._settings)
        if set(roots).isdisjoint(self._trust.for_control_plane(self._configured)):
            raise MeshpassError("it is from another mesh than the configured root's")
        self._spare = pair
        if not pair.is_valid_at(self._clock.now()):
            raise MeshpassError(f"it is not valid now; its end is {format_time(pair.expiry)}")
        verify_dns_names(pair.leaf, self._settings)

    def _adopt(self, rotation: CertificateRotation) -> None:
        if issued := rotation.issued.value:
            if issued.credential.pair != self._last_pair:
                self._spare, self._last_pair = self._last_pair, issued.credential.pair
            self._trust.learn_from_ca(issued.credential.roots)
            if self._settings.keep_credential:
                kept.save_credential(self._store, issued)

    async def _follow_root_bundle(self) -> None:
        await self.workload.head_start()
        # A revoked identity learns of it by a refusal, and must not go on with cached tokens.
        on_refusal = self.jwt_svids.cache.clear
        await RootStream(
            self.discovery, self._plan.node, self._learn_bundle, self.propagation, on_refusal
        ).run()

    def _learn_bundle(self, bundle: Bundle) -> None:
        if self._trust.learn_bundle(bundle) and self._rotation:
            self._rotation.renew_now()
        if not self._trust.learned.value.is_ahead_of(bundle):
            self._bundle.set(bundle)

    async def _follow_signer(self, rotation: CertificateRotation) -> NoReturn:
        """A CA that signs under the old root again is asked less and less often."""
        changed, backoff = asyncio.Event(), Backoff(1, 60)
        with self._bundle.waking(changed), rotation.issued.waking(changed):
            while True:
                changed.clear()
                issued = rotation.issued.value
                if issued and is_superseded(issued.credential.pair, self._bundle.value):
                    rotation.renew_now()
                    await rotation.issued.changed_from(issued)
                    await self._clock.sleep(backoff.next_delay())
                else:
                    backoff.reset()
                    await changed.wait()

    async def _retry_with_each_new_token(self, rotation: CertificateRotation) -> NoReturn:
        """Whoever replaces a refused token should not wait out a minute's back-off."""
        seen = self._token.authorization()
        while True:
            await next_look()
            if rotation.is_fetching and (token := self._token.authorization()) != seen:
                seen = token
                rotation.retry_now()

    def _why_behind(self, bundle: Bundle) -> str | None:
        if self._saved != self._trust.learned.value:
            return "the roots are not in the store yet"
        if self._rotation and self._rotation.is_fetching:
            return "a certificate is on its way"  # and may be under either root
        return why_behind(self.workload.served.value, bundle, "the agent")

    async def _keep_roots(self) -> None:
        while True:
            learned = await self._trust.learned.changed_from(self._saved)
            await asyncio.to_thread(self._kept_roots.save, learned)
            self._saved = learned


async def _renew_when_changed(path: Path, rotation: CertificateRotation) -> None:
    """A new configured root hints at a new CA, and only the CA's reply can make it a workload's."""
    roots = FollowedFiles([path], lambda: read_configured_roots(path))
    roots.load()

    async def renew() -> None:
        while True:
            await roots.latest.changed_from(roots.latest.value)
            rotation.renew_now()

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(renew())
        await roots.follow()
