"""The store's rules against a model of Envoy, with every message free to be late or lost."""

import random
from collections import deque
from itertools import count

import pytest
from envoy.config.cluster.v3.cluster_pb2 import Cluster

from meshpass._internal.xds.type_urls import CLUSTER, ENDPOINTS, FILTERS
from meshpass._internal.xds.variants import DELTA, VARIANTS
from meshpass_agent.xds_proxy.offline.recording import AckLedger, Recording

NAMES = "abc"
BAD = "bad"  # the value that Envoy rejects


def body_of(name, value):
    return Cluster(name=name, alt_stat_name=value).SerializeToString()


class Model:
    """Discovery, the recording and Envoy, for one type. A resource's value is its version."""

    def __init__(self, variant, type_url, rng):
        self.variant, self.type_url, self.rng = variant, type_url, rng
        self.is_delta, self.is_wildcard = variant is DELTA, type_url == CLUSTER
        self.truth, self.store, self.acknowledged = {}, {}, set()
        self.nonces = map(str, count(1))
        self.recording = None
        self.restart()

    def restart(self):
        self.ledger = AckLedger(lambda _: True, self.keep, 10**6)
        self.held, self.versions, self.wanted = {}, {}, set(NAMES)
        self.reconnect()

    def keep(self, accepted):
        _, bodies, removed, only = accepted.as_change(self.variant)
        staying = self.store.keys() - set(removed)
        staying &= staying if only is None else only
        self.store = {name: self.store[name] for name in staying} | bodies
        return True

    def fall_behind(self):
        self.recording.close()

    def reconnect(self):
        if self.recording:
            self.recording.close()
        self.recording = Recording(self.variant, self.ledger)
        self.down, self.up = deque(), deque()
        names = [] if self.is_wildcard else sorted(self.wanted)
        if self.is_delta:
            first = self.request(
                resource_names_subscribe=names, initial_resource_versions=self.versions
            )
        else:
            first = self.request()
        self.recording.request(first)
        self.sent = dict(first.initial_resource_versions) if self.is_delta else {}
        self.subscribed, self.nonce = set(self.wanted), ""

    def request(self, **fields):
        if not (self.is_delta or self.is_wildcard):
            fields["resource_names"] = sorted(self.wanted)
        return self.variant.request(type_url=self.type_url, **fields)

    def edit(self):
        name = self.rng.choice(NAMES)
        self.truth[name] = self.rng.choice([BAD, *"12345"])
        if self.rng.random() < 0.2:
            del self.truth[name]

    def push(self):
        names = [name for name in self.subscribed if self.truth.get(name) != self.sent.get(name)]
        self.send(sorted(names))

    def push_one(self):
        """A server may answer in pieces."""
        names = [name for name in self.subscribed if self.truth.get(name) != self.sent.get(name)]
        self.send(sorted(names)[:1])

    def send(self, names):
        names = NAMES if self.is_wildcard and not self.is_delta else names
        values = {name: self.truth[name] for name in names if name in self.truth}
        removed = [name for name in names if name not in values]
        self.sent = {name: self.sent[name] for name in self.sent.keys() - removed} | values
        response = self.variant.response(type_url=self.type_url, nonce=next(self.nonces))
        for name, value in values.items():
            if self.is_delta:
                response.resources.add(name=name, resource={"value": body_of(name, value)})
            else:
                response.resources.add(value=body_of(name, value))
        if self.is_delta:
            response.removed_resources.extend(removed)
        self.recording.response(self.type_url, response.nonce, response.SerializeToString())
        self.down.append((response.nonce, values, removed))

    def deliver(self):
        """Envoy applies the good part even of a response that it rejects."""
        if not self.down:
            return
        self.nonce, values, removed = self.down.popleft()
        is_rejected = BAD in values.values()
        if not is_rejected:
            self.acknowledged |= {body_of(*item) for item in values.items()}
        values = {name: value for name, value in values.items() if name in self.wanted}
        for name in removed if self.is_delta or self.is_wildcard else ():
            self.held.pop(name, None)
        self.held |= {name: value for name, value in values.items() if value != BAD}
        if not is_rejected:
            self.versions = {name: self.versions[name] for name in self.versions.keys() - removed}
            self.versions |= values
        self.queue(is_rejected, response_nonce=self.nonce)

    def change_interest(self):
        name = self.rng.choice(NAMES[1:])
        if self.is_wildcard:
            return
        self.wanted ^= {name}
        self.held.pop(name, None)
        self.versions.pop(name, None)
        field = "resource_names_subscribe" if name in self.wanted else "resource_names_unsubscribe"
        self.queue(False, **({field: [name]} if self.is_delta else {"response_nonce": self.nonce}))

    def queue(self, is_rejected, **fields):
        if self.up and not self.is_delta:  # one request stands for both, and keeps the error
            is_rejected |= self.up.pop().HasField("error_detail")
        self.up.append(self.request(error_detail={"code": 13} if is_rejected else None, **fields))

    def answer(self):
        if not self.up:
            return
        self.recording.request(request := self.up.popleft())
        if self.is_delta:
            changed = {*request.resource_names_subscribe, *request.resource_names_unsubscribe}
        else:
            changed = set() if self.is_wildcard else self.subscribed ^ set(request.resource_names)
        self.subscribed ^= changed
        self.sent = {name: self.sent[name] for name in self.sent.keys() - changed}

    def settle(self):
        while self.down or self.up:
            self.deliver()
            self.answer()

    def check(self):
        assert set(self.store.values()) <= self.acknowledged
        if self.recording.confirmed_types() and not self.up:
            assert not self.down, "discovery has sent something newer"
            # What a delta Envoy holds with no version, any server sends again.
            known = self.versions if self.is_delta else self.held
            for name, value in known.items():
                assert self.store.get(name) == body_of(name, value)
            assert not self.is_wildcard or self.store.keys() == known.keys()


STEPS = {
    Model.edit: 5,
    Model.push: 3,
    Model.push_one: 3,
    Model.deliver: 4,
    Model.answer: 4,
    Model.settle: 3,
    Model.change_interest: 1,
    Model.reconnect: 2,
    Model.fall_behind: 0.3,
    Model.restart: 0.3,
}


@pytest.mark.parametrize("type_url", [CLUSTER, ENDPOINTS], ids=["wildcard", "named"])
@pytest.mark.parametrize("variant", VARIANTS, ids=lambda variant: variant.name)
def test_a_confirmed_store_is_what_envoy_holds_and_one_good_push_confirms_it(variant, type_url):
    for seed in range(400):
        rng = random.Random(seed)
        model = Model(variant, type_url, rng)
        for step in rng.choices(list(STEPS), list(STEPS.values()), k=60):
            step(model)
            model.check()

        model.truth = dict.fromkeys(NAMES, "1")
        model.reconnect()
        model.push()
        model.settle()

        assert model.recording.confirmed_types() == [type_url]
        assert model.held == dict.fromkeys(model.wanted, "1")
        model.check()


@pytest.mark.parametrize("variant", VARIANTS, ids=lambda variant: variant.name)
def test_a_new_envoys_first_filter_is_never_stored_beside_the_last_envoys(variant):
    """An old ALLOW and a new DENY could pass what both the old and the new policies refuse."""
    model = Model(variant, FILTERS, random.Random(0))
    model.truth = dict.fromkeys(NAMES, "1")
    model.push()
    model.settle()
    model.truth = dict.fromkeys(NAMES, "2")

    model.restart()
    model.push_one()
    model.settle()

    assert model.store == {"a": body_of("a", "2")}
