"""A real SPIRE server and our istiod follow each other's bundle endpoints."""

import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from spiffe import TrustDomain, WorkloadApiClient
from spiffe.errors import PySpiffeError

from tests.istiod.ca.federation.domains import Mesh, request, roots_in_file
from tests.istiod.ca.rotation.commands import Operator
from tests.support import manifests, pki
from tests.support.ports import free_port
from tests.support.programs import Program, save

FOLDER = os.environ.get("MESHPASS_SPIRE")
pytestmark = [
    pytest.mark.upstream,
    pytest.mark.skipif(not FOLDER, reason="set MESHPASS_SPIRE to the folder of SPIRE's programs"),
]
BILLING = "spiffe://spire.test/billing"


class Spire(Program):
    def __init__(self, folder):
        self.port, self.agent_port, self._socket = free_port(), free_port(), folder / "api.sock"
        endpoint = {"address": "127.0.0.1", "port": self.port, "refresh_hint": "1s"}
        server = f"""
            server {{
              bind_address = "127.0.0.1"
              bind_port = {self.agent_port}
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


def spire_agent(world, spire):
    """Starts an agent that gives this process an SVID, with our bundle. Returns its socket."""
    folder, node = world.new_folder("spire-agent"), "spiffe://spire.test/node"
    token = json.loads(spire("token", "generate", "-spiffeID", node, "-output", "json"))["value"]
    spire(
        *("entry", "create", "-parentID", node, "-spiffeID", BILLING),
        *("-selector", f"unix:uid:{os.getuid()}", "-federatesWith", "spiffe://ours.test"),
    )
    save(folder / "roots.pem", spire("bundle", "show"))
    settings = f"""
        agent {{
          server_address = "127.0.0.1"
          server_port = {spire.agent_port}
          socket_path = "{folder}/api.sock"
          trust_domain = "spire.test"
          trust_bundle_path = "{folder}/roots.pem"
          join_token = "{token}"
          data_dir = "{folder}/data"
        }}
        plugins {{
          NodeAttestor "join_token" {{ plugin_data {{}} }}
          KeyManager "memory" {{ plugin_data {{}} }}
          WorkloadAttestor "unix" {{ plugin_data {{}} }}
        }}
    """
    save(folder / "agent.conf", settings)
    command = [Path(FOLDER).absolute() / "spire-agent", "run", "-config", folder / "agent.conf"]
    world.keep(Program(folder, command)).start().until((folder / "api.sock").exists)
    return folder / "api.sock"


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
