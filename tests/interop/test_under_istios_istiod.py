"""Our agent, with Istio's control plane."""

import json
import signal

import dns.message
import dns.query
import grpc
import pytest

from meshpass._internal.xds.type_urls import ROUTES
from tests.support import manifests, pki, xds
from tests.support.offline import restart, stored
from tests.support.ports import free_port
from tests.support.programs import ALWAYS_RENEWING, save
from tests.support.proxyless import ProxylessPair
from tests.support.upstream import UpstreamIstiod, needs_upstream
from tests.support.web import fetch, traffic
from tests.support.world import Pair

pytestmark = needs_upstream


@pytest.fixture
def istiod(world):
    return world.keep(UpstreamIstiod(world.new_folder("istiod")))


def started(pair):
    pair.istiod.start().ready()
    return pair.start()


@pytest.mark.parametrize("delta", ["true", "false"])
def test_envoys_carry_mutual_tls_and_restart_while_it_is_down(world, istiod, delta):
    pair = started(Pair(world, istiod, ISTIO_DELTA_XDS=delta, MESHPASS_KEEP_CREDENTIAL="true"))
    assert pair.call().json["headers"]["x-forwarded-client-cert"].endswith(f"URI={pki.WEB}")
    assert fetch(pair.ingress).status == 0
    pair.client.until(lambda: stored(pair.client, ROUTES))
    istiod.send_signal(signal.SIGSTOP)

    for agent in (pair.server, pair.client):
        assert "serving the stored configuration" in restart(agent).ready().readiness().text

    with traffic(pair.call) as replies:
        istiod.send_signal(signal.SIGCONT)
        for agent in (pair.client, pair.server):
            agent.until(lambda agent=agent: agent.readiness().text == "ready\n")
    assert {reply.status for reply in replies} == {200}
    assert "rejected" not in pair.client.log + pair.server.log


def test_a_router_gets_its_gateways_listener(world, istiod):
    port, application = free_port(), world.application()
    server = {
        "hosts": ["*"],
        "port": {"name": "http", "number": port, "protocol": "HTTP"},
        "bind": "127.0.0.1",
    }
    route = {"route": [{"destination": {"host": "api.shop.mesh"}}]}
    istiod.apply(
        manifests.manifest("Gateway", "door", selector={"app": "web"}, servers=[server]),
        manifests.manifest("VirtualService", "door", hosts=["*"], gateways=["door"], http=[route]),
        manifests.service("api", application.port),
        manifests.workload("api", application.port, serviceAccount=""),
    )
    agent = world.agent(istiod.start().ready(), envoy=True, INSTANCE_IP="127.0.0.2")
    agent.command[-1] = "router"

    agent.start().ready()

    assert agent.until(lambda: fetch(port).status == 200)


def test_proxyless_grpc_carries_mutual_tls_past_its_first_certificates(world, istiod):
    pair = ProxylessPair(world, istiod, SECRET_TTL="8s")
    istiod.start().ready()
    assert pair.start().call() == pki.WEB

    pair.server.wait_for_log("got a certificate", 3)  # the first has expired by now

    assert pair.call() == pki.WEB
    with grpc.insecure_channel(f"127.0.0.1:{pair.port}") as plain, pytest.raises(grpc.RpcError):
        plain.unary_unary("/example.Hello/WhoAmI")(b"", timeout=5)


@pytest.mark.parametrize("delta", ["true", "false"])
def test_its_name_table_answers_queries(world, istiod, delta):
    port = free_port()
    agent = world.agent(
        istiod.start().ready(),
        envoy=True,
        ISTIO_DELTA_XDS=delta,
        ISTIO_META_DNS_CAPTURE="true",
        DNS_PROXY_ADDR=f"127.0.0.1:{port}",
        MESHPASS_RESOLV_CONF="resolv.conf",
    )
    istiod.apply(manifests.service("api", free_port(), addresses=["127.0.0.99"]))
    save(agent.folder / "resolv.conf", f"nameserver 127.0.0.1:{free_port()}\n")
    agent.start().ready()

    reply = dns.query.udp(dns.message.make_query("api.shop.mesh", "A"), "127.0.0.1", 10, port)

    assert [item.address for item in reply.answer[0]] == ["127.0.0.99"]


def test_a_vm_renews_by_its_certificate_alone(world, istiod):
    agent = world.agent(
        istiod.start().ready(), PROV_CERT="vm", OUTPUT_CERTS="vm", **ALWAYS_RENEWING
    )
    save(agent.folder / "vm/root-cert.pem", istiod.root_pem)
    agent.start().ready().kill()
    agent.token_file.unlink()

    agent.start().wait_for_log("got a certificate", agent.log.count("got a certificate") + 2)


def test_its_root_bundle_reaches_sds(world):
    extra = pki.pem_of(pki.Authority().root)
    istiod = world.keep(UpstreamIstiod(world.new_folder("istiod"), ISTIO_MULTIROOT_MESH="true"))
    save(
        istiod.folder / "etc/istio/config/mesh",
        json.dumps({"caCertificates": [{"pem": extra.decode()}]}),
    )

    stream = world.agent(istiod.start().ready()).start().ready().sds("ROOTCA")

    assert istiod.root_pem in xds.roots_pem(
        stream.wait_for("ROOTCA", lambda secret: extra in xds.roots_pem(secret))
    )
