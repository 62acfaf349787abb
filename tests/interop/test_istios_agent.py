"""Istio's unchanged agent, with our control plane on a real API server."""

import tempfile
from pathlib import Path

import pytest

from meshpass._internal.certificates import expires_at, starts_at
from meshpass_istiod.ca.keys.issuer import BACKDATE_SECONDS
from tests.support import manifests, pki, xds
from tests.support.calls import sign
from tests.support.cluster import Cluster, ClusterIstiod
from tests.support.ports import free_port
from tests.support.programs import save
from tests.support.upstream import UpstreamAgent, needs_upstream
from tests.support.world import World

pytestmark = [pytest.mark.system, needs_upstream]

LIFETIME = 8


@pytest.fixture(scope="module")
def istiod():
    with tempfile.TemporaryDirectory(prefix="mp-") as folder:
        world = World(Path(folder))
        with world.cleanup:
            cluster = Cluster(world)
            cluster.create_pod("shop", "web", "web", "10.0.0.1")
            made = world.keep(ClusterIstiod(world.new_folder("istiod"), cluster))
            made.apply(manifests.service("api", free_port()))
            yield made.start().ready()
        assert "Traceback" not in made.log


def new_agent(world, istiod, **variables):
    """With Envoy, as otherwise it serves no SDS. It renews every two seconds."""
    variables |= {
        "SECRET_TTL": f"{LIFETIME}s",
        "SECRET_GRACE_PERIOD_RATIO": 0.75,
        "SECRET_GRACE_PERIOD_RATIO_JITTER": 0,
    }
    return world.keep(UpstreamAgent(world.new_folder("agent"), istiod, envoy=True, **variables))


def leaves(agent):
    """Each new certificate that SDS gives."""
    agent.until(agent.socket.exists, "the SDS socket")
    stream, last = agent.sds("default"), None
    while True:
        leaf = pki.certificates_in(xds.chain_pem(stream.secrets()["default"]))[0]
        if leaf != last:
            yield (last := leaf)


def wait_for_configuration(agent):
    agent.until(lambda: "api.shop.mesh" in agent.admin("/clusters").text, "Envoy's clusters")


def test_it_works_and_renews_by_its_pods_token(world, istiod):
    agent = new_agent(world, istiod, ISTIO_META_CLUSTER_ID="Kubernetes", ISTIO_DELTA_XDS="false")
    save(agent.token_file, istiod.token(pod="web"))
    issued = leaves(agent.start())

    first, second = next(issued), next(issued)

    assert pki.uri_of(first) == pki.uri_of(second) == pki.WEB
    second.verify_directly_issued_by(pki.certificates_in(istiod.root_pem)[0])
    assert istiod.root_pem.strip() in xds.roots_pem(agent.sds("ROOTCA").wait_for("ROOTCA"))
    wait_for_configuration(agent)


def test_it_works_and_renews_by_certificate_alone_past_its_connections_expiry(world, istiod):
    agent, key = new_agent(world, istiod, PROV_CERT="vm", OUTPUT_CERTS="vm"), pki.new_key()
    agent.token_file.unlink()
    *chain, root = sign(istiod, csr=pki.csr_for(key), validity_duration=LIFETIME)
    pki.Leaf(key, chain, root).write(agent.folder / "vm")
    issued = leaves(agent.start())

    while starts_at(leaf := next(issued)) + BACKDATE_SECONDS <= expires_at(chain[0]):
        assert pki.uri_of(leaf) == pki.WEB

    assert pki.uri_of(leaf) == pki.WEB
    assert "this connection's client certificate has expired" in istiod.log
    wait_for_configuration(agent)
