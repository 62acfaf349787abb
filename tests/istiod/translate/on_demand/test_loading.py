"""What a proxy on demand is sent, in which order, and what that costs istiod."""

import asyncio

import pytest

from meshpass._internal.xds.on_demand import interests, loader, names
from meshpass._internal.xds.type_urls import (
    CLUSTER,
    ENDPOINTS,
    FILTERS,
    LISTENER,
    ROUTES,
    VIRTUAL_HOST,
)
from meshpass._internal.xds.variants import DELTA, SOTW
from meshpass_istiod.config.mesh.settings import parse_mesh_config
from meshpass_istiod.translate import sidecar_scope
from meshpass_istiod.xds.server import catching_up
from meshpass_istiod.xds.server.push_stream import Stream
from tests.istiod.translate.on_demand.envoy_model import ModelEnvoy, node_of
from tests.support import cluster as kube
from tests.support import listed_mesh, manifests
from tests.support.listed_mesh import ListedMesh, MemoryApi, address, endpoints
from tests.support.simulation import Replica, idle

TCP, SNIFFED = 7000, 7001
S1, S2 = (names.loaded_host("8080", host) for host in ("s1", "s2"))
CUSTOM = manifests.manifest(
    "AuthorizationPolicy", "ask", action="CUSTOM", provider={"name": "gate"}, rules=[{}]
)


async def quiet(*proxies):
    count = None
    while count != (count := sum(len(item.responses) for item in proxies)):
        await idle()


def services(count, namespace="shop"):
    """`s<n>` has HTTP, `t<n>` TCP and `u<n>` a sniffed port."""
    kinds = (("s", "http", 8080), ("t", "tcp", TCP), ("u", "other", SNIFFED))
    return [
        listed_mesh.service(
            f"{letter}{n}", namespace, f"10.{96 + rank}.{n // 250}.{n % 250}", *port
        )
        for rank, (letter, *port) in enumerate(kinds)
        for n in range(count)
    ]


def route(name, to, **spec):
    http = [{"route": [{"destination": {"host": to}}]}]
    return manifests.manifest("VirtualService", name, **{"hosts": [name], "http": http} | spec)


async def started(objects, node=None, mesh=None):
    replica = Replica(objects, mesh)
    await idle()
    await quiet(envoy := ModelEnvoy(replica.publisher, node))
    return replica, envoy


async def calling(envoy):
    envoy.call("s1")
    resumed = {envoy.dial("10.97.0.1", TCP), envoy.dial("10.98.0.1", SNIFFED)}
    await quiet(envoy)
    assert resumed <= envoy.held[CLUSTER].keys()
    assert "8080/s1" in envoy.answered
    return envoy


async def test_neither_a_proxy_nor_its_view_pays_for_the_services_that_it_does_not_call(
    monkeypatch,
):
    read, visible = [], sidecar_scope._visible

    def counting(reach, default, found):
        read.extend(found := list(found))
        return visible(reach, default, found)

    monkeypatch.setattr(sidecar_scope, "_visible", counting)
    costs = []
    for size in (5, 300):
        read.clear()
        envoy = await calling((await started(services(size)))[1])
        costs.append((len(read), sum(item.ByteSize() for item in envoy.responses)))
        assert (envoy.services, envoy.early) == ({"s1", "t1", "u1"}, [])

    assert costs[0] == costs[1]


async def test_a_change_is_sent_only_to_the_callers_of_its_service(monkeypatch):
    monkeypatch.setattr(catching_up, "_SECONDS_PER_STREAM", 1000)
    mesh = await ListedMesh(MemoryApi(services(3))).start()
    caller, other = (ModelEnvoy(mesh.publisher, node_of(name)) for name in ("web", "cron"))
    await quiet(caller, other)
    await calling(caller)
    woken = []
    other.stream.look_again = lambda *_, **__: woken.append(True)
    before = len(caller.responses)

    await mesh.apply(endpoints("s1", "shop", {address(1): None}))
    await quiet(caller)
    await mesh.apply(*services(4)[3::4])
    await quiet(caller)

    assert [item.type_url for item in caller.responses[before:]] == [ENDPOINTS]
    assert not woken


@pytest.mark.parametrize("name", ["s3", "s3.shop:80", "10.96.0.3", "aliased"])
async def test_a_new_service_goes_at_once_to_whoever_asked_for_it(name, monkeypatch):
    monkeypatch.setattr(catching_up, "_SECONDS_PER_STREAM", 1000)
    alias = kube.service("aliased", type="ExternalName", externalName="s3.shop.svc.cluster.local")
    objects = [*services(3), *[alias] * (name == "aliased")]
    mesh = await ListedMesh(MemoryApi(objects)).start()
    await quiet(envoy := ModelEnvoy(mesh.publisher))
    envoy.call(name)
    await quiet(envoy)

    await mesh.apply(services(4)[3])
    await quiet(envoy)

    assert envoy.services == {"s3"}


