"""Whatever happens on the way, a proxy ends with what a new one gets from a new server."""

import asyncio
import time
from functools import wraps

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meshpass._internal.xds.type_urls import CLUSTER, ENDPOINTS
from meshpass._internal.xds.variants import DELTA, VARIANTS
from meshpass_istiod.admin.status.metrics import state_of
from meshpass_istiod.translate.outbound.assignments import Assignments
from meshpass_istiod.xds.server.push_writer import LARGE_BYTES
from tests.support import manifests, xds
from tests.support.manifests import manifest
from tests.support.simulation import Proxy, Replica, idle

each_variant = pytest.mark.parametrize("variant", VARIANTS, ids=lambda variant: variant.name)
BAD_ADDRESS, BAD_SUBSET = "10.6.6.6", "unbearable"


def service(name, number=80, protocol="HTTP", **spec):
    return manifests.service(name, number, protocol, **spec)


def member(name, address, **spec):
    return manifests.workload(name, 8080, address=address, **spec)


def subset(name, **spec):
    subsets = [{"name": name, "labels": {"version": "v1"}}]
    return manifest("DestinationRule", "a", host="a.shop.mesh", subsets=subsets, **spec)


def route(**destination):
    http = [{"route": [{"destination": destination}]}]
    return manifest("VirtualService", "a", hosts=["a.shop.mesh"], http=http)


# Each row has the editions of one object. Clients reject what a row's last edition makes, if the
# row has a bad one.
EDITIONS = [
    [service("a"), service("a", 81), service("a", protocol="TCP", addresses=["10.0.0.1"])],
    [service("b"), service("b", resolution="NONE"), service("b", exportTo=["bank"])],
    [
        member("a", "10.2.0.1"),
        member("a", "10.2.0.2", labels={"app": "a", "version": "v1"}),
        member("a", "10.2.0.1", serviceAccount="other"),
        member("a", BAD_ADDRESS),
    ],
    [member("b", "10.2.0.3"), member("b", "10.2.0.4"), member("b", "10.2.0.3", locality="eu/a")],
    [
        member("web", "10.1.0.1"),
        member("web", "10.1.0.1", labels={"app": "b"}),
        member("web", "10.1.0.1", locality="eu/a"),
    ],
    [subset("v1"), subset("v1", trafficPolicy={"tls": {"mode": "DISABLE"}}), subset(BAD_SUBSET)],
    [route(host="b.shop.mesh"), route(host="a.shop.mesh", subset="v1")],
    [manifests.mtls("STRICT"), manifests.mtls("DISABLE")],
    [manifests.sidecar("web", egress=[{"hosts": [hosts]}]) for hosts in ("./a.shop.mesh", "~/*")],
]
START = {row: EDITIONS[row][0] for row in range(4)}

edits = st.sampled_from(
    [(row, item) for row, editions in enumerate(EDITIONS) for item in (None, *editions)]
)
sides = st.integers(0, 1)
steps = st.one_of(
    st.tuples(st.just("edit"), st.lists(edits, min_size=1, max_size=3), st.sets(sides)),
    st.tuples(st.just("edit"), st.lists(edits, min_size=1, max_size=3), st.just({0, 1})),
    st.tuples(st.just("talk"), st.lists(st.sampled_from(["send", "read"]), max_size=6)),
    st.tuples(st.just("talk"), st.just(["settle"])),
    st.tuples(st.just("reconnect"), sides),
)


def in_a_loop(test):
    @wraps(test)
    def run(*arguments, **named):
        asyncio.run(test(*arguments, **named))

    return run


def is_bad(body):
    return BAD_ADDRESS.encode() in body or BAD_SUBSET.encode() in body


async def started(objects):
    replica = Replica(objects)
    await idle()
    return replica


async def fresh_build(objects):
    return (await Proxy(DELTA, await started(objects)).settle()).held


