"""A sidecar that restarts while the control plane is down."""

import os
import signal
import stat

import grpc
import pytest
from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.endpoint.v3.endpoint_pb2 import ClusterLoadAssignment
from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.extensions.transport_sockets.tls.v3.secret_pb2 import Secret
from envoy.extensions.transport_sockets.tls.v3.tls_pb2 import UpstreamTlsContext

from meshpass._internal.xds.type_urls import CLUSTER, ENDPOINTS, LISTENER, NAME_TABLE, SECRET
from meshpass._proto.name_table_pb2 import NameTable
from tests.support import manifests, needs, pki, xds
from tests.support.disk import Disk
from tests.support.offline import query, restart, stored
from tests.support.ports import free_port
from tests.support.programs import save
from tests.support.web import traffic
from tests.support.world import Pair

pytestmark = [pytest.mark.cold_start, pytest.mark.system]  # these scenarios take long

both_variants = pytest.mark.parametrize("delta", ["true", "false"])
KEEP = {"MESHPASS_KEEP_CREDENTIAL": "true"}


def clusters_of(agent):
    names = {line.partition("::")[0] for line in agent.admin("/clusters").text.splitlines()}
    return names - {"xds-grpc", "sds-grpc", "agent", "prometheus_stats"}


@both_variants
def test_traffic_resumes_with_no_control_plane_and_converges_when_it_returns(world, istiod, delta):
    pair = Pair(world, istiod, ISTIO_DELTA_XDS=delta, MESHPASS_ON_DEMAND="false", **KEEP)
    istiod.apply(*pair.objects, manifests.service("old", pair.egress))
    pair.start()
    pair.client.until(lambda: len(stored(pair.client, ENDPOINTS)) == 2)
    pair.client.until(lambda: stored(pair.client, xds.type_urls.ROUTES))
    istiod.kill()

    for agent in (pair.server, pair.client):
        restart(agent)

    pair.server.ready()
    assert (
        "serving the stored configuration, last confirmed" in pair.client.ready().readiness().text
    )
    assert pair.client.metrics()["istio_agent_xds_offline"] == 1
    assert 0 < pair.client.metrics()["istio_agent_xds_offline_age_seconds"] < 100
    assert stat.S_IMODE((pair.client.store / "xds.sqlite").stat().st_mode) == 0o600

    istiod.apply(*pair.objects, manifests.service("new", pair.egress))
    wanted = {f"outbound|{pair.egress}||{name}.shop.mesh" for name in ("api", "new")}
    with traffic(pair.call) as replies:
        istiod.start()
        pair.client.until(lambda: clusters_of(pair.client) == wanted)
        for type_url in (CLUSTER, ENDPOINTS):
            pair.client.until(lambda type_url=type_url: stored(pair.client, type_url) == wanted)
        for agent in (pair.client, pair.server):
            agent.until(lambda agent=agent: agent.readiness().text == "ready\n")

    assert {reply.status for reply in replies} == {200}
    assert pair.client.metrics()["istio_agent_xds_offline"] == 0


def test_a_control_plane_that_hangs_is_an_outage_too(world, istiod):
    agent = world.agent(istiod, envoy=True, **KEEP).start().ready()

    os.kill(istiod.pid, signal.SIGSTOP)
    try:
        assert "has not connected in 0.7 s" in restart(agent).ready().readiness().text
    finally:
        os.kill(istiod.pid, signal.SIGCONT)

    agent.until(lambda: agent.readiness().text == "ready\n")


def test_a_store_that_met_a_full_disk_is_refilled_with_no_change_to_prompt_it(world, istiod):
    needs.root("mount a small file system")
    agent = world.agent(istiod, envoy=True, **KEEP)
    agent.store.mkdir(parents=True)
    disk = world.keep(Disk(agent.store))
    disk.fill(inodes=False)
    agent.start().wait_for_log("cannot store Envoy's configuration")
    agent.wait_for_log("cannot write to the store")

    disk.free()

    agent.wait_for_log("the store can be written again")
    agent.wait_for_log("storing it again")
    agent.until(
        lambda: (
            len(query(agent, "SELECT * FROM types WHERE type_url IN (?, ?)", CLUSTER, LISTENER))
            == 2
        )
    )
    istiod.kill()
    assert "serving the stored configuration" in restart(agent).ready().readiness().text


def cluster(name, **fields):
    return Cluster(name=name, connect_timeout={"seconds": 1}, **fields)


def configure(fake, clusters=("first",)):
    """Answers a new Envoy's stream, and returns it."""
    stream = fake.stream()
    stream.respond(CLUSTER, {name: cluster(name) for name in clusters})
    stream.receive(LISTENER)
    stream.respond(LISTENER)
    return stream


