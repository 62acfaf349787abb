"""A root's rotation, as a state machine with no I/O.

    ANNOUNCING  every replica hands out both roots
    SPREADING   every workload trusts both
    SWITCHING   every replica signs under the new one
    RENEWING    every workload has a certificate under it
    RETIRING    every connected workload has dropped the old one

A step ends when what stands beside it is true. Each has a generation of its own, and a workload's
answer counts for that generation alone. Replicas go first, so that no late reply can undo it.

Keys that are compromised get none of that care. One write replaces and retires them all, and the
rotation begins at RETIRING.
"""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Self

from meshpass._internal import pem
from meshpass._internal.certificates import expires_at, starts_at
from meshpass._internal.credential import Certificates
from meshpass._internal.errors import MeshpassError
from meshpass_istiod.ca.keys.hsm.messages import HsmError
from meshpass_istiod.ca.keys.issuer import BACKDATE_SECONDS, Issuer
from meshpass_istiod.ca.keys.mesh_roots import MeshRoots

_MOST_RETIRED = 32

Outcomes = tuple[tuple[str, str], ...]  # the last orders' ids, each with its refusal, if any


class Step(StrEnum):
    """A step of a rotation. The module's docstring says what ends each."""

    ANNOUNCING = "announcing"
    SPREADING = "spreading"
    SWITCHING = "switching"
    RENEWING = "renewing"
    RETIRING = "retiring"
    DONE = "done"

    @property
    def counts_workloads(self) -> bool:
        return self in (Step.SPREADING, Step.RENEWING, Step.RETIRING)


_NEXT = dict(zip(Step, list(Step)[1:], strict=False))


@dataclass(frozen=True)
class RootRotation:
    """The state of the current rotation, or of the last."""

    id: int = 0  # the generation at which it began
    step: Step = Step.DONE
    since: float = 0
    is_forced: bool = False
    is_aborted: bool = False
    keeps_root: bool = False  # only the issuer under it changes
    left_behind: tuple[str, ...] = ()  # some of those that it was forced past
    is_compromised: bool = False

    @property
    def waits_for_neighbours(self) -> bool:
        """Whether it stands still if another control plane turns up with the old root."""
        return not (self.is_forced or self.is_aborted or self.step in (Step.RETIRING, Step.DONE))


