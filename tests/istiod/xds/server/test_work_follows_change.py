"""A change of pods or endpoints rebuilds only what it touches, and wakes only whom it concerns."""

import asyncio
import copy
import gc
import random

import pytest

from meshpass._internal import pacing
from meshpass._internal.xds.type_urls import CLUSTER, ENDPOINTS
from meshpass_istiod.config import service_entry
from meshpass_istiod.translate import sidecar_scope
from meshpass_istiod.translate.gateways import host_ownership
from meshpass_istiod.translate.outbound import clusters as outbound_clusters
from meshpass_istiod.translate.outbound import listeners
from meshpass_istiod.translate.outbound import service as outbound_service
from meshpass_istiod.translate.sidecar_scope import SidecarScope
from meshpass_istiod.translate.snapshot import Snapshot
from meshpass_istiod.xds.generators.authz import rbac
from meshpass_istiod.xds.generators.routes import gateway
from tests.support import costly
from tests.support.listed_mesh import ListedMesh, MemoryApi, address, endpoints, pod, service
from tests.support.manifests import manifest

DB_PODS = {address(number): f"db-{number}" for number in range(4)}
OWN_NAMESPACE = manifest("Sidecar", "default", "apart", egress=[{"hosts": ["./*"]}])


def db(*numbers, name="db", namespace="shop"):
    return endpoints(name, namespace, {address(n): f"db-{n}" for n in numbers}, "tcp", 5432)


async def started(*more):
    objects = [
        *(pod(name, "shop", ip, "db", app="db") for ip, name in DB_PODS.items()),
        service("db", "shop", protocol="tcp", port=5432),
        service("db-any", "shop", "10.96.0.1", "tcp", 5432),
        service("web", "shop", "10.96.0.2"),
        *(db(0), db(0, name="db-any"), OWN_NAMESPACE),
    ]
    clients = [(name, address(100 + n)) for n, name in enumerate(("shop", "bank", "apart"))]
    objects += (pod("client", namespace, ip) for namespace, ip in clients)
    mesh = await ListedMesh(MemoryApi([*objects, *more])).start()
    for namespace, ip in clients:
        mesh.connect("client", namespace, ip)
    return await mesh.settle()


def wakes(mesh):
    return [item.wakes for item in mesh.sidecars]


def spy(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *x: calls.append(x) or real(*x))
    return calls


def test_a_headless_move_redoes_one_port_and_one_service(monkeypatch):
    async def scenario():
        mesh = await started()
        scopes = spy(monkeypatch, SidecarScope, "__init__")
        plans = spy(monkeypatch, listeners.OutboundListeners, "_plan")
        clusters = spy(monkeypatch, outbound_service, "clusters_of")

        await mesh.apply(db(1))
        await mesh.apply(db(1, name="db-any"))  # as a StatefulSet often has both

        assert not scopes
        assert {number for _, number in plans} == {5432}
        assert {item.short_name for _, _, item, *_ in clusters} == {"db"}
        assert wakes(mesh) == [2, 2, 0]
        names = " ".join(name for _, name in mesh.sidecars[1].versions())
        assert address(1) in names
        assert f"{address(0)}_" not in names

    asyncio.run(scenario())


def test_what_no_stream_cares_about_wakes_none():
    async def scenario():
        mesh = await started()
        job = pod("job", "shop", address(200), sidecar=False)

        await mesh.apply(job)
        await mesh.apply(job, event="DELETED")
        await mesh.apply(endpoints("of-no-service", "shop", {address(201): None}))
        assert wakes(mesh) == [0, 0, 0]

        await mesh.apply(endpoints("web", "shop", {address(0): "db-0"}))  # its first identity
        assert wakes(mesh) == [1, 1, 0]

        await mesh.apply(pod("client", "bank", address(101), version="v2"))
        assert wakes(mesh) == [1, 2, 0]
        assert ("version", "v2") in mesh.sidecars[1].stream.served.workload.labels

    asyncio.run(scenario())


def entry(*addresses):
    ports = [{"name": "tcp", "number": 5432, "protocol": "TCP"}]
    return manifest("ServiceEntry", "a", "evil", hosts=["a.test"], ports=ports, addresses=addresses)


