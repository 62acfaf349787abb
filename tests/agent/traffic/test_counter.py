"""How the agent counts Envoy's records, with no Envoy and no istiod."""

import asyncio
import os
import threading
import tracemalloc

import pytest

from meshpass._internal.sidecar.traffic_records import RecordKey, overrides_as_text
from meshpass._internal.sidecar.workload_labels import WorkloadLabels
from meshpass._internal.xds.peer_lookup import PeerAnswer, PeerQuery
from meshpass_agent.runtime import metrics
from meshpass_agent.traffic import counter, series
from meshpass_agent.traffic.counter import TrafficCounter
from meshpass_agent.traffic.labels import Labeller
from meshpass_agent.traffic.peers import FRESH_SECONDS, PATIENCE_SECONDS, RETRY_SECONDS
from meshpass_agent.traffic.reader import RecordReader
from tests.support.programs import samples_in

END = "~0123456789abcdef"
WEB, API = (f"spiffe://cluster.local/ns/shop/sa/{name}" for name in ("web", "api"))
CALL = RecordKey(
    *("http", "source", "", "outbound|80||api", "10.0.0.1:8080", "-", "200", "", "HTTP/1.1"),
    *(WEB, "1", API),
)
OUTSIDE = CALL._replace(target="PassthroughCluster", own_principal="", peer_principal="")
UNPROVEN = RecordKey(
    "tcp", "destination", "", "db", "10.0.0.2", "-", "TcpConnectionEnd", "", "", API, "1", WEB
)
QUERY = PeerQuery("api", "10.0.0.1", "8080", API, "1")


class Rig:
    def __init__(self):
        self.now = 0.0
        labeller = Labeller(WorkloadLabels.of("web", "shop", {}), "Kubernetes")
        self.counter = TrafficCounter(labeller, lambda: self.now)
        self.reader = RecordReader(END.encode(), self.counter.count, lambda: self.now)

    def log(self, *keys, numbers=(1, 2, 3)):
        self.reader.take(b"".join(record(key, numbers) for key in keys))

    def name(self, workload, query=QUERY):
        self.counter.learn({query: PeerAnswer(WorkloadLabels(workload))})

    async def by(self, label, metric="istio_requests_total"):
        page = b"".join([block async for block in self.counter.page()]).decode()
        found = {}
        for name, value in samples_in(page).items():
            if name.startswith(metric + "{"):
                text = name.replace("{", ",").partition(f',{label}="')[2].partition('"')[0]
                found[text] = found.get(text, 0) + value
        return found


def record(key, numbers=(1, 2, 3)):
    return ("\t".join((*map(str, numbers), *key)) + END).encode()


@pytest.fixture
def rig():
    return Rig()


async def test_records_wait_for_their_peers_name_and_none_is_lost_between_reads(rig):
    for byte in record(CALL) * 2:
        rig.reader.take(bytes([byte]))
    assert await rig.by("destination_workload") == {}
    assert await rig.counter.next_queries() == [QUERY]

    rig.name("api-v1")
    rig.log(CALL, CALL, CALL._replace(status="500"))

    assert await rig.by("destination_workload") == {"api-v1": 5}


async def test_pods_of_one_workload_share_a_series(rig):
    for number in range(50):
        rig.log(CALL._replace(peer_address=f"[fd00::{number}]:8080"))
        rig.name("api-v1", QUERY._replace(address=f"fd00::{number}"))
    page = b"".join([block async for block in rig.counter.page()])

    assert page.count(b"\nistio_requests_total{") == 1
    assert await rig.by("destination_workload") == {"api-v1": 50}


async def test_an_address_may_pass_to_another_workload_and_keeps_its_name_in_an_outage(rig):
    for answer in ("api-v1", "api-v2", None, "unknown"):
        rig.log(CALL)
        if answer:
            rig.name(answer)
        rig.now += PATIENCE_SECONDS
        await rig.by("reporter")
        rig.now += FRESH_SECONDS + 1

    assert await rig.by("destination_workload") == {"api-v1": 1, "api-v2": 3}


async def test_a_pod_that_reuses_an_address_and_an_account_has_its_own_name_at_once(rig):
    for workload, certificate in (("api-v1", "1"), ("api-v2", "2")):
        rig.log(CALL._replace(peer_certificate=certificate))
        rig.name(workload, QUERY._replace(certificate=certificate))

    assert await rig.by("destination_workload") == {"api-v1": 1, "api-v2": 1}


