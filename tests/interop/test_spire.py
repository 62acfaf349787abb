"""A real SPIRE server and our istiod follow each other's bundle endpoints."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from spiffe import WorkloadApiClient

from tests.istiod.ca.federation.domains import Mesh, request, roots_in_file
from tests.istiod.ca.rotation.commands import Operator
from tests.support import manifests, pki
from tests.support.ports import free_port
from tests.support.programs import Program, save

FOLDER = os.environ.get("MESHPASS_SPIRE")
pytestmark = [
    pytest.mark.upstream,
    pytest.mark.skipif(not FOLDER, reason="set MESHPASS_SPIRE to a folder with spire-server"),
]
BILLING = "spiffe://spire.test/billing"


class Spire(Program):
    def __init__(self, folder):
        self.port, self._socket = free_port(), folder / "api.sock"
        endpoint = {"address": "127.0.0.1", "port": self.port, "refresh_hint": "1s"}
        server = f"""
            server {{
              bind_address = "127.0.0.1"
              bind_port = {free_port()}
              socket_path = "{self._socket}"
              trust_domain = "spire.test"
              data_dir = "{folder}/data"
              federation {{ bundle_endpoint {{
                {chr(10).join(f"{name} = {json.dumps(value)}" for name, value in endpoint.items())}
                profile "https_spiffe" {{}}
              }} }}
            }}
            plugins {{
              DataStore "sql" {{ plugin_data {{
                database_type = "sqlite3"
                connection_string = "{folder}/data/datastore.sqlite3"
              }} }}
              KeyManager "memory" {{ plugin_data {{}} }}
            }}
        """
        save(folder / "server.conf", server)
        self._program = Path(FOLDER).absolute() / "spire-server"
        super().__init__(folder, [self._program, "run", "-config", folder / "server.conf"])

    def __call__(self, *arguments, check=True):
        command = [self._program, *map(str, arguments), "-socketPath", self._socket]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert not (check and result.returncode), result.stdout + result.stderr
        return result.stdout

    def roots(self, *command):
        return set(pki.certificates_in(self(*command or ("bundle", "show"))))

    def mint(self):
        self("x509", "mint", "-spiffeID", BILLING, "-write", self.folder)
        key, chain = ((self.folder / name).read_bytes() for name in ("key.pem", "svid.pem"))
        return pki.Leaf(pki.key_in(key), pki.certificates_in(chain), None)


def test_each_follows_the_others_endpoint_across_a_rotation(world):
    spire, mesh = world.keep(Spire(world.new_folder("spire"))).start(), Mesh(world, "ours.test")
    first_bundle = spire.until(lambda: spire("bundle", "show", "-format", "spiffe", check=False))
    mesh.trust(
        {
            "trustDomains": ["spire.test"],
            "spiffeBundleUrl": f"https://127.0.0.1:{spire.port}/",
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
