"""Two meshes follow each other's bundle endpoints, and call each other through real Envoys."""

import time

import pytest
from spiffe import WorkloadApiClient
from spiffe.errors import PySpiffeError

from tests.istiod.ca.federation.domains import Mesh, roots_in_file
from tests.istiod.ca.rotation.commands import Operator
from tests.support import manifests, pki
from tests.support.ports import free_port
from tests.support.web import fetch, traffic


class Side(Mesh):
    """One sidecar, which serves `api` and calls the other mesh's."""

    def __init__(self, world, domain):
        super().__init__(world, domain, hint="3s")
        self.ingress, self.egress = free_port(), free_port()
        self.operator = Operator(world, f"--state-dir={self.istiod.state}")
        self.istiod.start().ready()

    def federate_with(self, other):
        self.trust(other.entry())
        peer = f"{other.domain}/ns/shop/sa/api"
        endpoints = [{"address": "127.0.0.1", "ports": {"main": other.ingress}}]
        service = manifests.service(
            "other", self.egress, endpoints=endpoints, subjectAltNames=[f"spiffe://{peer}"]
        )
        del service["spec"]["workloadSelector"]
        policy = {
            "tls": {"mode": "ISTIO_MUTUAL"},
            "connectionPool": {"http": {"maxRequestsPerConnection": 1}},  # a handshake each time
        }
        self.istiod.apply(
            service,
            manifests.manifest(
                "DestinationRule", "other", host="other.shop.mesh", trafficPolicy=policy
            ),
            manifests.sidecar(
                "api",
                ingress=[manifests.ingress(self.ingress, self.world.application().port)],
                egress=[manifests.egress(self.egress)],
            ),
            manifests.mtls("STRICT"),
            manifests.manifest(
                "AuthorizationPolicy",
                "peer",
                rules=[{"from": [{"source": {"principals": [peer]}}]}],
            ),
        )
        self.sidecar = self.agent(
            account="api",
            envoy=True,
            OUTPUT_CERTS="certs",
            MESHPASS_RELOAD_TIME="1s",
            MESHPASS_KEEP_CREDENTIAL="true",
        ).start()

    def call(self):
        return fetch(self.egress, headers={"host": "other.shop.mesh"})

    def workload_api(self):
        return WorkloadApiClient(f"unix://{self.sidecar.socket}")


@pytest.mark.system
def test_no_request_fails_across_a_rotation_of_each(world):
    east, west = Side(world, "east.test"), Side(world, "west.test")
    pairs = (east, west), (west, east)
    for side, other in pairs:
        side.federate_with(other)
    for side in (east, west):
        side.sidecar.until(lambda side=side: side.call().status == 200, "a request to pass")
    with east.workload_api() as sender, west.workload_api() as receiver:
        token = sender.fetch_jwt_svid({"west"}).token

        def validated():
            try:
                return receiver.validate_jwt_svid(token, "west")
            except PySpiffeError:
                return None

        assert str(west.sidecar.until(validated).spiffe_id) == "spiffe://east.test/ns/shop/sa/api"

    with traffic(east.call) as westward, traffic(west.call) as eastward:
        before = [(side.istiod.root_pem, side.bundle()["spiffe_sequence"]) for side, _ in pairs]
        started = time.monotonic()
        for command in [side.operator.start("rotate", "--wait") for side, _ in pairs]:
            assert command.exit_status(120) == 0
            # On loopback the other side often fetches in time even without the three hints.
            assert time.monotonic() - started >= 9
        for (side, other), (old, sequence) in zip(pairs, before, strict=True):
            new = set(pki.certificates_in(side.istiod.root_pem))
            assert new.isdisjoint(pki.certificates_in(old))
            other.sidecar.until(lambda: roots_in_file(other.sidecar, side.domain) == new)  # noqa: B023
            assert side.bundle()["spiffe_sequence"] > sequence

    assert {reply.status for reply in westward + eastward} == {200}
    # The root in the settings is retired by now, so only the stored bundle can serve.
    east.istiod.stop()
    west.istiod.stop()
    # East's sidecar loaded the foreign service on demand, and now has only its offline store.
    east.sidecar.stop()
    east.sidecar.start().until(lambda: east.call().status == 200, "a call with no istiod")
    west.istiod.start().ready()
    late = west.agent(account="late", OUTPUT_CERTS="certs").start()
    roots = late.until(lambda: roots_in_file(late, "east.test"))
    assert roots == set(pki.certificates_in(east.istiod.root_pem))
    assert east.call().status == west.call().status == 200

    west.trust()
    east.sidecar.until(lambda: east.call().status == 503, "the federation to end")
    west.sidecar.until(lambda: not roots_in_file(west.sidecar, "east.test"))


def test_a_new_root_is_published_for_three_refresh_hints_before_it_signs(world):
    mesh = Mesh(world, "east.test", hint="10m")
    operator = Operator(world, f"--state-dir={mesh.istiod.start().ready().state}")

    operator("rotate")
    operator.until_held_up("spreading", "other trust domains have until .* to fetch the new root")

    progress, bundle = operator.progress(), mesh.bundle()
    assert progress["until"] - progress["rotation"]["since"] >= 1800
    assert [key["use"] for key in bundle["keys"]].count("x509-svid") == 2
    assert bundle["spiffe_refresh_hint"] == 600
    assert "other trust domains" in operator("rotate", "--force", "--wait")
