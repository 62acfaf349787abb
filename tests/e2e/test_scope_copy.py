"""A sidecar that loads services on demand can still call any of them while istiod cannot answer."""

import os
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from meshpass._internal.xds import scope_copy
from meshpass._internal.xds.on_demand import names
from meshpass._internal.xds.type_urls import CLUSTER, VIRTUAL_HOST
from tests.support import manifests, needs
from tests.support.captured import LineServer, converse, in_hub, start_captured
from tests.support.disk import Disk
from tests.support.extensions import envoy_filter, patch
from tests.support.namespaces import Network
from tests.support.offline import query, restart, stored
from tests.support.ports import free_port
from tests.support.programs import run, save
from tests.support.waiting import PATIENCE, until
from tests.support.web import Application, fetch
from tests.support.world import Pair

KEEP = {"MESHPASS_KEEP_CREDENTIAL": "true", "MESHPASS_ON_DEMAND": "true"}


def clusters_of(agent):
    return {line.partition("::")[0] for line in agent.admin("/clusters").text.splitlines()}


def loaded(agent):
    hosts = (names.service_of(x) for x in clusters_of(agent) if x.startswith("outbound|"))
    return {host.removesuffix(".shop.mesh") for host in hosts}


def copied(agent):
    """The first label of each service whose cluster is in the agent's copy."""
    statement = "SELECT body FROM resources WHERE type_url = ? AND name LIKE 'entries/%'"
    return {
        names.service_of(entry.name).partition(".")[0]
        for (body,) in query(agent, statement, scope_copy.TYPE_URL)
        for entry in scope_copy.unpack(body)
        if entry.type_url == CLUSTER
    }