@pytest.mark.system
@settings(max_examples=100)
@given(st.lists(steps, min_size=4, max_size=20))
@in_a_loop
async def test_both_variants_agree_with_a_fresh_build_after_any_history(history):
    objects = dict(START)
    replicas = [await started(objects.values()) for _ in range(2)]
    proxies = [await Proxy(variant, replicas[0], is_bad=is_bad).settle() for variant in VARIANTS]

    for action, *details in history:
        if action == "edit":
            changes, told = details  # the other replicas lag
            objects = {row: item for row, item in (objects | dict(changes)).items() if item}
            for side in sorted(told):
                replicas[side].apply(objects.values())
            await idle()
        for proxy in proxies:
            if action == "reconnect":
                proxy.connect(replicas[details[0]])
            for move in details[0] if action == "talk" else ():
                await getattr(proxy, move)()

    fixed = [item for item in objects.values() if not is_bad(repr(item).encode())]
    for replica in replicas:
        replica.apply(fixed)
    expected = await fresh_build(fixed)
    for proxy in proxies:
        await proxy.settle()
        assert proxy.held == expected
        assert not proxy.warming


@each_variant
@in_a_loop
async def test_a_cluster_that_changed_while_a_proxy_was_disconnected_gets_its_assignment(variant):
    proxy = await Proxy(variant, await started(START.values())).settle()
    before = proxy.held[CLUSTER]
    proxy.connect(await started([*START.values(), EDITIONS[5][1]]))

    await proxy.settle()  # clusters are answered before assignments are asked for

    assert proxy.held[CLUSTER] != before
    assert not proxy.warming


@each_variant
@in_a_loop
async def test_a_proxy_that_reconnects_while_a_deleted_cluster_warms_is_set_free(variant):
    proxy = Proxy(variant, await started(START.values()))
    await proxy.send()
    await proxy.read()
    assert proxy.warming

    proxy.connect(await started([]))

    assert (await proxy.settle()).held == await fresh_build([])


@each_variant
@in_a_loop
async def test_a_cluster_that_changed_during_a_rejection_gets_its_assignment(variant):
    replica = await started(START.values())
    proxy = await Proxy(variant, replica, is_bad=is_bad).settle()
    changed = (START | {2: member("a", "10.2.0.1", serviceAccount="other")}).values()

    for objects in ([*START.values(), subset(BAD_SUBSET)], [*changed, subset(BAD_SUBSET)], changed):
        replica.apply(objects)
        await proxy.settle()

    assert proxy.held == await fresh_build(changed)
    assert not proxy.warming


@each_variant
@in_a_loop
async def test_stalled_proxies_hold_up_nobody_and_their_updates_merge(variant):
    def mesh(edition):
        hosts = [f"{'long-' * 10}{number}.shop.mesh" for number in range(200)]
        return [service("a", hosts=hosts), member("a", "10.2.0.1", serviceAccount=f"v{edition}")]

    replica = await started(mesh(0))
    stalled = [Proxy(variant, replica) for _ in range(3)]
    for proxy in stalled:
        await proxy.send()  # for clusters, whose answer is large
    for edition in range(1, 21):
        replica.apply(mesh(edition))
        await idle()
    expected = await fresh_build(mesh(20))

    assert (await caught_up(Proxy(variant, replica), expected)).received[0].ByteSize() > LARGE_BYTES
    responses = (await caught_up(stalled[0], expected)).received
    assert sum(response.type_url == CLUSTER for response in responses) <= 4


async def test_a_proxy_is_stale_while_it_leaves_a_response_unanswered_for_long():
    proxy = Proxy(DELTA, await started([service("a")]))
    await proxy.send()
    await idle()
    now = time.time()

    assert [state_of(proxy.stream, now + later) for later in (0, 60)] == ["synced", "stale"]
    assert state_of((await proxy.settle()).stream, now + 60) == "synced"


async def caught_up(proxy, expected):
    async with asyncio.timeout(20):
        while (await proxy.settle()).held != expected:
            await asyncio.sleep(0.02)
    return proxy


@each_variant
@in_a_loop
async def test_an_endpoint_move_rebuilds_and_sends_one_assignment(variant, monkeypatch):
    replica = await started(START.values())
    proxy = await Proxy(variant, replica).settle()
    snapshot, seen, built = replica.publisher.snapshot, len(proxy.received), []
    assign = Assignments._assign

    def spy(*arguments):
        built.extend(assignments := assign(*arguments))
        return assignments

    monkeypatch.setattr(Assignments, "_assign", spy)

    replica.apply((START | {3: member("b", "10.2.0.4")}).values())
    (response,) = (await proxy.settle()).received[seen:]

    assert replica.publisher.snapshot is snapshot
    assert built == ["outbound|80||b.shop.mesh"]
    assert (response.type_url, len(xds.bodies(response))) == (ENDPOINTS, 1)
