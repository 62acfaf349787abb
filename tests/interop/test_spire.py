"""A real SPIRE server and our istiod follow each other's bundle endpoints."""

import json
from contextlib import suppress

import pytest
from spiffe import TrustDomain, WorkloadApiClient
from spiffe.errors import PySpiffeError

from tests.istiod.ca.federation.domains import Mesh, request, roots_in_file
from tests.istiod.ca.rotation.commands import Operator
from tests.support import manifests, pki
from tests.support.ports import free_port
from tests.support.spire import FOLDER, SpireServer

pytestmark = [
    pytest.mark.upstream,
    pytest.mark.skipif(not FOLDER, reason="set MESHPASS_SPIRE to the folder of SPIRE's programs"),
]
BILLING = "spiffe://spire.test/billing"


class Spire(SpireServer):
    def __init__(self, folder):
        self.bundle_port = free_port()
        federation = f"""
            federation {{ bundle_endpoint {{
              address = "127.0.0.1"
              port = {self.bundle_port}
              refresh_hint = "1s"
              profile "https_spiffe" {{}}
            }} }}
        """
        super().__init__(folder, "spire.test", federation)

    def roots(self, *command):
        return set(pki.certificates_in(self(*command or ("bundle", "show"))))

    def mint(self):
        self("x509", "mint", "-spiffeID", BILLING, "-write", self.folder)
        key, chain = ((self.folder / name).read_bytes() for name in ("key.pem", "svid.pem"))
        return pki.Leaf(pki.key_in(key), pki.certificates_in(chain), None)


def spire_agent(world, spire):
    """Starts an agent that gives this process an SVID, with our bundle. Returns its socket."""
    folder = world.new_folder("spire-agent")
    agent = spire.agent_for(folder, BILLING, "-federatesWith", "spiffe://ours.test")
    world.keep(agent).start().until(agent.socket.exists)
    return agent.socket


def test_each_follows_the_others_endpoint_across_a_rotation(world):
    spire, mesh = world.keep(Spire(world.new_folder("spire"))).start(), Mesh(world, "ours.test")
    first_bundle = spire.until(lambda: spire("bundle", "show", "-format", "spiffe", check=False))
    mesh.trust(
        {
            "trustDomains": ["spire.test"],
            "spiffeBundleUrl": f"https://127.0.0.1:{spire.bundle_port}/",
            "endpointSpiffeId": "spiffe://spire.test/spire/server",
            "spiffeBundle": first_bundle,
        }
    )
    port, only_billing = free_port(), {"source": {"principals": ["spire.test/billing"]}}
    mesh.istiod.start().ready().apply(
        manifests.sidecar("web", ingress=[manifests.ingress(port, world.application().port)]),
        manifests.mtls("STRICT"),
        manifests.manifest("AuthorizationPolicy", "billing", rules=[{"from": [only_billing]}]),
    )
    agent = mesh.agent(envoy=True, OUTPUT_CERTS="certs", MESHPASS_RELOAD_TIME="1s").start()
    spire(
        *("federation", "create", "-trustDomain", "ours.test", "-bundleEndpointURL", mesh.url),
        *("-bundleEndpointProfile", "https_spiffe", "-endpointSpiffeID", mesh.endpoint_id),
        *("-trustDomainBundlePath", mesh.istiod.state / "root-cert.pem"),
        *("-trustDomainBundleFormat", "pem"),
    )

    # Our workload takes SPIRE's SVIDs of both kinds, under its present root and its next.
    leaf = spire.mint()
    agent.until(lambda: request(port, leaf)[0] == 200, "SPIRE's X509-SVID to pass")
    token = spire("jwt", "mint", "-spiffeID", BILLING, "-audience", "web").strip()
    with WorkloadApiClient(f"unix://{agent.socket}") as client:
        assert str(client.validate_jwt_svid(token, "web").spiffe_id) == BILLING
    prepared = json.loads(spire("localauthority", "x509", "prepare", "-output", "json"))
    agent.until(lambda: len(roots_in_file(agent, "spire.test")) == 2, "SPIRE's next root")
    authority = prepared["prepared_authority"]["authority_id"]
    spire("localauthority", "x509", "activate", "-authorityID", authority)
    next_leaf = spire.mint()
    agent.until(lambda: request(port, next_leaf)[0] == 200, "SPIRE's next X509-SVID to pass")
    assert roots_in_file(agent, "spire.test") == spire.roots()

    # SPIRE fetches at most every 15 s, so it misses this rotation, and must still verify us.
    Operator(world, f"--state-dir={mesh.istiod.state}")("rotate", "--wait")
    spire("federation", "refresh", "-id", "ours.test")
    ours = ("bundle", "list", "-id", "spiffe://ours.test")
    assert spire.roots(*ours) == set(pki.certificates_in(mesh.istiod.root_pem))
    held, served = json.loads(spire(*ours, "-format", "spiffe")), mesh.bundle()
    assert {key.get("kid") for key in held["keys"]} == {key.get("kid") for key in served["keys"]}
    assert {key["use"] for key in held["keys"]} == {"x509-svid", "jwt-svid"}

    # A workload of SPIRE's agent gets our new root, takes our token, and calls our sidecar.
    with (
        WorkloadApiClient(f"unix://{spire_agent(world, spire)}") as theirs,
        WorkloadApiClient(f"unix://{agent.socket}") as client,
    ):

        def attested():
            with suppress(PySpiffeError):
                return theirs.fetch_x509_context()

        context = spire.until(attested, "SPIRE's agent to attest this process")
        own = client.fetch_jwt_svid({"billing"})
        assert theirs.validate_jwt_svid(own.token, "billing").spiffe_id == own.spiffe_id
    bundle = context.x509_bundle_set.get_bundle_for_trust_domain(TrustDomain("ours.test"))
    assert bundle.x509_authorities == spire.roots(*ours)
    svid = context.default_svid
    assert request(port, pki.Leaf(svid.private_key, svid.cert_chain, None))[0] == 200
