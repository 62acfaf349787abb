"""A change of policy reaches open connections, and opens nothing on its way."""

import itertools
import json
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from meshpass._internal.xds.type_urls import FILTERS
from meshpass._internal.xds.variants import DELTA, SOTW, VARIANTS
from meshpass_istiod.ir.authz import EVERYTHING, EffectivePolicy, Policy
from meshpass_istiod.xds.generators.authz.extension_configs import filters_for
from meshpass_istiod.xds.server.session import Session
from tests.istiod.translate.authz.issuers import LOGIN
from tests.istiod.translate.authz.lab import (
    TCP,
    Call,
    Lab,
    operation,
    policy,
    request_on,
    source,
    tokens,
)
from tests.support import xds
from tests.support.captured import CLOSED
from tests.support.programs import Agent
from tests.support.upstream import UpstreamAgent, needs_upstream
from tests.support.web import traffic

ADMIN = operation(paths=["/admin"])
AGENTS = [
    pytest.param((Agent, "true"), id="delta"),
    pytest.param((Agent, "false"), id="state of the world"),
    pytest.param((UpstreamAgent, "true"), id="Istio's agent", marks=needs_upstream),
]


@pytest.fixture(scope="module", params=AGENTS)
def lab(request, shared_world):
    kind, is_delta = request.param
    return Lab(shared_world, agent_kind=kind, ISTIO_DELTA_XDS=is_delta)


def http_chains(lab):
    """Rules about paths close the TCP ports, so those chains are drained."""
    dump = json.loads(lab.admin("/config_dump?resource=dynamic_listeners"))
    listeners = (item["active_state"]["listener"] for item in dump["configs"])
    chains = (chain for item in listeners for chain in item.get("filter_chains", ()))
    return [chain for chain in chains if "http-deny" in json.dumps(chain)]


@pytest.mark.system
def test_each_kind_of_policy_applies_to_the_next_request_on_an_open_connection(lab):
    call = Call(path="/admin", headers={"authorization": "Bearer bad"})
    steps = [
        (policy("DENY", ADMIN), 403),
        (tokens(LOGIN.rule()), 401),
        (policy("CUSTOM", ADMIN, provider={"name": "grpc"}), 402),
        (policy("ALLOW", operation(paths=["/"])), 403),
        (policy("ALLOW", ADMIN), 200),
    ]
    lab.enforce()
    assert (chains := http_chains(lab))
    with closing(lab.open(call)) as connection:
        assert request_on(connection, call).status == 200
        for item, status in steps:
            lab.enforce(item)
            assert request_on(connection, call).status == status
        assert http_chains(lab) == chains

        # This refuses the caller itself, so with Istio's agent the connection is then drained.
        lab.enforce(policy("ALLOW", source(namespaces=["bank"])))

        assert request_on(connection, call).status == 403


@pytest.mark.system
def test_a_refused_tcp_connection_works_until_its_drain_ends(lab):
    lab.enforce()
    with lab.connect(Call(port=TCP)) as connection:
        connection.sendall(b"half a line")

        lab.enforce(policy("ALLOW"))

        assert lab.outcome(Call(port=TCP)) == CLOSED
        connection.sendall(b"\n")
        assert connection.recv(99) == b"api"


@pytest.mark.system
def test_replacing_one_action_by_another_opens_nothing_and_fails_nobody(lab):
    # Envoy takes a while over each filter of this size, which widens any gap between two.
    many = [f"/other/{{*}}/{number}" for number in range(150)]
    versions = [
        policy("DENY", operation(paths=["/admin", *many])),
        policy("ALLOW", operation(paths=["/", *many])),
        policy("CUSTOM", operation(paths=["/admin", *many]), provider={"name": "unknown"}),
    ]
    lab.enforce(versions[0])
    refused, admitted = Call(path="/admin"), Call()
    with (
        closing(lab.open(refused)) as first,
        closing(lab.open(admitted)) as second,
        traffic(lambda: request_on(first, refused).status) as refusals,
        traffic(lambda: request_on(second, admitted).status) as admissions,
    ):
        for version in itertools.chain(versions, reversed(versions), versions):
            lab.enforce(version)

    assert (set(refusals), set(admissions)) == ({403}, {200})