def wait_for_rejection(stream):
    while not stream.receive(CLUSTER).HasField("error_detail"):
        pass


@pytest.fixture
def agent(world, fake):
    return world.agent(fake, envoy=True, **KEEP)


@both_variants
def test_what_envoy_rejected_is_never_replayed(agent, fake, delta):
    agent.variables["ISTIO_DELTA_XDS"] = delta
    agent.start()
    stream = configure(fake)
    bad = cluster("bad", type="ORIGINAL_DST", lb_policy="MAGLEV")
    stream.respond(CLUSTER, {"first": cluster("first"), "bad": bad, "beside": cluster("beside")})
    wait_for_rejection(stream)
    marker = Listener(name="marker", address={"pipe": {"path": "marker"}}, filter_chains=[{}])
    stream.respond(LISTENER, {"marker": marker})
    agent.until(lambda: stored(agent, LISTENER))
    fake.stop()

    assert clusters_of(restart(agent).ready()) == {"first"}


def test_a_resource_that_cannot_be_read_is_rejected_on_a_stream_that_goes_on(agent, fake):
    agent.variables["ISTIO_DELTA_XDS"] = "false"
    agent.start()
    stream = configure(fake)

    stream.respond(CLUSTER, {"junk": b"\xff\xff\xff"})

    wait_for_rejection(stream)
    stream.respond(CLUSTER, {"second": cluster("second")})
    agent.until(lambda: stored(agent, CLUSTER) == {"second"})


def test_after_a_rejection_the_next_stream_brings_everything_again(agent, fake):
    agent.start()
    stream = configure(fake)
    stream.respond(CLUSTER, {"bad": cluster("bad", type="ORIGINAL_DST", lb_policy="MAGLEV")})
    wait_for_rejection(stream)

    stream.end(grpc.StatusCode.UNAVAILABLE)

    assert fake.stream().receive(CLUSTER).initial_resource_versions == {"first": ""}


def test_a_running_envoy_is_not_sent_the_store(agent, fake):
    agent.start()
    configure(fake)
    agent.ready().until(lambda: stored(agent, CLUSTER))

    fake.stop()

    agent.until(lambda: agent.metrics().get("istio_agent_istiod_connection_failures", 0) >= 3)
    assert agent.readiness().text == "ready\n"
    assert "cds.update_success: 1\n" in agent.admin("/stats").text


def assert_not_replayed(agent):
    agent.until(
        lambda: (
            agent.readiness().status
            and agent.metrics().get("istio_agent_istiod_connection_failures", 0) >= 3
        )
    )
    agent.unready("Envoy has not received its clusters")


@pytest.mark.parametrize(
    "fault", ["too old", "flipped bit", "junk", "version", "variant", "node", "identity", "off"]
)
def test_a_store_that_does_not_fit_is_not_replayed(agent, fake, fault):
    agent.start()
    configure(fake)
    agent.until(lambda: len(query(agent, "SELECT * FROM types")) == 2)
    agent.stop()
    fake.stop()
    if fault == "too old":
        query(agent, "UPDATE types SET confirmed = confirmed - 24 * 3600")
    elif fault == "flipped bit":
        path = agent.store / "xds.sqlite"
        path.write_bytes(path.read_bytes().replace(b"\n\x05first", b"\n\x05firsu"))
    elif fault == "junk":
        (agent.store / "xds.sqlite").write_bytes(b"junk" * 1000)
    elif fault == "version":
        query(agent, "PRAGMA user_version = 2")
    else:
        agent.variables |= {
            "variant": {"ISTIO_DELTA_XDS": "false"},
            "node": {"POD_NAME": "other"},
            "identity": {"SERVICE_ACCOUNT": "other"},
            "off": {"MESHPASS_STORE_MAX_AGE": "0"},
        }[fault]

    assert_not_replayed(agent.start())

    assert ("ignoring etc/istio/proxy/store/xds.sqlite" in agent.log) == (
        fault not in ("too old", "off")
    )


def test_a_quiet_stream_keeps_the_store_confirmed(agent, fake):
    agent.variables["MESHPASS_STORE_MAX_AGE"] = "2s"
    agent.start()
    configure(fake)
    ((first,),) = agent.until(
        lambda: query(agent, "SELECT confirmed FROM types WHERE type_url = ?", LISTENER)
    )

    agent.until(lambda: query(agent, "SELECT min(confirmed) FROM types")[0][0] > first + 1)


@pytest.mark.parametrize(
    "code", [grpc.StatusCode.PERMISSION_DENIED, grpc.StatusCode.UNAUTHENTICATED]
)
def test_a_refusal_is_not_an_outage_and_a_denial_erases_the_store(agent, fake, code):
    agent.start()
    configure(fake)
    restart(agent)

    for _ in range(3):
        fake.stream().end(code, "go away")

    assert "go away" in agent.unready("Envoy has not received its clusters")
    assert (agent.store / "xds.sqlite").exists() == (code is grpc.StatusCode.UNAUTHENTICATED)


