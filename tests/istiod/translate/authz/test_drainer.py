"""Which filter chains istiod replaces, with no Envoy."""

import itertools
from ipaddress import ip_address, ip_network

import pytest
from envoy.config.listener.v3.listener_pb2 import Listener
from hypothesis import given as given_examples
from hypothesis import settings
from hypothesis import strategies as st

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.variants import DELTA, SOTW
from meshpass_istiod.ir import connection_conditions
from meshpass_istiod.ir.connection_conditions import (
    ConditionSubject,
    all_of,
    any_of,
    given,
    implies,
)
from meshpass_istiod.ir.listeners import ProxyCapabilities
from meshpass_istiod.xds.generators.draining.chains import Peers, policy_listener
from meshpass_istiod.xds.server.drainer import Drainer
from tests.istiod.translate.authz.lab import IDENTITIES, operation, policy, source
from tests.support import manifests
from tests.support.views import config_of, view_of

WEB, BATCH = (f"spiffe://{IDENTITIES[name]}" for name in ("web", "batch"))
SIDECAR = manifests.sidecar("api", ingress=[manifests.ingress(7000, 7001, "TCP")])


def naming(action, *callers):
    return policy(action, source(principals=[IDENTITIES[name] for name in callers]))


class Proxy:
    """It has one port, and follows the marker of that port's mTLS chain."""

    def __init__(self, *objects, reports=False):
        self._abilities = ProxyCapabilities(reports_connections=reports)
        self.drainer, self.marker = Drainer(self._abilities), ""
        self.is_drained_by(*objects)

    def is_drained_by(self, *objects, is_in_force=True):
        view = view_of(config_of(SIDECAR, *objects), "api", "api", labels={"app": "api"})
        plain = view.tables(type_urls.LISTENER)[-1]
        table = self.drainer.applied_to(plain, view.authorization_filters, is_in_force=is_in_force)
        (self.listener,) = table.resources.values()
        (self.chain,) = (x for x in policy_listener(self.listener).chains if x.peers is Peers.MESH)
        chain = Listener.FromString(self.listener.body.value).filter_chains[self.chain.position]
        last, self.marker = self.marker, str(chain.metadata)
        return self.marker != last

    def reconnect(self, variant):
        by_name = {"initial_resource_versions": {self.listener.name: self.listener.version}}
        whole = {"version_info": f"0{self.drainer.version_suffix}"}
        self.drainer = Drainer(self._abilities)
        self.drainer.resume(variant.request(**by_name if variant is DELTA else whole))

    def report(self, *peers):
        callers = [f"{self.chain.key},7000,{peer}" for peer in peers]
        assert self.drainer.take_report(self.drainer.take_query(), callers)


@pytest.mark.parametrize(
    ("before", "after", "is_drained"),
    [
        ([], [naming("DENY", "web")], True),
        ([], [naming("ALLOW", "web")], True),
        ([naming("ALLOW", "web", "batch")], [naming("ALLOW", "web")], True),
        ([], [policy("CUSTOM", {}, provider={"name": "unknown"})], True),
        ([], [policy("DENY", operation(paths=["/admin"]))], True),  # TCP has no path to ask about
        ([naming("DENY", "web")], [], False),
        ([naming("ALLOW", "web")], [naming("ALLOW", "web", "batch")], False),
        ([naming("ALLOW", "web")], [policy("ALLOW", source(namespaces=["shop"]))], False),
        ([naming("ALLOW", "web")], [naming("ALLOW", "web"), naming("DENY", "batch")], False),
        ([], [policy("DENY", operation(ports=["80"]))], False),
        ([], [policy("DENY", {}, dry_run="true"), policy("AUDIT", {})], False),
    ],
)
def test_a_chain_is_drained_only_if_somebody_new_is_refused(before, after, is_drained):
    assert Proxy(*before).is_drained_by(*after) is is_drained


def test_a_chain_is_drained_only_once_the_policy_is_in_force_and_each_time_it_returns():
    proxy, deny_policy = Proxy(), naming("DENY", "web")

    assert not proxy.is_drained_by(deny_policy, is_in_force=False)
    assert proxy.is_drained_by(deny_policy)
    assert not proxy.is_drained_by(is_in_force=False)
    assert proxy.is_drained_by(deny_policy)


