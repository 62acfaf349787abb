"""After any history, with messages delayed both ways, a client holds what exists and it wants."""

from collections import deque

import pytest
from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.service.discovery.v3 import discovery_pb2
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.subscription import DeltaSubscription, SotwSubscription
from meshpass._internal.xds.type_urls import CLUSTER, ENDPOINTS, WILDCARD

NAMES = st.sampled_from("abc")


def resource(name, edition=0):
    return Resource(name, Cluster(name=name, alt_stat_name=str(edition)))


class Conversation(RuleBasedStateMachine):
    def __init__(self, type_url):
        super().__init__()
        self.type_url = type_url
        self.server = self.subscription_type(type_url)
        self.existing = {name: resource(name) for name in "ab"}
        self.names = {"*"} if type_url in WILDCARD else {"a"}
        self.held = {}
        self.reconnect()

    def wants(self, name):
        return bool(self.names & {name, "*"})

    def respond(self):
        if response := self.server.respond(self.existing):
            self.responses.append(response.payload)

    @rule(name=NAMES, edition=st.none() | st.integers(0, 2))
    def edit(self, name, edition):
        self.existing.pop(name, None)
        if edition is not None:
            self.existing[name] = resource(name, edition)
        self.respond()

    @rule(name=st.sampled_from("abc*"))
    def toggle(self, name):
        if name == "*" and self.type_url not in WILDCARD:
            return
        self.names ^= {name}
        self.held = {key: item for key, item in self.held.items() if self.wants(key)}
        self.ask_after_toggling(name)

    @rule()
    def reconnect(self):
        self.server = self.subscription_type(self.type_url)
        self.requests, self.responses = deque(), deque()
        self.names = self.names or {"a"}  # a first request with no names would ask for all
        self.greet()

    @rule()
    def deliver_request(self):
        if self.requests:
            self.server.receive(self.requests.popleft())
            self.respond()

    @rule()
    def deliver_response(self):
        if self.responses:
            self.accept(self.responses.popleft())

    @rule()
    def settle(self):
        for _ in range(200):
            self.deliver_request()
            self.deliver_response()
        assert not self.requests, "the two sides never fall silent"
        assert not self.server.awaiting_answer
        wanted = {name: item.version for name, item in self.existing.items() if self.wants(name)}
        assert self.believed() == wanted

    teardown = settle

    def believed(self):
        return self.held


class Sotw(Conversation):
    subscription_type = SotwSubscription

    def greet(self):
        self.nonce = ""
        self.ask()

    def ask(self):
        self.requests.append(
            discovery_pb2.DiscoveryRequest(resource_names=self.names, response_nonce=self.nonce)
        )

    def ask_after_toggling(self, _):
        self.ask()

    def accept(self, payload):
        response = discovery_pb2.DiscoveryResponse.FromString(payload)
        if self.type_url in WILDCARD:
            self.held = {}
        for body in response.resources:
            cluster = Cluster.FromString(body.value)
            if self.wants(cluster.name):
                self.held[cluster.name] = Resource(cluster.name, cluster).version
        self.nonce = response.nonce
        self.ask()

    def believed(self):
        if self.type_url in WILDCARD:
            return self.held
        # This variant has no way to say that a resource of the other types is gone.
        return {name: version for name, version in self.held.items() if name in self.existing}


class Delta(Conversation):
    subscription_type = DeltaSubscription

    def ask(self, **fields):
        self.requests.append(discovery_pb2.DeltaDiscoveryRequest(**fields))

    def greet(self):
        self.ask(resource_names_subscribe=self.names, initial_resource_versions=self.held)

    def ask_after_toggling(self, name):
        verb = "subscribe" if name in self.names else "unsubscribe"
        self.ask(**{f"resource_names_{verb}": [name]})

    def accept(self, payload):
        response = discovery_pb2.DeltaDiscoveryResponse.FromString(payload)
        self.held |= {
            item.name: item.version for item in response.resources if self.wants(item.name)
        }
        for name in response.removed_resources:
            self.held.pop(name, None)
        self.ask(response_nonce=response.nonce)


@pytest.mark.parametrize("type_url", [CLUSTER, ENDPOINTS], ids=["wildcard", "named"])
@pytest.mark.parametrize("client", [Sotw, Delta])
def test_a_client_ends_with_what_exists(client, type_url):
    limits = settings(max_examples=60, stateful_step_count=30)
    run_state_machine_as_test(lambda: client(type_url), settings=limits)


def test_a_removal_between_two_wildcards_reaches_a_slow_delta_client():
    talk = Delta(CLUSTER)
    talk.deliver_request()
    talk.toggle("*")
    talk.deliver_request()
    talk.edit("b", None)
    talk.toggle("*")

    talk.settle()

    assert talk.held.keys() == {"a"}


def test_a_name_dropped_and_taken_up_under_a_stale_nonce_is_sent_again():
    talk, name = Sotw(ENDPOINTS), "a"
    talk.toggle("b")
    talk.settle()
    talk.edit("b", 1)
    talk.toggle(name)
    talk.deliver_response()
    talk.edit("b", 2)
    talk.toggle(name)
    talk.toggle(name)
    talk.deliver_response()
    talk.toggle(name)
    talk.deliver_request()
    talk.edit("b", 0)

    talk.settle()

    assert talk.held.keys() == {"a", "b"}


@pytest.mark.parametrize(
    ("subscription_type", "request_type"),
    [
        (SotwSubscription, discovery_pb2.DiscoveryRequest),
        (DeltaSubscription, discovery_pb2.DeltaDiscoveryRequest),
    ],
)
def test_a_rejected_resource_is_not_sent_again_until_it_changes(subscription_type, request_type):
    subscription = subscription_type(CLUSTER)
    subscription.receive(request_type())
    assert subscription.respond({"a": resource("a")})

    subscription.receive(request_type(response_nonce="1", error_detail={"message": "no"}))
    assert subscription.respond({"a": resource("a")}) is None
    assert subscription.rejection == "no"

    assert subscription.respond({"a": resource("a", 1)})
    subscription.receive(request_type(response_nonce="2"))
    assert subscription.rejection is None


def names_in(response):
    return sorted(response.changed) if response else []


@pytest.mark.parametrize("edit_overtakes", [False, True])
def test_what_fell_with_a_bad_resource_follows_once_that_is_edited(edit_overtakes):
    subscription, request = DeltaSubscription(CLUSTER), discovery_pb2.DeltaDiscoveryRequest
    rejection = request(response_nonce="1", error_detail={"message": "no"})
    before, after = ({"bad": resource("bad", n), "good": resource("good")} for n in (0, 1))
    subscription.receive(request())
    assert names_in(subscription.respond(before)) == ["bad", "good"]

    if not edit_overtakes:
        subscription.receive(rejection)
    assert names_in(subscription.respond(after)) == ["bad"]
    subscription.receive(rejection if edit_overtakes else request(response_nonce="2"))

    assert names_in(subscription.respond(after)) == ["good"]
    subscription.receive(request(response_nonce="3", error_detail={"message": "no"}))
    assert subscription.respond(after) is None


def test_a_reason_outlasts_the_acceptance_of_other_resources():
    subscription, request = DeltaSubscription(CLUSTER), discovery_pb2.DeltaDiscoveryRequest
    subscription.receive(request())
    subscription.respond({"bad": resource("bad")})
    subscription.respond({"bad": resource("bad"), "good": resource("good")})

    subscription.receive(request(response_nonce="1", error_detail={"message": "no"}))
    subscription.receive(request(response_nonce="2"))

    assert subscription.rejection == "no"