async def test_no_answer_is_used_for_longer_than_a_minute(rig):
    for rig.now, workload in ((10, "api-v1"), (FRESH_SECONDS + 1, "api-v2")):
        rig.log(CALL)
        rig.name(workload)

    assert await rig.by("destination_workload") == {"api-v1": 1, "api-v2": 1}


async def test_a_pod_that_istiod_has_yet_to_hear_of_is_soon_asked_about_again(rig):
    for workload in ("unknown", "api-v1"):
        rig.log(CALL)
        rig.name(workload)
        rig.now += RETRY_SECONDS

    assert await rig.by("destination_workload") == {"unknown": 1, "api-v1": 1}


def test_a_flood_takes_half_the_agents_time_and_the_rest_is_dropped_and_reported(rig):
    counted, before = [], sum(metrics.TRAFFIC_FAULTS.samples().values())

    def count_slowly(records):
        counted.extend(records)
        rig.now += 0.1 if counted[1:] else 30  # the process is paused during the first

    reader = RecordReader(END.encode(), count_slowly, lambda: rig.now)
    for number in range(10_000):
        reader.take(record(CALL))
        rig.now += 0.001
        assert number > 20 or len(counted) == number + 1

    assert 100 < len(counted) < 150
    assert sum(metrics.TRAFFIC_FAULTS.samples().values()) == before + 10_000 - len(counted)


async def test_envoy_is_not_held_up_while_the_event_loop_is_stuck(monkeypatch):
    monkeypatch.setattr("meshpass_agent.traffic.reader.STUCK_SECONDS", 0.01)
    counted, (ours, envoys) = [], os.pipe()
    before = sum(metrics.TRAFFIC_FAULTS.samples().values())
    reading = asyncio.create_task(RecordReader(END.encode(), counted.extend).read_from(ours))
    await asyncio.sleep(0)

    def dropped():
        return sum(metrics.TRAFFIC_FAULTS.samples().values()) - before

    envoy = threading.Thread(target=os.write, args=(envoys, record(CALL) * 10_000), daemon=True)
    envoy.start()
    envoy.join(30)  # which blocks the loop
    assert not envoy.is_alive()
    async with asyncio.timeout(30):
        while len(counted) + dropped() < 10_000:
            await asyncio.sleep(0.01)
    reading.cancel()
    await asyncio.wait([reading])
    for end in (ours, envoys):
        os.close(end)

    assert len(counted) + dropped() == 10_000 > 10 * len(counted)
    assert set(counted) <= {record(CALL).removesuffix(END.encode())}


async def test_an_idle_reader_wakes_nobody_and_leaves_no_thread(monkeypatch):
    monkeypatch.setattr("meshpass_agent.traffic.reader.STUCK_SECONDS", 0)
    wakes, (ours, envoys), before = [], os.pipe(), set(threading.enumerate())
    reading = asyncio.create_task(RecordReader(END.encode(), print).read_from(ours))
    with monkeypatch.context() as spying:
        spying.setattr(asyncio.get_running_loop(), "call_soon_threadsafe", wakes.append)
        await asyncio.sleep(0)
        started = set(threading.enumerate()) - before
        reading.cancel()
        await asyncio.wait([reading])
    for end in (ours, envoys):
        os.close(end)

    assert started
    assert not wakes
    assert not any(thread.is_alive() for thread in started)


async def test_the_long_names_in_refused_certificates_are_not_kept(rig):
    tracemalloc.start()
    for number in range(200):
        rig.log(UNPROVEN._replace(peer_principal=f"{number:>60000}"), numbers=(number, 0, 1))
    _, most = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert most < 2 * counter.MOST_KEY_BYTES
    assert await rig.by("source_principal", "istio_tcp_sent_bytes_total") == {"unknown": 200}


async def test_an_open_connection_is_forgotten_only_if_its_reports_stop(rig):
    still_open = UNPROVEN._replace(status="TcpPeriodic")
    for connections in ((1, 2), (1,), (1,), (1, 2)):
        for number in connections:
            rig.log(still_open, numbers=(number, 0, 1))
        rig.now += series.IDLE_SECONDS + 1

    assert await rig.by("reporter", "istio_tcp_connections_opened_total") == {"destination": 3}