@dataclass(frozen=True)
class Keyring:
    """The CA's keys and the state of their rotation. Each transition returns a new keyring."""

    signer: Issuer
    other: Issuer | None = None  # the one to come, and then the one to go
    rotation: RootRotation = RootRotation()
    generation: int = 1
    retired: Certificates = ()
    withdrawn: Certificates = ()  # by an abort; unlike the retired, these may be tried again
    orders: Outcomes = ()
    token_epoch: int = 0  # the id of the last rotation that voided the mesh tokens
    compromised_at: int = 0  # the id of the last that voided every certificate too

    @property
    def step(self) -> Step:
        return self.rotation.step

    @cached_property
    def issuer(self) -> Issuer:
        """The signer, with every root that its certificates' holders are to trust."""
        others = self.other.roots if self.other else ()
        return replace(self.signer, roots=tuple(dict.fromkeys(self.signer.roots + others)))

    @cached_property
    def mesh_roots(self) -> MeshRoots:
        return MeshRoots(
            self.issuer.roots,
            self.retired + self.withdrawn,
            # A renewal now could reach a replica that still signs under the other root.
            () if self.step is Step.SWITCHING else self.signer.roots,
            self.generation,
            self.step.counts_workloads,
            self.compromised_at,
        )

    @property
    def spares_tokens_in_use(self) -> bool:
        rotation = self.rotation
        is_voiding = self.token_epoch == rotation.id and self.step is not Step.DONE
        return is_voiding and not rotation.is_compromised

    @property
    def target(self) -> Issuer:
        """The one that signs when the rotation is over."""
        return self.other if self.other and self._is_early else self.signer

    @property
    def outgoing(self) -> Issuer | None:
        return self.signer if self._is_early else self.other

    @property
    def _is_early(self) -> bool:
        return self.step in (Step.ANNOUNCING, Step.SPREADING)

    def why_held(self, now: float) -> str | None:
        """No step moves to a root that is not valid now, or drops the old key in its favour."""
        if self.other and (fault := self.target.why_untimely(now)):
            return f"the rotation cannot go on: {fault}"
        return None

    def begin(
        self, new: Issuer, now: float, *, must_bridge: bool = False, is_forced: bool = False
    ) -> Self:
        old = self.signer
        if self.step is not Step.DONE:
            raise MeshpassError("a rotation is under way", "Wait for its end, or abort it.")
        _verify_timely(new, now)
        if _keys_of(new.path) & (_keys_of(self.retired) - _keys_of(old.path)):
            raise MeshpassError("the issuer is under a root that this mesh has retired")
        # Its file may list the old root too, as a rotation by hand needs.
        new = self._as_successor(new, (*old.roots, *self.retired), now, is_forced=is_forced)
        if must_bridge and now < old.expiry and not new.is_verified_by(old.roots, now):
            raise MeshpassError(
                "the present issuer may not sign another CA, so an agent that knows only the "
                "present root could not verify istiod afterwards",
                "Give every agent a root file with the new root too, and use --force.",
            )
        withdrawn = tuple(root for root in self.withdrawn if root not in new.roots)
        begun = replace(self, other=new, withdrawn=withdrawn)._at(Step.ANNOUNCING, now)
        keeps_root = new.anchor == old.anchor
        return replace(
            begun,
            rotation=RootRotation(begun.generation, Step.ANNOUNCING, now, keeps_root=keeps_root),
        )

    def begin_compromised(self, new: Issuer, now: float) -> Self:
        """Replaces all keys at any step, as a pending key was stored beside the stolen one."""
        _verify_timely(new, now)
        exposed = (*self.signer.path, *(self.other.path if self.other else ()), *self.withdrawn)
        if _keys_of(new.path) & _keys_of((*exposed, *self.retired)):
            raise MeshpassError(
                "the issuer is under a root that this mesh has used, so certificates from the "
                "compromised key would stay valid",
                "Give one under another root, or use --self-signed.",
            )
        gone = tuple(root for root in (*self.withdrawn, *self.issuer.roots) if root != new.anchor)
        new = self._as_successor(new, (*gone, *self.retired), now, is_forced=True)
        begun = self._at(Step.RETIRING, now).generation
        return replace(
            self,
            signer=new,
            other=None,
            rotation=RootRotation(begun, Step.RETIRING, now, is_compromised=True),
            generation=begun,
            retired=_recent(self.retired + gone),
            withdrawn=(),
            token_epoch=begun,
            compromised_at=begun,
        )

    def _as_successor(
        self, new: Issuer, ending: Certificates, now: float, *, is_forced: bool
    ) -> Issuer:
        """Roots are compared by key, as one that is issued again vouches for the same."""
        keys = _keys_of(ending)
        roots = (x for x in new.roots if x == new.anchor or pem.public_key_of(x) not in keys)
        new = replace(new, roots=tuple(roots))
        try:
            return new.bridged_from(self.signer, now)
        except HsmError as error:
            if is_forced:  # a mesh must be able to leave an HSM that is lost for good
                return new
            raise HsmError(
                f"the present issuer must cross-sign the next root: {error}",
                "If that key is lost, use --force, and give every agent the new root file.",
            ) from None

    def voiding_tokens(self) -> Self:
        """Voids the mesh tokens once per rotation, so following it again spares newer tokens."""
        return replace(self, token_epoch=max(self.token_epoch, self.rotation.id))

    def advance(self, now: float, left_behind: tuple[str, ...] = ()) -> Self:
        names = tuple(dict.fromkeys(self.rotation.left_behind + left_behind))
        return replace(self, rotation=replace(self.rotation, left_behind=names))._enter(
            _NEXT[self.step], now
        )

    def abort(self, now: float) -> Self:
        """Go back to the old root, as carefully as the mesh left it."""
        if self.rotation.is_aborted and self.step is not Step.DONE:
            return self
        if self.step is Step.DONE:
            raise MeshpassError("no rotation is under way")
        if self.step is Step.RETIRING:
            raise MeshpassError("it is too late to abort: the old root has been retired")
        aborted = replace(self, rotation=replace(self.rotation, is_aborted=True, is_forced=False))
        has_signed = self.step in (Step.SWITCHING, Step.RENEWING)
        if has_signed and self.other:
            _verify_timely(self.other, now)
        return aborted._enter(Step.SWITCHING if has_signed else Step.RETIRING, now)

    def numbered_at(self, now: float, last: "Keyring") -> Self:
        """Takes its generation from that time instead, if it has a newer one than `last`."""
        if self.generation == last.generation:
            return self
        new = max(last.generation + 1, int(now * 1000))
        rotation_id, token_epoch, compromised_at = (
            new if number == self.generation else number
            for number in (self.rotation.id, self.token_epoch, self.compromised_at)
        )
        return replace(
            self,
            generation=new,
            rotation=replace(self.rotation, id=rotation_id),
            token_epoch=token_epoch,
            compromised_at=compromised_at,
        )

    def forced(self) -> Self:
        return replace(self, rotation=replace(self.rotation, is_forced=True))

    def _enter(self, step: Step, now: float) -> Self:
        moved = self._at(step, now)
        if step is Step.SWITCHING and self.other:
            return replace(moved, signer=self.other, other=self.signer)
        if step is Step.RETIRING and self.other:
            gone = tuple(root for root in self.other.roots if root not in self.signer.roots)
            if self.rotation.is_aborted:
                return replace(moved, other=None, withdrawn=_recent(self.withdrawn + gone))
            return replace(moved, other=None, retired=_recent(self.retired + gone))
        return moved

    def _at(self, step: Step, now: float) -> Self:
        # By the clock, so that generations still grow after a backup has been restored.
        generation = max(self.generation + 1, int(now * 1000))
        rotation = replace(self.rotation, step=step, since=now)
        return replace(self, rotation=rotation, generation=generation)


def fraction_left(issuer: Issuer, now: float) -> float:
    """Returns the fraction of its root's lifetime that remains."""
    start, end = starts_at(issuer.anchor) + BACKDATE_SECONDS, expires_at(issuer.anchor)
    return (end - now) / max(end - start, 1)


def _verify_timely(issuer: Issuer, now: float) -> None:
    if fault := issuer.why_untimely(now):
        raise MeshpassError(fault, "Check istiod's clock.")


def _keys_of(certificates: Certificates) -> set[bytes]:
    return set(map(pem.public_key_of, certificates))


def _recent(roots: Certificates) -> Certificates:
    return roots[-_MOST_RETIRED:]
