"""Gives a rotation its order, and shows how it goes."""

import asyncio
import time
from collections.abc import AsyncIterator
from pathlib import Path

from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import printable
from meshpass_cli.ca.wording import STEPS, holding_up, token_needs
from meshpass_istiod.admin.mesh_status import MeshStatus
from meshpass_istiod.admin.remote import MeshClient
from meshpass_istiod.ca.keys.hsm.uri import Pkcs11Uri
from meshpass_istiod.ca.keys.issuer import Issuer
from meshpass_istiod.ca.keys.issuer_files import parse_offer, read_files
from meshpass_istiod.ca.keys.keyring import RootRotation, Step
from meshpass_istiod.ca.rotation.key_changes import SOFTWARE
from meshpass_istiod.ca.rotation.orders import HsmIssuer, Order
from meshpass_istiod.ca.rotation.progress import Progress

_LOOK_SECONDS = 0.2
_NOTEWORTHY_SECONDS = 7  # longer than a step takes in a mesh that is well
_LEAST_FOR_AN_ORDER = 30  # a dead leader's Lease must run out first
_AFTER_A_THEFT = (
    "Nothing was voided. Move to another root by hand, and restart every istiod and workload."
)
_TOKENS_BY_HAND = (
    "Mesh tokens stay valid under a root that you replace by hand. To void them, stop every "
    "istiod, and delete token-key.json and root-cert.pem from its state directory."
)


