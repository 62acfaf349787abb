"""How streams and calls leave one istiod."""

import http.client
import json
import random
import signal
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime

import pytest

from meshpass_istiod.connections.registry import PACE_SECONDS
from meshpass_istiod.replicas.spreading import StreamBalance
from tests.istiod.authn.test_authentication import RSA_KEY, jwk, outside_token
from tests.istiod.ca.keys.cluster_mesh import until_unready
from tests.support import manifests, pki, xds
from tests.support.balancer import Balancer
from tests.support.calls import sign
from tests.support.observer import Observer
from tests.support.ports import free_port
from tests.support.programs import save
from tests.support.upstream import UpstreamAgent, needs_upstream
from tests.support.waiting import PATIENCE, until


def test_a_drain_waits_for_the_balancer_and_then_ends_streams_one_by_one(world):
    istiod = world.istiod("--shutdownDuration=4s").start().ready()
    streams = [world.keep(Observer(istiod).join("web", f"10.0.0.{n}")) for n in range(1, 6)]

    istiod.send_signal(signal.SIGTERM)

    assert [stream.receive() for stream in streams] == [None] * 5  # gracefully
    assert istiod.exit_status() == 0
    lines = [line for line in istiod.log.splitlines() if "drain" in line or "disconn" in line]
    times = [datetime.fromisoformat(line.split()[0]).timestamp() for line in lines]
    assert len(times) == 6
    # Lower bounds, which no slow machine breaks.
    assert times[1] - times[0] > 0.95
    assert times[5] - times[0] > 0.95 + 4 * PACE_SECONDS


@pytest.mark.system
def test_calls_in_flight_finish_and_the_lease_goes_first(world, mesh):
    port, keys, release = free_port(), world.application(), threading.Event()

    def slow_keys(_):
        release.wait(PATIENCE)
        return 200, json.dumps({"keys": [jwk(RSA_KEY, kid="one")]}).encode(), {}

    keys.routes["/keys"] = slow_keys
    issuer = f"http://127.0.0.1:{keys.port}"
    rule = {"issuer": issuer, "audiences": ["mesh"], "jwks_uri": f"{issuer}/keys"}
    istiod = mesh.istiod(JWT_RULE=json.dumps(rule))
    istiod.command.append(f"--httpsAddr=127.0.0.1:{port}")
    istiod.start().ready().wait_for_log("holding the Lease")
    request = {"uid": "1", "operation": "CREATE", "object": manifests.mtls("STRICT")}
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}
    body, tls = (
        json.dumps(review).encode(),
        ssl.create_default_context(cadata=istiod.root_pem.decode()),
    )

    with (
        ThreadPoolExecutor() as pool,
        closing(http.client.HTTPSConnection("127.0.0.1", port, context=tls)) as webhook,
    ):
        headers = {"content-length": len(body), "content-type": "application/json"}
        webhook.request("POST", "/validate", body[:9], headers)
        signing = pool.submit(sign, istiod, outside_token(issuer))
        until(lambda: istiod.metrics()["citadel_server_csr_count"], "the call to arrive")
        istiod.send_signal(signal.SIGTERM)
        until_unready(istiod, "shutting down")
        istiod.until(lambda: not mesh.leader(), "the Lease to be released")

        release.set()
        assert pki.uri_of(signing.result()[0]) == pki.WEB
        webhook.send(body[9:])
        reply = webhook.getresponse()
        assert json.load(reply)["response"]["allowed"]
        assert reply.headers["connection"] == "close"
    assert istiod.exit_status() == 0


def test_a_drain_accepts_new_callers_until_a_second_signal(world):
    istiod = world.istiod("--shutdownDuration=10m").start().ready()
    istiod.send_signal(signal.SIGTERM)
    until_unready(istiod, "shutting down")
    assert pki.uri_of(sign(istiod)[0]) == pki.WEB
    world.keep(Observer(istiod).join("web", "10.0.0.1"))

    istiod.send_signal(signal.SIGINT)

    assert istiod.exit_status() == 0


