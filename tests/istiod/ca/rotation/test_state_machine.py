"""Under any order of crashes, disconnects and late answers, no two proxies distrust each other.

The keyring, ledger, census and agents' trust are the real ones. Only their messages are modelled.
"""

import os
import random
import time
from collections import Counter
from contextlib import ExitStack

import pytest
from cryptography import x509

from meshpass._internal.credential import KeyPair
from meshpass._internal.spiffe_id import SpiffeId
from meshpass_agent.identity.bundle_propagation import is_superseded, why_behind
from meshpass_agent.identity.workload import ServedIdentity
from meshpass_agent.pki.trust import Bundle, Learned, Trust
from meshpass_istiod.authn.caller import Caller
from meshpass_istiod.ca.keys.issuer import Issuer
from meshpass_istiod.ca.keys.keyring import Keyring, Step
from meshpass_istiod.ca.keys.keyring_format import decode_keyring, encode_keyring
from meshpass_istiod.ca.ledger import Leaf, Ledger, WorkloadInstance
from meshpass_istiod.ca.rotation import pending_workloads
from meshpass_istiod.ca.rotation.progress import Progress, advanced
from meshpass_istiod.connections.registry import Connection, ConnectionRegistry, instances_of
from tests.support import pki

RUNS = int(os.environ.get("MESHPASS_ROTATIONS", "30"))
YEAR = 365 * pki.DAY
OLD, NEW = (Issuer.self_signed("cluster.local", time.time(), 10 * YEAR) for _ in range(2))
KEY = pki.new_key()
PAIRS = {
    issuer.anchor: KeyPair(
        KEY, (issuer.issue(KEY.public_key(), [x509.DNSName("a")], time.time(), YEAR),)
    )
    for issuer in (OLD, NEW)
}


def bundle_of(roots):
    return Bundle(roots.trusted, *roots[:5])


class Mesh:
    origin = "the model"

    def __init__(self):
        self.now, self.keyring, self.ledger = time.time(), Keyring(OLD), None
        self.replicas = [Replica(self) for _ in range(2)]
        self.agents = [*(OurAgent(self, name) for name in "ab"), IstiosAgent(self, "c")]
        for replica in self.replicas:
            replica.sync()

    async def update(self, change):
        self.ledger = change(self.ledger) or self.ledger

    def drive(self):
        self.keyring = advanced(self.keyring, [item.report for item in self.replicas], self.now)

    def abort(self):
        if self.keyring.step not in (Step.RETIRING, Step.DONE):
            self.keyring = self.keyring.abort(self.now)

    def verify_trust(self):
        for caller in self.agents:
            for server in self.agents:
                assert any(PAIRS[root] == caller.envoy.pair for root in server.envoy.roots)


class Replica:
    def __init__(self, mesh):
        self.mesh, self.report = mesh, None
        self._start()

    def crash(self):
        for agent in self.mesh.agents:
            if agent.replica is self:
                agent.disconnect()
        self._start()

    def _start(self):
        self.keyring = decode_keyring(encode_keyring(self.mesh.keyring), "the model")
        self.ledger, self.settled = Ledger(self.mesh, lambda *_: True), 0
        self.connections = ConnectionRegistry()

    def adopt(self):
        self.keyring = self.mesh.keyring

    def sync(self):
        with pytest.raises(StopIteration):
            self.ledger.sync().send(None)
        self.settled = self.keyring.generation

    def post(self):
        awaited = pending_workloads.awaited(
            self.keyring, self.connections.authenticated(), self.ledger, self.mesh.now
        )
        is_settled = self.settled == self.keyring.generation
        self.report = Progress.of(self.keyring, awaited, is_settled=is_settled)

    def sign(self, instance, is_renewal):
        self.mesh.now += 0.01
        keys = self.keyring.issuer, self.keyring.generation
        self.ledger.note_leaf(instance, Leaf.of(*keys, self.mesh.now, YEAR, is_renewal))
        return ServedIdentity(PAIRS[self.keyring.signer.anchor], self.keyring.issuer.roots)


class Agent:
    def __init__(self, mesh, name):
        self.mesh, self.name, self.replica = mesh, name, None
        self.caller = Caller(SpiffeId("cluster.local", "shop", name), address=name)
        self._stream = ExitStack()
        self.restart(mesh.replicas[0])

    def connect(self, replica):
        self.disconnect()
        self.replica = replica
        instances, ledger = instances_of(self.caller, self.name + "~"), replica.ledger
        connection = Connection(None, "root", instances, acks_for_consumers=self.answers)
        self._stream.enter_context(replica.connections.registered(connection))
        self.acknowledge = lambda roots: connection.acknowledge(roots, ledger)

    def disconnect(self):
        self._stream.close()
        self.replica = self.sent = self.received = self.answer = None