class RotationCommand:
    """One run of `meshpass ca rotate`: it gives the order, and prints each step."""

    def __init__(self, mesh: MeshClient, seconds: float, *, is_extended: bool = False) -> None:
        """If `is_extended`, the time counts from the end of the waits that agents announce."""
        self._mesh = mesh
        self._is_extended = is_extended
        self._extension = 0.0
        self._seconds = seconds
        self._started = time.monotonic()
        self._id = 0
        self._last: MeshStatus | None = None
        self._changes_nothing = False

    async def order(
        self, issuer: Path | None, key: str | None = None, *, has_state_dir: bool, **wishes: bool
    ) -> None:
        """Returns once istiod has carried it out."""
        token = None if key in (None, SOFTWARE) else Pkcs11Uri.of_token(key or "", "--key")
        mesh_status = await self._mesh.mesh_status()
        server = next(
            (item for item in mesh_status.servers if item.cannot_rotate), mesh_status.newest
        )
        has_tokens = has_state_dir or _has_mesh_tokens(mesh_status)
        if server.cannot_rotate:
            remedies = [_AFTER_A_THEFT] if wishes["compromised"] else []
            if has_tokens and not wishes["abort"]:
                remedies.append(_TOKENS_BY_HAND)
            raise MeshpassError(server.cannot_rotate, " ".join(remedies))
        if not server.progress:
            raise MeshpassError(f"istiod is not ready: {server.problems[0]}")
        new = _issuer_in(issuer, server.trust_domains[0]) if issuer else None
        if token or isinstance(new, HsmIssuer):
            _verify_all_have_a_module(mesh_status)
        order = Order.new(server.progress.generation, new, str(token or key or ""), **wishes)
        if order.compromised or (has_tokens and not order.abort):
            verify_all_can_void(mesh_status)
        await self._mesh.give(order)
        taken = await self._progress_that_takes(order)
        self._id = taken.rotation.id
        await self._until_token_keys_are_of(taken.token_epoch or 0)
        earlier = server.progress.rotation
        if earlier.step is not Step.DONE and earlier.id == self._id and not order.abort:
            self._say("a rotation was already under way, so this follows it and makes no new key")
        elif earlier.id == self._id and earlier.step is Step.DONE:
            self._changes_nothing = taken.token_epoch == server.progress.token_epoch

    async def _progress_that_takes(self, order: Order) -> Progress:
        problems: list[str] = []
        async for mesh_status in self._statuses(max(self._seconds, _LEAST_FOR_AN_ORDER)):
            problems = [problem for item in mesh_status.servers for problem in item.problems]
            for progress in (item.progress for item in mesh_status.servers):
                if progress and order.id in progress.orders:
                    if refusal := progress.orders[order.id]:
                        raise MeshpassError(refusal)
                    return progress
        raise MeshpassError(
            ": ".join(["no istiod has taken the order yet", *problems[:1]]),
            "It stays until one does; see 'meshpass ca status'.",
        )

    async def _until_token_keys_are_of(self, epoch: int) -> None:
        """From then on, a new token works at every replica."""
        behind = ""
        async for mesh_status in self._statuses(max(self._seconds, _LEAST_FOR_AN_ORDER)):
            late = [
                server
                for server in mesh_status.servers
                if server.token_key_epoch is not None and server.token_key_epoch < epoch
            ]
            if not late:
                return
            behind = ": ".join([f" at {late[0].server}", *late[0].problems[:1]])
        raise MeshpassError(
            f"the rotation has begun, but the token key is not replaced yet{behind}",
            "istiod keeps trying; see 'meshpass ca status'.",
        )

    def say_who_needs_a_token(self) -> None:
        if not ((mesh_status := self._last) and (progress := mesh_status.newest.progress)):
            return
        rotation = progress.rotation
        if self._changes_nothing:
            print("That issuer was signing already, so this replaced no key and voided no token.")
        elif rotation.is_compromised:
            print("No earlier certificate or mesh token is accepted. Workloads rejoin by token.")
        elif _has_mesh_tokens(mesh_status) and rotation.id and progress.token_epoch == rotation.id:
            print("Earlier mesh tokens are void. 'meshpass token create' makes new ones.")
            if rotation.step is not Step.DONE:
                print("An agent that renews only by token can use the one it has until the end.")
        for line in token_needs(mesh_status):
            print(f"  {printable(line)}")

    async def follow(self, *, to_its_end: bool, is_abort: bool) -> bool:
        """Prints the rotation's steps, and returns whether all went as asked."""
        step, since, last = None, 0.0, None
        named: list[str] = []
        async for last in self._statuses(self._seconds):
            assert last.newest.progress is not None
            rotation = last.newest.progress.rotation
            if rotation.id > self._id or rotation.step is Step.DONE:
                return self._conclude(rotation, last, is_abort)
            self._extend_for(last)
            if rotation.step is not step:
                step, since, named = rotation.step, time.monotonic(), []
                self._say(f"{step}: {STEPS[step][rotation.is_aborted]}")
            if not to_its_end:
                print("The rotation goes on in istiod. 'meshpass ca status' shows its step.")
                return True
            if time.monotonic() - since > _NOTEWORTHY_SECONDS and holding_up(last) != named:
                self._say(*(f"  waiting: {line}" for line in holding_up(last) if line not in named))
                named = holding_up(last)
        print(f"The time is up, and the rotation is still {step}. It goes on in istiod.")
        print(*(f"  {printable(line)}" for line in holding_up(last)) if last else (), sep="\n")
        print("Run this again to wait more, with --force to lock those out, or with --abort.")
        return False

    def _extend_for(self, mesh_status: MeshStatus) -> None:
        until = max(server.progress.until for server in mesh_status.servers if server.progress)
        if self._is_extended and (left := until - time.time()) > 0:
            self._extension = max(self._extension, time.monotonic() - self._started + left)

    def _conclude(self, rotation: RootRotation, mesh_status: MeshStatus, is_abort: bool) -> bool:
        issuer = mesh_status.newest.issuer
        outcome = "the old root is retired"
        if rotation.is_aborted:
            outcome = "the rotation was aborted"
        elif rotation.keeps_root or not rotation.id:
            outcome = "the root is the same, so all that was signed under it stays trusted"
        self._say(f"done: {outcome}; signing as {issuer and issuer.subject}")
        if rotation.left_behind:
            print("It was forced past these. Any of them may be cut off until it catches up:")
            print(*(f"  {printable(name)}" for name in rotation.left_behind), sep="\n")
        return rotation.is_aborted == is_abort

    async def _statuses(self, seconds: float) -> AsyncIterator[MeshStatus]:
        """Polls the mesh's status until the time is up, through outages of istiod or the API."""
        reported = None
        while True:
            try:
                mesh_status = await self._mesh.mesh_status()
            except MeshpassError as error:
                if error.cause != reported:
                    self._say(f"  waiting: {(reported := error.cause)}")
            else:
                if mesh_status.newest.progress:
                    self._last = mesh_status
                    yield mesh_status
            if time.monotonic() > self._started + self._extension + seconds:
                return
            await asyncio.sleep(_LOOK_SECONDS)

    def _say(self, *lines: str) -> None:
        for line in lines:
            print(f"{time.monotonic() - self._started:5.1f} s  {printable(line)}", flush=True)


def _issuer_in(folder: Path, trust_domain: str) -> Issuer | HsmIssuer:
    """The command never reaches an HSM, and so needs neither its module nor its PIN."""
    files, now = read_files(folder), time.time()
    offer = parse_offer(files, str(folder), now)
    if offer.signer.hsm_key:
        return HsmIssuer(files, printable(str(folder)), trust_domain)
    return offer.verified(trust_domain, now)


def _verify_all_have_a_module(mesh_status: MeshStatus) -> None:
    for server in mesh_status.servers:
        if not server.has_pkcs11_module:
            raise MeshpassError(
                f"the istiod {server.server} cannot use an HSM",
                "Run every replica at this release, with MESHPASS_PKCS11_MODULE set.",
            )


def _has_mesh_tokens(mesh_status: MeshStatus) -> bool:
    return any(server.token_key_epoch is not None for server in mesh_status.servers)


def verify_all_can_void(mesh_status: MeshStatus) -> None:
    for server in mesh_status.servers:
        if server.progress and server.progress.token_epoch is None:
            raise MeshpassError(
                f"the istiod {server.server} is of an earlier release, which would go on "
                "accepting the credentials that this rotation voids",
                "Upgrade it or stop it first.",
            )
