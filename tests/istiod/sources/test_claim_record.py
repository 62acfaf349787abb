"""The record of claims: what replicas write, what a restart reads, and what is dropped."""

import asyncio
import gzip
from base64 import b64encode

import pytest

from meshpass._internal.outage import Outage
from meshpass_istiod.check.inputs.cluster import _get_config_maps
from meshpass_istiod.check.inputs.inventory import Inventory
from meshpass_istiod.check.mesh.model import _dated
from meshpass_istiod.check.target import CheckTarget
from meshpass_istiod.config.claims import entry_host, listed_endpoint
from meshpass_istiod.config.service_entry import ServiceEntry
from meshpass_istiod.kube import refusal
from meshpass_istiod.kube.api import ApiError
from meshpass_istiod.sources import claim_store
from meshpass_istiod.sources.claim_order import ClaimOrder
from meshpass_istiod.sources.claim_record import MOST_CLAIMS, PLACE, ClaimRecord, claim_by
from meshpass_istiod.storage.documents import ClusterDocument
from meshpass_istiod.translate.ownership.addresses import OwnedAddresses
from tests.istiod.translate.ingress.ingresses import ingress, path, rule
from tests.istiod.translate.ownership.mesh import internal, kube
from tests.support.cluster import core, endpoint_slice
from tests.support.listed_mesh import ListedMesh, MemoryApi
from tests.support.manifests import manifest
from tests.support.views import config_of

HOST = "shop.example"
OWN = internal(HOST)
OLD = internal("a.example", namespace="other", name="old", year=2010)
EDITED = internal(HOST, namespace="other", name="old", year=2010)
EDITED["metadata"]["generation"] = 2


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(claim_store, "_DELAY_SECONDS", 0.001)


def record_in(api):
    document = ClusterDocument(api, "istio-system", PLACE)
    found = (ClaimRecord.decode(document.content_of(item), "") for item in api.config_maps())
    return next(found, ClaimRecord(0, {}, {}))


def claim_to_host(namespace):
    return claim_by(
        namespace, entry_host(ServiceEntry(hosts=(HOST,), location="MESH_INTERNAL"), HOST)
    )


def owner_in(mesh):
    return next(name for name, host in mesh.registry.catalog.services if host == HOST)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.002)


def order_of(*objects, record=None):
    order = ClaimOrder()
    if record:
        order.adopt(record)
    put(order, *objects)
    return order


def put(order, *objects):
    for item in config_of(*objects):
        order.put(item.key, item)
    order.settle()


async def test_the_owner_outlasts_an_edit_and_a_restart():
    first = await ListedMesh(api := MemoryApi([OWN, OLD])).start()
    await first.apply(EDITED)
    await until(lambda: claim_to_host("other") in record_in(api).times)

    second = await ListedMesh(MemoryApi([OWN, EDITED, *api.config_maps()])).start()
    with_no_record = await ListedMesh(MemoryApi([OWN, EDITED])).start()

    assert [*map(owner_in, (first, second, with_no_record))] == ["shop", "shop", "other"]


VM_IP = "10.2.0.1"
HEADLESS = kube("list", "None", namespace="other", year=2010)
SLICE = endpoint_slice("list", {VM_IP: None}, "other")


def owner_of_vm(mesh):
    services = [*mesh.registry.catalog.services.values()]
    return OwnedAddresses(services, mesh.registry.catalog.pods).owner_of(VM_IP, 80).namespace


@pytest.mark.parametrize(
    "own",
    [
        [internal(HOST, addresses=[VM_IP])],
        [kube("vm", "None"), endpoint_slice("vm", {VM_IP: None})],
    ],
    ids=["entry", "headless"],
)
@pytest.mark.parametrize(
    ("old", "added"),
    [
        (HEADLESS, SLICE),
        (
            internal(
                "a.example",
                namespace="other",
                year=2010,
                resolution="NONE",
                endpoints=[],
                workloadSelector={"labels": {"app": "vm"}},
            ),
            manifest("WorkloadEntry", "vm", "other", address=VM_IP, labels={"app": "vm"}),
        ),
    ],
    ids=["slice", "WorkloadEntry"],
)
async def test_an_old_service_takes_no_address_by_gaining_an_endpoint(own, old, added):
    first = await ListedMesh(api := MemoryApi([*own, old])).start()
    await first.apply(added)
    await until(lambda: claim_by("other", listed_endpoint(VM_IP, 80)) in record_in(api).times)

    second = await ListedMesh(MemoryApi([*own, old, added, *api.config_maps()])).start()
    with_no_record = await ListedMesh(MemoryApi([*own, old, added])).start()
    assert [*map(owner_of_vm, (first, second, with_no_record))] == ["shop", "shop", "other"]

    await first.apply(*own, event="DELETED")
    assert owner_of_vm(first) == "other"


async def test_what_an_edit_claims_is_newer_than_every_service():
    mesh = await ListedMesh(MemoryApi([OLD, kube("web", "10.0.0.1", year=2025)])).start()

    await mesh.apply(EDITED)

    services = mesh.registry.catalog.services
    assert services["other", HOST].created > services["shop", "web.shop.svc.cluster.local"].created