@contextmanager
def hanging(istiod):
    os.kill(istiod.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(istiod.pid, signal.SIGCONT)


class Shop(Pair):
    """Every service leads to `api`, which takes only mTLS."""

    def __init__(self, world, istiod, *services, **variables):
        super().__init__(world, istiod, **KEEP | variables)
        self.offer(*services)

    def offer(self, *services):
        selector = {"labels": {"app": "api"}}
        more = (manifests.service(x, self.egress, workloadSelector=selector) for x in services)
        self.istiod.apply(*self.objects, *more)

    def status_of(self, service, path="/"):
        return self.call(path, host=f"{service}.shop.mesh").status


def test_a_service_never_called_is_reached_through_every_kind_of_outage(world, istiod):
    staying = ("hung", "killed", "offline", "idle")
    marking = {"response_headers_to_add": [{"header": {"key": "x-patched", "value": "1"}}]}
    entry = patch(marking, "VIRTUAL_HOST", "MERGE", context="SIDECAR_OUTBOUND")
    istiod.apply(envoy_filter(entry), name="filter.yaml")
    shop = Shop(world, istiod, *staying, "deleted").start()
    web = shop.client
    web.until(lambda: "deleted" in copied(web))
    assert loaded(web) == {"api"}

    with hanging(istiod):
        assert shop.status_of("hung") == 200
    shop.offer(*staying, "added")
    web.until(lambda: copied(web) == {"api", "added", *staying})
    web.until(lambda: any("hung" in name for name in stored(web, VIRTUAL_HOST)))

    istiod.kill()
    assert [shop.status_of(x) for x in ("killed", "added", "deleted")] == [200, 200, 502]
    assert loaded(web) == {"api", "hung", "killed", "added"}
    assert web.readiness().text == "ready\n"

    web.until(lambda: any("added" in name for name in stored(web, scope_copy.TYPE_URL)))
    assert loaded(restart(web).ready()) == {"api", "hung", "killed", "added"}
    assert [shop.status_of(x) for x in ("offline", "api", "deleted")] == [200, 200, 502]
    for service in ("killed", "offline"):  # each was first loaded from the copy
        assert "x-patched" in shop.call(host=f"{service}.shop.mesh").headers

    shop.offer("hung", "idle")
    istiod.start()
    web.until(lambda: any("offline" in name for name in stored(web, VIRTUAL_HOST)))
    web.until(lambda: loaded(web) == {"api", "hung"}, "a deletion to reach what the copy gave")
    assert shop.status_of("offline") == 502
    assert loaded(restart(web).ready()) == {"api", "hung"}
    assert "rejected" not in web.log


def test_unknown_hosts_stop_being_asked_for_during_an_outage(world, istiod):
    shop = Shop(world, istiod, "other").start()
    shop.client.until(lambda: "other" in copied(shop.client))
    istiod.kill()

    def asked():
        text = shop.client.admin("/stats?filter=xds-grpc.*upstream_cx_tx_bytes_total").text
        return int(text.rpartition(": ")[2])

    with ThreadPoolExecutor(16) as callers:
        unknown = (f"junk{number}" for number in range(names.MOST_UNKNOWN + 20))
        assert set(callers.map(shop.status_of, unknown)) == {502}
    assert [shop.status_of(x) for x in ("api", "other")] == [200, 200]
    shop.client.until(lambda: asked() == (shop.status_of("more"), asked())[1])
    before = asked()
    assert {shop.status_of(f"later{number}") for number in range(20)} == {502}
    assert asked() == before


def test_a_narrowed_scope_and_a_revocation_reach_the_copy(world, istiod):
    shop = Shop(world, istiod, "other")
    web = shop.client.start().ready()
    web.until(lambda: copied(web) == {"api", "other"})
    assert web.metrics()["istio_agent_scope_copy_bytes"] > 0

    shop.objects[3]["spec"]["egress"][0]["hosts"] = ["./api.shop.mesh"]
    shop.offer("other")
    web.until(lambda: copied(web) == {"api"})

    identity = "spiffe://cluster.local/ns/shop/sa/web"
    run("meshpass", "ca", "revoke", "--identity", identity, "--state-dir", istiod.state)
    web.until(lambda: not (web.store / "xds.sqlite").exists())
    assert web.metrics()["istio_agent_scope_copy_bytes"] == 0


@pytest.mark.parametrize("fault", ["no store", "unwritable"])
def test_a_sidecar_that_cannot_keep_a_copy_gets_everything(world, istiod, fault):
    web = Shop(world, istiod, "other").client
    if fault == "unwritable":
        save(web.store, "a file in the folder's place")
    else:
        web.variables |= {"MESHPASS_STORE_MAX_AGE": "0"}

    web.start().ready().until(lambda: loaded(web) == {"api", "other"})

    assert names.MARKER not in clusters_of(web)


@pytest.mark.system
@pytest.mark.parametrize("inodes", [True, False])
def test_a_full_disk_costs_a_running_sidecar_no_listener_and_no_service(world, istiod, inodes):
    needs.root("mount a small file system")
    shop = Shop(world, istiod, "other", "later")
    disk = world.keep(Disk((web := shop.client).store))
    shop.start()

    disk.fill(inodes=inodes)
    shop.offer("other", "later", "new")
    assert shop.status_of("other") == 200
    web.wait_for_log("cannot store Envoy's configuration")
    web.until(lambda: shop.status_of("new") == 200)
    assert not (web.store / "xds.sqlite").exists()  # a restart must not find an old one
    istiod.kill()
    assert shop.status_of("later") == 200
    assert names.MARKER in clusters_of(web)
    assert web.admin("/stats?filter=listener_modified").text.split()[-1] == "0"

    disk.free()
    web.wait_for_log("storing it again")
    assert (web.store / "xds.sqlite").stat().st_mode & 0o777 == 0o600
    assert {"api", "other", "later"} <= loaded(restart(web).ready())


def test_a_store_of_the_first_release_serves_an_offline_start(world, istiod):
    """That release wrote the file, for a mesh with one service. It has no copy, and needs none."""
    web = world.agent(istiod, envoy=True, **KEEP).start().ready()
    web.stop()
    istiod.kill()
    shutil.copyfile(Path(__file__).with_name("released-xds.sqlite"), web.store / "xds.sqlite")
    query(web, "UPDATE types SET confirmed = ?", time.time())

    web.start().until(lambda: loaded(web) == {"old"})

    istiod.apply(manifests.service("new", free_port()))
    istiod.start()
    web.until(lambda: loaded(web) == {"new"})
    assert names.MARKER not in clusters_of(web)


def test_what_is_unused_is_dropped_but_not_under_a_request(world, istiod):
    shop = Shop(world, istiod, "slow", MESHPASS_ON_DEMAND_IDLE="1s")
    save(override := world.folder / "override.yaml", "stats_flush_interval: 2s")
    shop.client.variables["ISTIO_BOOTSTRAP_OVERRIDE"] = override
    shop.start()
    release = threading.Event()
    shop.application.routes["/slow"] = lambda _: (release.wait(PATIENCE), (200, b"", {}))[1]
    with ThreadPoolExecutor(1) as caller:
        slow = caller.submit(shop.status_of, "slow", "/slow")
        shop.client.until(lambda: shop.application.requests[-1]["path"] == "/slow")
        assert shop.status_of("api") == 200

        shop.client.until(lambda: loaded(shop.client) == {"slow"})

        release.set()
        assert slow.result() == 200
    istiod.kill()
    assert shop.status_of("api") == 200


@pytest.mark.system
def test_captured_tcp_is_reached_in_an_outage_and_kept_under_a_connection(world):
    network = world.keep(Network())
    pod, plain = network.pod(), network.pod()
    world.keep(plain.call(LineServer, "lines", 7000))
    world.keep(plain.call(Application, "site", "0.0.0.0", 8080))
    kinds = {"open": "TCP", "closed": "TCP", "killed": "TCP", "offline": "TCP", "sniffed": ""}
    addresses = {name: f"10.99.0.{number}" for number, name in enumerate(kinds, 1)}
    istiod = in_hub(world.istiod(), network)
    istiod.apply(
        *(
            manifests.service(
                name,
                9000,
                protocol,
                addresses=[addresses[name]],
                location="MESH_EXTERNAL",
                workloadSelector=None,
                endpoints=[{"address": plain.ipv4, "ports": {"main": 7000 if protocol else 8080}}],
            )
            for name, protocol in kinds.items()
        )
    )
    network.hub.call(istiod.start().ready)
    web = world.agent(istiod, envoy=True, MESHPASS_ON_DEMAND_IDLE="1s", **KEEP)
    pod.call(start_captured(web, pod).ready)

    def reach(name):
        return converse(pod, addresses[name], 9000)

    with pod.connect(addresses["open"], 9000) as connection:
        web.until(lambda: pod.call(loaded, web) == {"open"})
        assert reach("closed") == "lines"
        web.until(lambda: pod.call(loaded, web) == {"open"})
        web.until(lambda: "closed" not in "".join(stored(web, CLUSTER)))
        # A connection may arrive at any moment, and a listener's removal would drain it.
        assert pod.call(web.admin, "/stats?filter=listener_removed").text.split()[-1] == "0"

        istiod.kill()
        assert [reach(x) for x in ("killed", "closed")] == ["lines", "lines"]
        assert pod.call(lambda: fetch(9000, address=addresses["sniffed"])).status == 200
        assert converse(pod, plain.ipv4, 7000) == "lines"  # passed through
        connection.sendall(b"still open\n")
        assert connection.recv(99) == b"lines"

    web.until(lambda: any(addresses["sniffed"] in x for x in stored(web, scope_copy.TYPE_URL)))
    web.kill()
    until(lambda: pod.call(web.admin, "/ready").status == 0, "Envoy to end with its agent")
    pod.call(web.start().ready)
    assert pod.call(loaded, web) == {"open", "killed", "closed", "sniffed"}
    assert [reach(x) for x in ("open", "offline")] == ["lines", "lines"]
