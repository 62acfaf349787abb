"""Whom a replica believes, where it looks for the others, and what it says of them."""

import asyncio
import time
from contextlib import asynccontextmanager
from types import SimpleNamespace

import grpc
import pytest

from meshpass._internal import pem
from meshpass._internal.credential import KeyPair
from meshpass._internal.outage import Outage
from meshpass._internal.watched import Watched
from meshpass_istiod.kube.objects import Pod
from meshpass_istiod.replicas import peers as peers_module
from meshpass_istiod.replicas.peers import Peer, Peers
from meshpass_istiod.replicas.probe import Health, Prober, serve_health
from meshpass_istiod.replicas.staleness import Staleness
from meshpass_istiod.replicas.status_store import is_recent
from tests.support import pki
from tests.support.waiting import PATIENCE

SERVICE, MESH = "istiod.istio-system.svc", pki.Authority()
CURRENT = Health(1, SERVICE, is_ready=True, failing=[])


@asynccontextmanager
async def answering(leaf, health):
    serve_health(server := grpc.aio.server(), lambda: health)
    if leaf:
        pairs = [(pki.key_pem(leaf.key), pem.encode(leaf.chain))]
        port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials(pairs))
    else:
        port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    yield f"127.0.0.1:{port}"
    await server.stop(None)


@pytest.mark.parametrize(
    ("own_name", "leaf", "control_plane", "is_believed"),
    [
        (SERVICE, MESH.leaf(SERVICE), SERVICE, True),
        ("*.mesh.example", MESH.leaf("*.mesh.example"), SERVICE, True),
        (SERVICE, MESH.leaf(pki.WEB), SERVICE, False),
        (SERVICE, pki.Authority().leaf(SERVICE), SERVICE, False),
        (SERVICE, None, SERVICE, False),
        (SERVICE, MESH.leaf(SERVICE), "istiod-canary.istio-system.svc", False),
    ],
    ids=["replica", "mounted", "workload", "other root", "plain text", "other revision"],
)
async def test_only_a_replica_is_believed(own_name, leaf, control_plane, is_believed):
    own = MESH.leaf("localhost", own_name)
    serving = SimpleNamespace(
        roots=Watched((MESH.root,)), current=lambda: KeyPair(own.key, tuple(own.chain))
    )

    async with answering(leaf, Health(1, control_plane, True, [])) as address:
        answer = await Prober(serving, SERVICE, PATIENCE).ask(address)

    assert answer == (CURRENT if is_believed else None)


async def test_peers_are_found_by_report_and_by_pod_and_their_silence_is_timed(monkeypatch):
    def pod(address, **labels):
        return Pod("", None, "", {"app": "istiod"} | labels, (address,), True, {}, "")

    def report(server, revision="default"):
        return SimpleNamespace(server=server, revision=revision, reported_at=5)

    async def reports():
        own, canary = report("own/:15012"), report("canary/:15012", "canary")
        return [own, canary, *map(report, ("a/:15012", "gone/:15012", "vm/127.0.0.9:1", "bad"))]

    pods = {
        ("home", "own"): pod("127.0.0.1"),
        ("home", "a"): pod("127.0.0.2"),
        ("home", "unreported"): pod("::1"),
        ("home", "canary"): pod("127.0.0.3", **{"istio.io/rev": "canary"}),
        ("shop", "lookalike"): pod("127.0.0.4"),
    }
    cluster = SimpleNamespace(pods=SimpleNamespace(items=pods), own_namespace="home")
    peers = Peers(cluster, SimpleNamespace(reports=reports), "own/:15012", "default")
    for now in (100, 140):
        monkeypatch.setattr(peers_module, "time", SimpleNamespace(monotonic=lambda now=now: now))
        await peers.refresh()

    assert peers.addresses() == ["127.0.0.2:15012", "127.0.0.9:1", "[::1]:15012"]
    assert peers.reporting()[0] == ("a/:15012", "127.0.0.2:15012", 40, True)


def test_a_report_from_a_clock_that_was_far_ahead_is_not_recent():
    stamps = (-61, -59, 120, 365 * pki.DAY)

    assert [x for x in stamps if is_recent(SimpleNamespace(reported_at=x), 0)] == [-59, 120]


async def test_a_replica_speaks_for_one_that_cannot_report_but_not_for_one_that_has_gone():
    async def ask(address):
        return Health(1, SERVICE, True, ["watch", "lease"]) if address == "failing" else None

    async def until(condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline
            await asyncio.sleep(0.01)

    found = [
        Peer("cut-off", "failing", 31, True),
        Peer("hung", "nowhere", 31, True),
        Peer("killed", "nowhere", 31, False),
        Peer("reporting", "failing", 15, True),
    ]
    peers = SimpleNamespace(refresh=lambda: asyncio.sleep(0), reporting=lambda: found[:])
    staleness = Staleness("own", 0.1)
    task = asyncio.create_task(staleness.follow_peers(peers, ask))

    await until(staleness.problems)
    cut_off, hung = staleness.problems()
    assert "cut-off has stopped reporting: it is running" in cut_off
    assert "a watch, the Lease" in cut_off
    assert "hung has stopped reporting: its Pod is ready" in hung
    assert {cut_off, hung} <= set(Outage.standing())
    found.clear()
    await until(lambda: not staleness.problems())
    task.cancel()