async def test_a_route_keeps_its_old_cluster_until_the_new_one_is_warm():
    replica, envoy = await started(services(3))
    await calling(envoy)
    held = envoy.held[VIRTUAL_HOST][S1]

    envoy.stuck.add("outbound|8080||s2.shop.svc.cluster.local")
    replica.apply([route("s1", "s2")])
    await quiet(envoy)
    assert envoy.held[VIRTUAL_HOST][S1] == held
    assert {"s1", "s2"} <= envoy.services
    envoy.warm()
    await quiet(envoy)

    assert (envoy.services, envoy.early) == ({"s2", "t1", "u1"}, [])


async def test_a_cluster_that_never_warms_holds_up_no_other_call(monkeypatch):
    monkeypatch.setattr(loader, "_WAIT_WITH_ENDPOINTS_SECONDS", 0.01)
    _, envoy = await started(services(3))
    envoy.stuck.add("outbound|8080||s2.shop.svc.cluster.local")

    envoy.call("s2")
    envoy.call("s1")

    async with asyncio.timeout(20):
        while "8080/s1" not in envoy.answered:
            await idle()


async def test_what_the_agent_drops_loses_its_clusters_and_comes_back_when_it_is_called():
    _, envoy = await started(services(3))
    await calling(envoy)
    listeners = dict(envoy.held[LISTENER])

    envoy.drop(VIRTUAL_HOST, S1)
    for name in (f"10.97.0.1_{TCP}", f"10.98.0.1_{SNIFFED}"):
        envoy.drop(LISTENER, name)
    await quiet(envoy)
    assert not envoy.services
    assert not [name for name in envoy.held[CLUSTER] if name.startswith(names.RESUME)]
    assert envoy.held[LISTENER] == listeners  # a connection may have come in the meantime
    assert S1 not in envoy.held[VIRTUAL_HOST]

    envoy.call("s1")
    await quiet(envoy)
    assert (envoy.services, envoy.early) == ({"s1"}, [])
    assert S1 in envoy.held[VIRTUAL_HOST]
    envoy.ask(CLUSTER, f"outbound|{TCP}||t1.shop.svc.cluster.local")
    await quiet(envoy)
    assert envoy.services == {"s1", "t1"}


async def test_a_host_goes_only_once_envoy_would_ask_for_it_again_and_takes_no_other():
    _, envoy = await started(services(3))
    for host in ("s1", "s1:8080", "s2"):
        envoy.call(host)
    await quiet(envoy)
    count = len(envoy.responses)

    envoy.drop(VIRTUAL_HOST, S1)
    envoy.call("s0")
    await quiet(envoy)

    changes = [(x.type_url, *x.removed_resources) for x in envoy.responses[count:]]
    assert changes.index((ROUTES,)) < changes.index((VIRTUAL_HOST, S1))
    assert (envoy.services, envoy.early) == ({"s0", "s2"}, [])
    assert "8080/s0" in envoy.answered