RIVALS = {
    "none": [],
    "an entry's address": [entry(address(2))],
    "an entry's subnet": [entry("10.128.0.0/30")],
    "a Sidecar's port": [
        manifest(
            "Sidecar",
            "default",
            "bank",
            egress=[
                {"port": {"name": "a", "number": 5432, "protocol": "TCP"}, "hosts": ["shop/*"]},
                {"hosts": ["evil/*"]},
            ],
        )
    ],
}


@pytest.mark.parametrize("rivals", RIVALS)
def test_any_moves_give_what_a_fresh_snapshot_gives(rivals):
    async def scenario():
        mesh = await started(service("db", "evil", protocol="tcp", port=5432), *RIVALS[rivals])
        mesh.connect("client", "bank", address(101), is_proxyless=True)
        mesh.connect("client", "bank", address(101), is_gateway=True)
        chance = random.Random(1)
        for _ in range(25):
            numbers = chance.sample(range(4), chance.randrange(3))
            listed = endpoints("db", "evil", dict.fromkeys(map(address, numbers)), "tcp", 5432)
            await mesh.apply(chance.choice([db(*numbers), db(*numbers, name="db-any"), listed]))
            now, catalog = mesh.publisher.snapshot, mesh.registry.catalog
            held = [item.versions() for item in mesh.sidecars]
            # The fresh snapshot's look-ups must not make up for any that the real one forgot.
            pods, catalog.pods = catalog.pods, copy.deepcopy(catalog.pods)
            fresh = Snapshot(now.rules, now.access, catalog)
            catalog.pods = pods
            for sidecar, versions in zip(mesh.sidecars, held, strict=True):
                served = sidecar.stream.served
                view = fresh.view_for(served.node, served.workload)
                assert versions == sidecar.versions(view)
                assert set(served.view.warnings) == set(view.warnings)
            assert now.losses == fresh.losses

    asyncio.run(scenario())


def renamed(item, number, **spec):
    metadata = item["metadata"] | {"name": f"n{number}", "namespace": "shop"}
    return item | {"metadata": metadata, "spec": item["spec"] | spec}


WEB = "web.shop.svc.cluster.local"
POLICIES = [renamed(costly.blocks(n + 1), n) for n in range(6)]
SUBSETS = renamed(costly.subsets(6), 0, host=WEB)
EDGE = [
    manifest(
        "Gateway",
        "edge",
        "shop",
        servers=[{"port": {"number": 8080, "protocol": "HTTP"}, "hosts": ["*"]}],
    ),
    *(renamed(costly.routes(n + 1), n, hosts=["a.example"], gateways=["edge"]) for n in range(6)),
]
MOVE = endpoints("web", "shop", {address(9): "a"})
SELECTING = [renamed(x, n, selector={"matchLabels": {"app": "b"}}) for n, x in enumerate(POLICIES)]


@pytest.mark.parametrize(
    ("node", "first", "changes", "owner", "work"),
    [
        ({}, [], POLICIES, rbac, "passing"),
        ({"is_proxyless": True}, [], POLICIES, rbac, "passing"),
        ({"is_gateway": True}, [], POLICIES, rbac, "passing"),
        ({"is_gateway": True}, [], EDGE, gateway, "envoy_routes"),
        ({}, [], [SUBSETS], outbound_clusters, "_cluster"),
        ({}, [], [SUBSETS], outbound_clusters, "assignment"),
        ({}, [SUBSETS], [MOVE], outbound_clusters, "assignment"),
        ({"is_proxyless": True}, [], [SUBSETS], outbound_clusters, "assignment"),
        ({"is_proxyless": True}, [SUBSETS], [MOVE], outbound_clusters, "assignment"),
        ({"is_gateway": True}, [], EDGE, host_ownership, "common_hosts"),
        ({}, SELECTING, [pod("a", "shop", address(9), app="b")], rbac, "passing"),
    ],
)
def test_policies_routes_and_subsets_are_built_one_at_a_time(
    node, first, changes, owner, work, monkeypatch
):
    gc.collect()  # or the weak caches may still hold what another case built

    async def scenario():
        web = service("web", "shop", "10.96.0.2")
        mesh = await ListedMesh(MemoryApi([web, pod("a", "shop", address(9)), *first])).start()
        mesh.connect("a", "shop", address(9), **node)
        await mesh.settle()
        for name in ("SLICE_SECONDS", "_TURN_SECONDS", "_REST_SECONDS"):
            monkeypatch.setattr(pacing, name, 0)
        calls, counts = spy(monkeypatch, owner, work), set()

        applying = asyncio.create_task(mesh.apply(*changes))
        while not applying.done():
            counts.add(len(calls))
            await asyncio.sleep(0)

        await applying
        assert len(calls) >= 6
        assert counts >= set(range(len(calls)))  # this task ran after each of them

    asyncio.run(scenario())