class IstiosAgent(Agent):
    """It gives no answer, so it is taken to get each reply, and the ledger each entry."""

    answers = False

    def restart(self, replica):
        self.envoy = replica.sign(self.caller.instance(), None)
        replica.sync()

    def moves(self, replica):
        return [lambda: self.restart(replica)]


class OurAgent(Agent):
    answers = True

    def restart(self, replica):
        """With an empty store."""
        self.disconnect()
        self.trust, self.bundle, self.reply = Trust(Learned()), Bundle(()), None
        self.issued = self.envoy = replica.sign(self.caller.instance(self.name + "~"), False)

    @property
    def served(self):
        return ServedIdentity(self.issued.pair, self.trust.for_workloads(self.issued.roots))

    def moves(self, replica):
        def renew(always=False):
            if not self.reply and (always or is_superseded(self.issued.pair, self.bundle)):
                self.reply = replica.sign(self.caller.instance(self.name + "~"), True)

        self.renew = renew
        return [
            self.push,
            self.receive,
            renew,
            self.take_reply,
            self.apply,
            self.check,
            self.deliver,
        ]

    def push(self):
        if self.replica:
            self.sent = self.replica.keyring.mesh_roots

    def receive(self):
        if roots := self.sent:
            self.received, bundle = roots, bundle_of(roots)
            self.trust.learn_bundle(bundle)
            if not self.trust.learned.value.is_ahead_of(bundle):
                self.bundle = bundle

    def take_reply(self):
        self.issued, self.reply = self.reply or self.issued, None

    def apply(self):
        self.envoy = self.served

    def check(self):
        if (roots := self.received) and not self.reply and self.envoy == self.served:
            is_behind = why_behind(self.served, bundle_of(roots), "it")
            self.answer = self.answer if is_behind else roots

    def deliver(self):
        if self.answer and self.answer == self.sent:  # or else its nonce is stale
            self.acknowledge(self.answer)


def play(seed):
    """Each run favours other moves, so that some replica or message is always late."""
    rng, mesh = random.Random(seed), Mesh()
    mesh.keyring = mesh.keyring.begin(NEW, mesh.now)
    pace = [rng.choice([1, 1, 1, 0.5, 0.1]) for _ in range(64)]
    for _ in range(150):
        moves = [mesh.drive]
        for replica in mesh.replicas:
            moves += [replica.adopt, replica.sync, replica.post]
        for agent in mesh.agents:
            moves += agent.moves(rng.choice(mesh.replicas))
        for move, chance in rng.sample([*zip(moves, pace, strict=False)], len(moves)):
            if rng.random() < chance:
                move()
                mesh.verify_trust()
        agent, replica, ours = map(rng.choice, (mesh.agents, mesh.replicas, mesh.agents[:2]))
        faults = {
            0.02 * (seed % 2): mesh.abort,
            0.04: replica.crash,
            0.05: agent.disconnect,
            0.06: lambda: ours.restart(replica),  # noqa: B023
            0.1: lambda: ours.renew(always=True),  # noqa: B023
            0.3: lambda: agent.replica or agent.connect(replica),  # noqa: B023
        }
        for chance, fault in faults.items():
            if rng.random() < chance:
                fault()
                mesh.verify_trust()
        mesh.now += rng.choice([0, 0, 6])
        if mesh.keyring.step is Step.DONE:
            break
    return mesh.keyring


@pytest.mark.timeout(60 + 2 * RUNS)
@pytest.mark.system
def test_no_two_proxies_ever_distrust_each_other():
    ends = Counter((end.step, end.rotation.is_aborted) for end in map(play, range(RUNS)))

    assert ends[Step.DONE, False] > RUNS / 10, ends
    assert ends[Step.DONE, True] > RUNS / 10, ends


def test_the_property_fails_for_a_rotation_that_waits_for_nobody(monkeypatch):
    monkeypatch.setattr(pending_workloads, "awaited", lambda *_: {})

    with pytest.raises(AssertionError):
        list(map(play, range(20)))


def test_a_replica_that_is_behind_brings_back_no_retired_root():
    trust, old, new = Trust(Learned()), OLD.roots, NEW.roots
    trust.learn_bundle(Bundle(new, new, retired=old, generation=9))

    trust.learn_bundle(Bundle(old, old, generation=1))
    trust.learn_from_ca(old)

    assert trust.for_workloads(old) == trust.for_control_plane(old) == new


def test_force_leaves_nobody_behind_whose_answer_another_replica_has():
    keyring = Keyring(OLD).begin(NEW, now := time.time()).forced().advance(now)
    unreachable = {
        WorkloadInstance("spiffe://a/ns/b/sa/c", "c-0", ""): pending_workloads.Reason.AWAY
    }
    ignorant, informed = (Progress.of(keyring, item, is_settled=True) for item in (unreachable, {}))

    assert advanced(keyring, [ignorant, informed], now) is keyring
    assert advanced(keyring, [informed, informed], now).rotation.left_behind == ()
    assert advanced(keyring, [ignorant, ignorant], now).rotation.left_behind == (*ignorant.named,)