async def test_unused_hosts_go_and_listeners_are_bounded_by_the_services_called():
    _, envoy = await started(services(5))
    at_start, sizes = len(envoy.held[LISTENER]), set()

    for turn in range(4):
        for number in range(names.MOST_UNKNOWN // 2):
            envoy.call(f"h{turn}-{number}.example")
        for number in range(3):
            envoy.dial(f"10.97.0.{number}", TCP)
        await quiet(envoy)
        for type_url in (VIRTUAL_HOST, LISTENER):
            for name in envoy.held[type_url]:
                envoy.drop(type_url, name)
        await quiet(envoy)
        sizes.add((len(envoy.held[VIRTUAL_HOST]), len(envoy.held[LISTENER]) - at_start))

    assert (sizes, envoy.services, envoy.stream.on_demand.whole) == ({(1, 3)}, set(), [])


async def test_an_envoy_that_has_long_run_leaves_its_dormant_addresses_so_on_a_new_stream(
    monkeypatch,
):
    monkeypatch.setattr(names, "_LONGEST_HELD_SECONDS", 0)
    monkeypatch.setattr(interests, "MOST_NAMES", 50)
    replica, envoy = await started(services(3))
    await calling(envoy)
    envoy.dial("10.97.0.2", TCP)
    envoy.ask(CLUSTER, "outbound|8080||s2.shop.svc.cluster.local")
    for name in (f"10.97.0.1_{TCP}", f"10.98.0.1_{SNIFFED}"):
        envoy.drop(LISTENER, name)
    await quiet(envoy)
    listeners = dict(envoy.held[LISTENER])
    envoy.ask(CLUSTER, *(f"{names.RESUME}10.97.0.1:{TCP}|{began}" for began in range(2000)))

    envoy.connect(replica.publisher)
    await quiet(envoy)

    assert (envoy.services, envoy.held[LISTENER]) == ({"s1", "s2", "t2"}, listeners)


@pytest.mark.parametrize("unknown", [0, names.MOST_UNKNOWN + 1])
async def test_another_replica_changes_nothing_that_the_proxy_holds(unknown):
    _, envoy = await started(services(5))
    await calling(envoy)
    envoy.call("s2")
    await quiet(envoy)
    envoy.drop(VIRTUAL_HOST, S2 if not unknown else "8080/none")
    for number in range(unknown):
        envoy.call(f"h{number}.example")
        envoy.dial(f"192.0.2.{number}", TCP)
    await quiet(envoy)
    assert envoy.stream.on_demand.whole == ([str(TCP), "8080"] if unknown else [])
    assert len(envoy.services) == 3 + bool(unknown)
    count, replica = len(envoy.responses), Replica(services(5))
    await idle()

    envoy.connect(replica.publisher)
    await quiet(envoy)

    assert not [x for item in envoy.responses[count:] for x in item.removed_resources]
    sent = {x.name for item in envoy.responses[count:] for x in item.resources}
    assert sent == (set() if unknown else {f"8080/{names.PLACEHOLDER}"})  # after a renewal


async def test_a_port_that_is_sent_whole_has_its_wildcard_listener_last():
    _, envoy = await started(services(5))

    for number in range(names.MOST_UNKNOWN + 1):
        envoy.dial(f"192.0.2.{number}", SNIFFED)
    await quiet(envoy)

    order = [[x.name for x in item.resources] for item in envoy.responses]
    (wildcard,) = (n for n, found in enumerate(order) if f"0.0.0.0_{SNIFFED}" in found)
    assert any(f"u4.shop.svc.cluster.local:{SNIFFED}" in found for found in order[:wildcard])
    assert not envoy.services


async def test_a_gateway_holds_only_the_clusters_that_it_routes_to():
    server = {"port": {"number": 8080, "name": "http", "protocol": "HTTP"}, "hosts": ["*"]}
    gateway = manifests.manifest("Gateway", "edge", servers=[server])
    node = node_of(captured=False, is_gateway=True)
    replica, envoy = await started([*services(5), gateway], node)

    for name in ("s1", "s2"):
        replica.apply([gateway, route("site", name, hosts=["a.example"], gateways=["edge"])])
        await quiet(envoy)
        assert (envoy.services, envoy.early) == ({name}, [])


async def with_an_authorizer():
    remote = '{"service": "s2.shop.svc.cluster.local", "port": 8080, "failOpen": true}'
    text = f'{{"extensionProviders": [{{"name": "gate", "envoyExtAuthzHttp": {remote}}}]}}'
    replica, envoy = await started(services(3), mesh=parse_mesh_config(text, "mesh")[0])
    envoy.ask(FILTERS, *envoy.stream.served.view.authorization_filters.table.resources)
    await quiet(envoy)
    return replica, envoy


async def test_a_custom_policy_waits_for_its_authorizer():
    replica, envoy = await with_an_authorizer()
    held = dict(envoy.held[FILTERS])

    envoy.stuck.add("outbound|8080||s2.shop.svc.cluster.local")
    replica.apply([CUSTOM])
    await quiet(envoy)
    assert (envoy.services, envoy.held[FILTERS]) == ({"s2"}, held)
    envoy.warm()
    await quiet(envoy)

    assert envoy.held[FILTERS] != held


async def test_an_authorizer_stays_until_another_replica_has_replaced_its_filter():
    replica, envoy = await with_an_authorizer()
    replica.apply([CUSTOM])
    await quiet(envoy)
    count, other = len(envoy.responses), Replica(services(3))
    await idle()

    envoy.connect(other.publisher)
    await quiet(envoy)

    changes = [x.type_url for x in envoy.responses[count:] if x.resources or x.removed_resources]
    assert (changes[-2:], envoy.services) == ([FILTERS, CLUSTER], set())


@pytest.mark.parametrize(
    ("variant", "fields"),
    [
        (SOTW, {}),
        (DELTA, {"resume_socket": ""}),
        (DELTA, {"envoy_version": (1, 39)}),
        (DELTA, {"is_proxyless": True}),
    ],
)
async def test_the_others_get_everything(variant, fields):
    stream = Stream(node_of(**fields), variant, Replica([]).publisher, print, print)

    assert (stream.on_demand, bool(stream.why_everything)) == (None, True)


async def test_an_envoy_that_holds_everything_keeps_it():
    replica, envoy = await started(services(2), node_of(resume_socket=""))
    count = len(envoy.responses)

    envoy.node = node_of()
    envoy.connect(replica.publisher)
    await quiet(envoy)

    assert len(envoy.services) == 6
    assert not any(item.resources or item.removed_resources for item in envoy.responses[count:])