@pytest.mark.parametrize("variant", [DELTA, SOTW], ids=["delta", "state of the world"])
def test_another_istiod_drains_only_for_what_the_proxy_has_missed(variant):
    proxy, deny_policy = Proxy(), naming("DENY", "web")
    assert proxy.is_drained_by(deny_policy)

    for objects, is_drained in (
        ([deny_policy], False),
        ([], False),
        ([], False),
        ([deny_policy], True),
    ):
        proxy.reconnect(variant)
        assert not proxy.is_drained_by(*objects, is_in_force=False)
        assert proxy.is_drained_by(*objects) is is_drained


@pytest.mark.parametrize(
    ("peers", "is_drained"),
    [
        ([], False),
        ([BATCH], False),
        ([BATCH, WEB], True),
        (["-"], True),
        ([f"{BATCH},{WEB}"], True),
    ],
)
def test_a_report_spares_a_chain_whose_callers_are_all_still_admitted(peers, is_drained):
    proxy, deny_policy = Proxy(reports=True), naming("DENY", "web")
    assert not proxy.is_drained_by(deny_policy)

    proxy.report(*peers)

    assert proxy.is_drained_by(deny_policy) is is_drained
    assert not proxy.drainer.take_query()


@pytest.mark.parametrize("callers", [None, ["unreadable"]])
def test_with_no_report_the_chain_is_drained(callers):
    proxy, deny_policy = Proxy(reports=True), naming("DENY", "web")
    proxy.is_drained_by(deny_policy)

    assert not proxy.drainer.take_report("another nonce", [])
    assert proxy.drainer.take_report(proxy.drainer.take_query(), callers)

    assert proxy.is_drained_by(deny_policy)
    assert not proxy.is_drained_by(naming("DENY", "web", "batch"))  # it asks again next time


def test_a_policy_that_arrives_while_the_agent_watches_gets_a_query_of_its_own():
    proxy, both = Proxy(reports=True), naming("DENY", "web", "batch")
    proxy.is_drained_by(naming("DENY", "web"))
    proxy.is_drained_by(both)

    proxy.report()
    assert not proxy.is_drained_by(both)
    proxy.report(BATCH)

    assert proxy.is_drained_by(both)


VALUES = {
    ConditionSubject.PEER: ["ab", "ac", "b"],
    ConditionSubject.PEER_PATTERN: ["a.*", ".*b"],
    ConditionSubject.PORT: ["1", "2"],
    ConditionSubject.SOURCE: ["10.0.0.0/8", "10.1.0.0/16", "11.0.0.0/8"],
}
TESTS = st.sampled_from(list(VALUES)).flatmap(
    lambda subject: st.builds(
        connection_conditions.Test,
        st.just(subject),
        st.frozensets(st.sampled_from(VALUES[subject]), min_size=1),
        st.booleans(),
    )
)
CONDITIONS = st.recursive(
    TESTS,
    lambda parts: st.builds(
        lambda join, *x: join(x), st.sampled_from([all_of, any_of]), parts, parts
    ),
    max_leaves=4,
)


def admits(condition, peer, port, address):
    def by_address(test):
        return any(ip_address(address) in ip_network(x) for x in test.values) != test.is_negated

    return connection_conditions.rewritten(given(condition, peer=peer, port=port), by_address)


@settings(max_examples=40)
@given_examples(CONDITIONS, CONDITIONS, CONDITIONS)
def test_a_comparison_never_overlooks_a_refused_caller(common, first, second):
    peers, addresses = (
        ["ab", "ac", "b", "ad", "db", "d"],
        ["10.1.0.1", "10.2.0.1", "11.0.0.1", "::1"],
    )
    for join in (all_of, any_of):
        old, new = join([common, first]), join([common, second])
        if implies(old, new, has_one_identity=True):
            for caller in itertools.product(peers, "123", addresses):
                assert admits(new, *caller) or not admits(old, *caller)