def test_an_old_stream_reconnects_quietly_and_is_sent_nothing_again(world):
    istiod = world.istiod("--keepaliveMaxServerConnectionAge=1s")
    services = [manifests.service(f"s{n}", 80, addresses=[f"240.0.0.{n}"]) for n in range(1, 30)]
    istiod.apply(*services, manifests.sidecar("web", egress=[manifests.egress(free_port())]))
    istiod.start().ready()
    save(resolv := world.folder / "resolv.conf", "nameserver 127.0.0.1\n")
    dns = {"DNS_PROXY_ADDR": f"127.0.0.1:{free_port()}", "MESHPASS_RESOLV_CONF": resolv}
    agent = world.agent(istiod, envoy=True, ISTIO_META_DNS_CAPTURE="true", **dns).start().ready()

    def sent():
        """For each type, how many responses and how many bytes."""
        metrics, prefix = istiod.metrics(), "pilot_xds_config_size_bytes"
        return {
            kind: [metrics[f'{prefix}_{part}{{type="{kind}"}}'] for part in ("count", "sum")]
            for kind in ("cds", "lds", "nds")
        }

    def after_reconnects(count):
        seen = sent()
        return istiod.until(
            lambda: all(now[0] >= seen[kind][0] + count for kind, now in sent().items()) and sent()
        )

    before, after = after_reconnects(1), after_reconnects(1)

    for kind, (count, size) in after.items():
        assert (size - before[kind][1]) / (count - before[kind][0]) < 100, kind
    assert "\twarn\txds" not in agent.log
    assert istiod.metrics()['meshpass_xds_moved_streams{reason="age"}']


def test_a_call_to_the_ca_outlasts_a_dead_replica_and_one_under_another_root(world, istiod):
    dead, balancer = world.istiod(), world.keep(Balancer([istiod]))
    picks = [dead, world.istiod().start().ready(), dead]
    balancer.pick = lambda _: picks.pop() if picks else istiod

    agent = world.agent(balancer, PROXY_CONFIG_XDS_AGENT="false").start().ready()

    assert not picks
    assert agent.metrics()['istio_agent_num_failed_outgoing_requests{request_type="csr"}'] == 0


@pytest.mark.parametrize("value", ["soon", "1ms"])
def test_a_bad_age_is_named(world, value):
    flag = "--keepaliveMaxServerConnectionAge"
    assert flag in world.istiod(f"{flag}={value}").refusal()


def settle(counts, reachable, rounds):
    """How many streams move in each round, behind a balancer that reaches only some."""
    rng, shares, moved = random.Random(1), [StreamBalance() for _ in counts], []
    for _ in range(rounds):
        seen = list(counts)
        excess = [it.excess(seen[n], seen[:n] + seen[n + 1 :]) for n, it in enumerate(shares)]
        for number, count in enumerate(excess):
            counts[number] -= count
            for _ in range(count):
                counts[rng.randrange(reachable)] += 1
        moved.append(sum(excess))
    return moved


@pytest.mark.parametrize("counts", [[500, 500, 0], [1000, 0], [111] * 9 + [0], [3, 0, 0]])
def test_shares_even_out_and_then_nothing_moves(counts):
    counts, total = list(counts), sum(counts)
    moved = settle(counts, len(counts), 60)
    assert max(counts) - min(counts) <= max(2, total / len(counts) / 5)
    assert (max(moved) <= 200, sum(moved) < 2 * total + 9, moved[-1]) == (True, True, 0)


def test_a_replica_that_nothing_reaches_causes_no_lasting_churn():
    assert sum(settle([500, 500, 0], 2, 100)) == 200


@needs_upstream
def test_istios_agent_is_moved_too_and_goes_on_renewing(world):
    istiod = world.istiod("--keepaliveMaxServerConnectionAge=1s").start().ready()
    variables = {"SECRET_TTL": "6s", "SECRET_GRACE_PERIOD_RATIO": 0.75}
    agent = UpstreamAgent(world.new_folder("agent"), istiod, envoy=True, **variables)
    world.keep(agent).start().until(agent.socket.exists, "the SDS socket")
    stream = agent.sds("default")

    assert len({xds.chain_pem(stream.secrets()["default"]) for _ in range(4)}) > 2
    istiod.wait_for_log("connected as", 3)
    istiod.apply(manifests.service("api", free_port()))
    agent.until(lambda: "api.shop.mesh" in agent.admin("/clusters").text, "the new service")
    assert "\terror\t" not in agent.log