@pytest.mark.parametrize("is_proxyless", [False, True])
@pytest.mark.parametrize(("most", "subsets"), [(18, 18), (17, 1)])
def test_a_rule_with_too_many_clusters_keeps_its_routed_subsets(
    most, subsets, is_proxyless, monkeypatch
):
    async def scenario():
        monkeypatch.setattr(sidecar_scope, "MOST_SUBSET_CLUSTERS", most)
        route = [{"destination": {"host": "web", "subset": "v5"}}]
        mesh = await started(
            renamed(costly.subsets(6), 0, host="*.shop.svc.cluster.local"),
            manifest("VirtualService", "web", "shop", hosts=["web"], http=[{"route": route}]),
            pod("a", "shop", address(9)),
        )
        client = mesh.connect("a", "shop", address(9), is_proxyless=is_proxyless)
        await mesh.settle()

        versions, routed = client.versions(), f"outbound|8080|v5|{WEB}"
        assert sum(url == CLUSTER and "|v" in name for url, name in versions) == subsets
        assert {(CLUSTER, routed), (ENDPOINTS, routed)} <= versions.keys()

    asyncio.run(scenario())


def test_an_entry_too_large_to_close_ends_passthrough_in_its_own_namespace_alone(monkeypatch):
    async def scenario():
        monkeypatch.setattr(service_entry, "_MOST_CLUSTERS", 4)
        mesh = await started()

        for hosts, passing in ((5, [False, True]), (4, [True, True])):
            await mesh.apply(renamed(costly.entry(hosts), 0, location="MESH_INTERNAL"))
            scopes = [item.stream.served.view.outbound.scope for item in mesh.sidecars[:2]]
            assert all("h3.example" in scope.services for scope in scopes)
            assert [scope.passes_unknown for scope in scopes] == passing

    asyncio.run(scenario())


def test_the_policies_of_one_workload_do_not_hold_up_those_of_another(monkeypatch):
    async def scenario():
        mesh = await started()
        for name in ("SLICE_SECONDS", "_TURN_SECONDS", "_REST_SECONDS"):
            monkeypatch.setattr(pacing, name, 0)
        shop, bank, _ = (item.stream for item in mesh.sidecars)
        calls = spy(monkeypatch, rbac, "passing")
        mesh.api.put(manifest("AuthorizationPolicy", "many", "shop", rules=[{}] * 60))
        while not calls:
            await asyncio.sleep(0)

        mesh.api.put(manifest("AuthorizationPolicy", "none", "bank"))
        while not bank.served.view.authorization_filters.effective_policy.policies:
            await asyncio.sleep(0)

        assert not shop.served.view.authorization_filters.effective_policy.policies
        await mesh.settle()
        assert shop.served.snapshot is mesh.publisher.snapshot

    asyncio.run(scenario())


def test_a_rebuild_leaves_the_loop_to_others_between_its_steps(monkeypatch):
    async def scenario():
        services = [service(f"s{n}", "shop", address(1000 + n)) for n in range(20)]
        mesh = await started(*services)
        monkeypatch.setattr(pacing, "SLICE_SECONDS", 0)
        monkeypatch.setattr(pacing, "_TURN_SECONDS", 0)
        monkeypatch.setattr(pacing, "_REST_SECONDS", 0)
        clusters, counts = spy(monkeypatch, outbound_service, "clusters_of"), set()
        before = mesh.sidecars[0].versions()

        rule = manifest("PeerAuthentication", "a", "istio-system", mtls={"mode": "DISABLE"})
        work = asyncio.create_task(mesh.apply(rule))
        while not work.done():
            counts.add(len(clusters))
            await asyncio.sleep(0)

        assert counts >= set(range(len(services)))  # this task ran after each service
        assert mesh.sidecars[0].versions() != before

    asyncio.run(scenario())