def test_another_client_neither_writes_nor_erases_the_store(agent, fake):
    agent.start()
    envoys = configure(fake)
    other = agent.ads(xds.DELTA)
    other.subscribe(CLUSTER)
    theirs = fake.stream()
    theirs.respond(CLUSTER, {"planted": cluster("planted")})
    other.receive()
    theirs.end(grpc.StatusCode.PERMISSION_DENIED)
    other.ending()

    envoys.respond(CLUSTER, {"second": cluster("second")})

    agent.until(lambda: "second" in stored(agent, CLUSTER))
    assert stored(agent, CLUSTER) == {"first", "second"}
    assert stat.S_IMODE((agent.xds_socket.parent / ".envoy").stat().st_mode) == 0o700


def test_an_unwritable_store_is_reported_and_ignored(agent, fake):
    save(agent.store, "a file in the folder's place")
    agent.start()
    configure(fake)

    agent.wait_for_log("cannot store Envoy's configuration: .*is not a folder")

    assert clusters_of(agent.ready()) == {"first"}


@pytest.mark.parametrize("keep", [True, False])
def test_secrets_from_ads_are_stored_only_with_the_credential(agent, fake, keep):
    agent.variables["MESHPASS_KEEP_CREDENTIAL"] = keep
    agent.start()
    stream, leaf = fake.stream(), pki.Authority().leaf()
    tls = {"tls_certificate_sds_secret_configs": [{"name": "site", "sds_config": {"ads": {}}}]}
    secured = cluster("secured")
    secured.transport_socket.name = "envoy.transport_sockets.tls"
    secured.transport_socket.typed_config.Pack(UpstreamTlsContext(common_tls_context=tls))
    secret = Secret(name="site")
    secret.tls_certificate.certificate_chain.inline_bytes = leaf.files["cert-chain.pem"]
    secret.tls_certificate.private_key.inline_bytes = leaf.files["key.pem"]
    stream.respond(CLUSTER, {"secured": secured})
    stream.receive(SECRET)
    stream.respond(SECRET, {"site": secret})
    stream.receive(LISTENER)
    stream.respond(LISTENER)
    agent.until(lambda: query(agent, "SELECT * FROM types WHERE type_url = ?", LISTENER))

    def is_on_disk():
        return leaf.files["key.pem"] in (agent.store / "xds.sqlite").read_bytes()

    assert is_on_disk() == keep
    agent.variables["MESHPASS_KEEP_CREDENTIAL"] = False
    restart(agent).serving()
    assert not is_on_disk()


def test_a_cluster_whose_endpoints_are_not_stored_does_not_hold_up_the_rest(agent, fake):
    agent.start()
    stream = configure(fake)
    source = {"ads": {}, "initial_fetch_timeout": {}}
    stream.respond(
        CLUSTER, {"eds": cluster("eds", type="EDS", eds_cluster_config={"eds_config": source})}
    )
    stream.receive(ENDPOINTS)
    stream.respond(ENDPOINTS, {"eds": ClusterLoadAssignment(cluster_name="eds")})
    agent.until(lambda: "eds" in stored(agent, CLUSTER) & stored(agent, ENDPOINTS))
    fake.stop()
    query(agent, "DELETE FROM resources WHERE type_url = ?", ENDPOINTS)

    assert clusters_of(restart(agent).ready()) == {"first", "eds"}

    # Discovery must send them even if they are empty there too, or the store would never learn.
    fake.start()
    while "first" not in (stream := fake.stream()).first.initial_resource_versions:
        stream.respond(CLUSTER)  # the agent's own look
    assert stream.receive(ENDPOINTS).initial_resource_versions == {"eds": ""}


@both_variants
def test_the_name_table_is_kept_too(agent, fake, delta):
    agent.variables |= {
        "ISTIO_DELTA_XDS": delta,
        "ISTIO_META_DNS_CAPTURE": "true",
        "DNS_PROXY_ADDR": f"127.0.0.1:{free_port()}",
        "MESHPASS_RESOLV_CONF": "resolv.conf",
    }
    save(agent.folder / "resolv.conf", f"nameserver 127.0.0.1:{free_port()}\n")
    agent.start()
    stream = configure(fake)
    stream.receive(NAME_TABLE)
    stream.respond(NAME_TABLE, {"": NameTable(table={"a.mesh": {"ips": ["127.0.0.9"]}})})
    agent.until(lambda: stored(agent, NAME_TABLE))
    fake.stop()

    assert "127.0.0.9" in restart(agent).ready().status("/debug/ndsz").text