async def test_with_no_answer_a_peer_of_this_trust_domain_is_known_by_its_identity(rig):
    rig.log(CALL, CALL._replace(peer_principal=API.replace("cluster.local", "other.org")))
    rig.now += PATIENCE_SECONDS

    assert await rig.by("destination_canonical_service") == {"api": 1, "unknown": 1}
    assert await rig.by("destination_workload_namespace") == {"shop": 1, "unknown": 1}


@pytest.mark.parametrize("uri", [API, "x\n" + record(CALL).decode().replace(END, "\n"), '"\t\\'])
async def test_an_outside_hosts_certificate_names_nobody_and_adds_no_record(rig, uri):
    rig.log(OUTSIDE._replace(peer_principal=uri))

    assert await rig.by("destination_principal") == {"unknown": 1}
    assert await rig.by("connection_security_policy") == {"none": 1}


async def test_a_tcp_caller_is_believed_only_after_its_handshake(rig):
    rig.log(UNPROVEN, numbers=(1, 0, 100))
    rig.log(UNPROVEN, numbers=(2, 1, 20))
    rig.log(UNPROVEN._replace(connected="127.0.0.6"), numbers=(3, 0, 3))
    rig.now += PATIENCE_SECONDS

    assert await rig.by("source_principal", "istio_tcp_sent_bytes_total") == {
        "unknown": 100,
        WEB: 23,
    }


async def test_a_servers_made_up_grpc_statuses_share_a_series(rig):
    rig.log(*(OUTSIDE._replace(grpc_status=str(number)) for number in range(16, 100)))

    assert await rig.by("grpc_response_status") == {"16": 1, "2": 83}


async def test_buckets_and_sums(rig):
    for numbers in ((0, 100, 0), (5, 101, 4_000_000)):
        rig.log(OUTSIDE, numbers=numbers)
    times, sizes, replies = [
        await rig.by("le", f"istio_{name}_bucket")
        for name in ("request_duration_milliseconds", "request_bytes", "response_bytes")
    ]

    assert [times[bound] for bound in ("0.5", "5", "10")] == [1, 1, 2]
    assert [sizes[bound] for bound in ("50", "100", "250")] == [0, 1, 2]
    assert [replies[bound] for bound in ("3600000", "+Inf")] == [1, 2]
    assert await rig.by("reporter", "istio_request_bytes_sum") == {"source": 201}


async def test_past_the_limit_totals_stay_right_and_idle_series_give_way(rig, monkeypatch):
    monkeypatch.setattr(series, "MOST_SERIES", 2)
    rig.log(*(OUTSIDE._replace(status=str(code)) for code in range(200, 210)))
    assert await rig.by("response_code") == {"200": 1, "201": 1, "overflow": 8}

    rig.now += series.IDLE_SECONDS + 1
    rig.log(OUTSIDE, OUTSIDE._replace(status="404"))

    assert await rig.by("response_code") == {"200": 2, "404": 1, "overflow": 8}


async def test_series_that_differ_only_in_a_dropped_label_are_one(rig):
    overrides = overrides_as_text((frozenset({"response_code"}), frozenset(), None, None))
    rig.log(*(OUTSIDE._replace(status=code, overrides=overrides) for code in ("200", "500")))

    assert await rig.by("response_code") == {"": 2}
    timed = await rig.by("response_code", "istio_request_duration_milliseconds_count")
    assert timed == {"200": 1, "500": 1}
    assert await rig.by("reporter", "istio_request_bytes_count") == {}


@pytest.mark.parametrize(
    "text",
    [
        *(END.encode(), b"1\t2\t3\thttp" + END.encode(), record(OUTSIDE, ("x", 2, 3))),
        *(record(OUTSIDE._replace(**{field: "?"})) for field in RecordKey._fields[:3]),
    ],
)
async def test_an_unreadable_record_is_reported_and_harms_no_other(rig, text):
    before = sum(metrics.TRAFFIC_FAULTS.samples().values())
    rig.reader.take(text + record(OUTSIDE))

    assert await rig.by("reporter") == {"source": 1}
    assert sum(metrics.TRAFFIC_FAULTS.samples().values()) == before + 1