async def test_an_ingress_claims_a_host_only_once_its_class_is_served():
    def old(of_class):
        item = ingress("a", rule(HOST, path("/", "web")), namespace="other", of_class=None)
        item["metadata"]["annotations"] = {"kubernetes.io/ingress.class": of_class}
        return item

    own = ingress("a", rule(HOST, path("/", "web")), day=2)
    mesh = await ListedMesh(MemoryApi([old("nginx"), own])).start()

    await mesh.apply(old("meshpass"))

    routes = mesh.publisher.snapshot.rules.ingresses.routes
    assert [x.namespace for x in sorted(routes, key=lambda x: x.created)] == ["shop", "other"]


@pytest.mark.parametrize(
    ("packed", "words"),
    [
        (b"not gzip", "is damaged"),
        (gzip.compress(b'{"version": 2}', mtime=0), "has format version 2"),
    ],
)
async def test_an_unreadable_record_is_reported_and_left_alone(packed, words):
    data = {PLACE.key: b64encode(packed).decode()}
    api = MemoryApi([OWN, OLD, core("ConfigMap", PLACE.name, "istio-system", binaryData=data)])
    mesh = await ListedMesh(api).start()

    await mesh.apply(EDITED)

    await until(lambda: any(f"{PLACE.name} {words}" in x for x in Outage.standing()))
    assert (owner_in(mesh), api.config_maps()[0]["binaryData"]) == ("shop", data)


async def test_an_istiod_that_may_not_read_the_record_serves_and_keeps_the_order(monkeypatch):
    class Refusing(MemoryApi):
        def pages(self, path, *arguments):
            if path.endswith("configmaps"):
                raise ApiError(403, "forbidden")
            return super().pages(path, *arguments)

    monkeypatch.setattr(refusal, "_STARTING_SECONDS", 0)
    mesh = await ListedMesh(Refusing([OWN, OLD])).start()

    await mesh.apply(EDITED)

    assert owner_in(mesh) == "shop"


async def test_a_claim_that_no_resource_makes_is_dropped(monkeypatch):
    monkeypatch.setattr(claim_store, "_SWEEP_SECONDS", 0.01)
    mesh = await ListedMesh(api := MemoryApi([OWN, OLD])).start()
    await until(lambda: claim_to_host("shop") in record_in(api).times)

    await mesh.apply(OWN, event="DELETED")

    await until(lambda: {namespace for namespace, _ in record_in(api).times} == {"other"})


def test_a_claim_outlasts_one_sweep_and_any_number_while_another_replica_sees_it():
    seeing = order_of(OWN)
    blind = order_of(record=(record := seeing.merged_with(None)))

    marked = blind.swept(record, {}, 1)
    again = blind.swept(seeing.merged_with(marked), marked.lapsed, 2)

    assert marked.times == again.times == record.times
    assert not blind.swept(again, again.lapsed, 3).times


def test_replicas_that_saw_claims_in_different_orders_agree_once_one_has_written():
    record = order_of(OLD).merged_with(None)
    one, two = (order_of(OLD, record=record) for _ in range(2))
    put(two, EDITED)
    put(one, OWN)

    two.adopt(record := one.merged_with(record))
    one.adopt(record := two.merged_with(record))
    put(one, EDITED)
    put(two, OWN)

    both = config_of(OWN, EDITED)
    assert [*map(one.dated, both)] == [*map(two.dated, both)]
    assert record.times[claim_to_host("shop")] < record.times[claim_to_host("other")]


def test_recording_a_new_resource_causes_no_second_rebuild():
    order = order_of(OLD)
    put(order, OWN)

    order.adopt(ClaimRecord.decode(order.merged_with(None).encode(), ""))

    assert not order.has_changes


def test_a_full_record_fits_and_a_namespace_that_floods_it_loses_only_its_own():
    times = {claim_by("flood", str(n)): 10**12 + n * 7919 for n in range(MOST_CLAIMS)}
    others = {claim_by(f"team-{n % 3000}", str(n)): 2 * 10**12 + n * 10**6 for n in range(9000)}
    times |= others

    kept = ClaimRecord(0, times, dict.fromkeys(times, 2 * 10**9)).within_limit()

    assert len(kept.times) == MOST_CLAIMS
    assert others.items() <= kept.times.items()
    assert len(gzip.compress(kept.encode(), 3)) < 2**20


async def test_check_reads_the_record_and_counts_what_a_file_adds_to_an_old_object_as_new():
    class Api(MemoryApi):
        async def get_if_present(self, path):
            return self.config_maps()[0] if path.endswith(PLACE.name) else None

    api, cluster = Api(), Inventory()
    record = order_of(OWN, OLD).merged_with(None).encode()
    await ClusterDocument(api, "istio-system", PLACE).update(lambda _: record)
    target = CheckTarget("istio-system", "default", None, None, None)

    await _get_config_maps(api, target, cluster, False)
    old, own = _dated([*config_of(OWN, EDITED)], cluster.under(Inventory()).claims)

    assert own.since(claim := entry_host(own.spec, HOST)) < old.since(claim)
