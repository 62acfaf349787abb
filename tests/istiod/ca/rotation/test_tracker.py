"""A step does not end before its workloads have taken it, whatever crashes or reconnects."""

from types import SimpleNamespace

import pytest

from meshpass._internal.watched import Watched
from meshpass_cli.ca.rotating import RotationCommand
from meshpass_istiod.ca.keys.keyring import Keyring, Step
from meshpass_istiod.ca.ledger import PLACE, Leaf, Ledger, WorkloadInstance
from meshpass_istiod.ca.rotation.pending_namespaces import PendingNamespaces
from meshpass_istiod.ca.rotation.progress import advanced
from meshpass_istiod.ca.rotation.tracker import RotationTracker
from meshpass_istiod.connections.registry import Connection, ConnectionRegistry
from meshpass_istiod.storage.documents import FileDocument
from meshpass_istiod.storage.state_directory import StateDirectory
from tests.istiod.ca.rotation.test_state_machine import NEW, OLD
from tests.support import pki
from tests.support.clock import FakeClock

WEB = WorkloadInstance(pki.WEB, "web-1", "")


class Replica:
    """Its ledger has one agent, with a certificate under the old root."""

    def __init__(self, folder, step):
        self.clock = FakeClock(OLD.expiry - 100 * pki.DAY)
        self.keyring = Keyring(OLD).begin(NEW, self.clock.now())
        while self.keyring.step is not step:
            self.keyring = self.keyring.advance(self.clock.now())
        self.ledger = Ledger(FileDocument(StateDirectory(folder), PLACE.key), lambda *_: True)
        self.connections = ConnectionRegistry()
        self.tracker = RotationTracker(
            Watched(self.keyring), self.ledger, self.connections, self.clock
        )
        self.sign(OLD)

    def sign(self, issuer):
        self.ledger.note_leaf(WEB, Leaf.of(issuer, 1, self.clock.now(), pki.DAY, is_renewal=True))

    async def sync(self):
        await self.tracker._sync(self.keyring.generation)

    def moves_on(self):
        return advanced(self.keyring, [self.tracker.progress()], self.clock.now()) != self.keyring


async def test_the_old_root_is_not_retired_before_the_renewals_are_stored(tmp_path):
    replica = Replica(tmp_path, Step.RENEWING)
    await replica.sync()
    replica.sign(NEW)
    replica.ledger.note_answer(WEB, replica.keyring.generation)

    assert not replica.moves_on()
    await replica.sync()
    assert replica.moves_on()


async def test_a_connected_proxy_is_awaited_even_if_its_renewal_was_lost(tmp_path):
    replica = Replica(tmp_path, Step.RETIRING)
    await replica.sync()

    with replica.connections.registered(Connection(None, "proxy", (WEB,))):
        assert not replica.moves_on()


async def test_an_agent_may_reconnect_late_in_the_last_step(tmp_path):
    replica = Replica(tmp_path, Step.RETIRING)
    replica.sign(NEW)
    await replica.sync()
    with replica.connections.registered(Connection(None, "root", (WEB,), acks_for_consumers=True)):
        await replica.clock.advance(1800)
        assert not replica.moves_on()

    assert not replica.moves_on()
    await replica.clock.advance(11)
    assert replica.moves_on()


@pytest.mark.parametrize(("is_extended", "finishes"), [(True, True), (False, False)])
async def test_only_the_default_timeout_outlasts_an_announced_wait(is_extended, finishes):
    def status_at(step):
        rotation = SimpleNamespace(
            id=0, step=step, is_aborted=False, keeps_root=False, left_behind=()
        )
        progress = SimpleNamespace(
            rotation=rotation, until=2**32 - 1, generation=1, is_settled=True, waiting={}, named={}
        )
        rotation.waits_for_neighbours, progress.namespaces = False, PendingNamespaces()
        server = SimpleNamespace(progress=progress, issuer=None)
        return SimpleNamespace(newest=server, servers=[server], problems=[])

    statuses = iter([status_at(Step.SPREADING), status_at(Step.DONE)])

    async def mesh_status():
        return next(statuses)

    command = RotationCommand(SimpleNamespace(mesh_status=mesh_status), 0, is_extended=is_extended)

    assert await command.follow(to_its_end=True, is_abort=False) is finishes