@pytest.mark.system
@pytest.mark.parametrize(
    ("before", "after", "headers", "outcomes"),
    [
        ([], [policy("ALLOW", source(requestPrincipals=["*"]))], LOGIN.bearer(), {200}),
        (
            [policy("CUSTOM", {}, provider={"name": "grpc"})],
            [],
            {"authorization": "Bearer bad"},
            {401, 402},
        ),
    ],
    ids=["a good token", "a bad token"],
)
def test_tokens_come_into_use_and_go_with_no_gap(lab, before, after, headers, outcomes):
    call = Call(headers=headers)
    lab.enforce(*before)
    with (
        closing(lab.open(call)) as connection,
        traffic(lambda: {request_on(connection, call).status for _ in range(20)}) as results,
    ):
        for _ in range(3):
            lab.enforce(tokens(LOGIN.rule()), *after)
            lab.enforce(*before)

    assert set().union(*results) == outcomes


FILTER_SETS = [
    filters_for(
        EffectivePolicy(tuple(Policy("shop", name, action, (EVERYTHING,)) for action in actions))
    )
    for name in ("a", "b")
    for actions in (["DENY"], ["ALLOW"], ["CUSTOM"], ["DENY", "ALLOW", "AUDIT"], [])
]
NAMES = sorted(FILTER_SETS[0].table.resources)


class Slots:
    """A proxy that fills its slots one at a time, and checks each state on the way."""

    def __init__(self, variant, *shown):
        self.held, self.filters = {}, shown[0]
        self.shown = shown
        self._variant = variant
        self.connect()

    def connect(self):
        self._session = Session(self._variant)
        versions = {name: item.version for name, item in self.held.items()}
        if self._variant is DELTA:
            self._send(resource_names_subscribe=NAMES, initial_resource_versions=versions)
        else:
            self._send(version_info="held" * bool(versions))

    def change(self, filters):
        self.filters = filters
        self._session.look_again_at_all()

    def step(self, order):
        due = self._session.responses(lambda _: (), self.filters)
        for _, sent in due:
            response, was_serving = self._variant.parse_response(sent.payload), bool(self.held)
            assert not getattr(response, "removed_resources", None)
            for body in xds.bodies(response)[::order]:
                item = BY_CONTENT[body.value]
                self.held[item.name] = item
                assert not was_serving or all(map(self._has_a_whole_set, ("http", "tcp")))
            self._send(response_nonce=response.nonce)
        return bool(due)

    def _has_a_whole_set(self, traffic):
        def holds(filters, slot, *places):
            wanted = filters.doubled.resources
            names = [f"{traffic}-{place}" for place in places or [slot]]
            is_empty = wanted[names[0]].version == FILTER_SETS[4].table.resources[names[0]].version
            return is_empty or any(
                self.held[name].version == wanted[name].version for name in names
            )

        return any(
            holds(filters, "custom")
            and all(holds(filters, slot, slot, f"next-{slot}") for slot in ("deny", "allow"))
            for filters in self.shown
        )

    def _send(self, **fields):
        names = {"resource_names": NAMES} if self._variant is SOTW else {}
        self._session.receive(self._variant.request(type_url=FILTERS, **names, **fields))


BY_CONTENT = {
    item.body.value: item
    for filters in FILTER_SETS
    for table in (filters.table, filters.doubled)
    for item in table.resources.values()
}


@pytest.mark.parametrize("variant", VARIANTS, ids=lambda item: item.ads_method)
@given(
    old=st.sampled_from(FILTER_SETS),
    new=st.sampled_from(FILTER_SETS),
    reconnects=st.lists(st.booleans(), max_size=8),
    order=st.sampled_from([1, -1]),
)
def test_the_old_filters_or_the_new_are_whole_at_every_moment(variant, old, new, reconnects, order):
    proxy = Slots(variant, old, new)
    proxy.step(order)

    proxy.change(new)
    for is_lost in reconnects:
        proxy.connect() if is_lost else proxy.step(order)
    assert not all(proxy.step(order) for _ in range(10))

    assert {name: item.version for name, item in proxy.held.items()} == {
        name: item.version for name, item in new.table.resources.items()
    }
