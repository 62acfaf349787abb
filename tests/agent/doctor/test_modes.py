"""A sidecar that is well passes in each of its modes, and the doctor leaves no trace."""

import json
import re

import pytest

from meshpass._internal.xds.type_urls import CLUSTER, LISTENER
from tests.agent.doctor.rig import beside, doctor, files_under, in_terminal, is_quoted
from tests.support import pki
from tests.support.offline import query
from tests.support.ports import free_port
from tests.support.programs import save
from tests.support.upstream import UpstreamIstiod, needs_upstream

pytestmark = pytest.mark.cold_start

TYPES = "SELECT type_url FROM types"
ON_A_VM = {"PROV_CERT": "certs", "OUTPUT_CERTS": "certs", "MESHPASS_KEEP_CREDENTIAL": "true"}


def test_a_gateway_passes_and_nothing_changes_whether_it_is_up_or_down(world, istiod):
    agent = world.agent(istiod, envoy=True, OUTPUT_CERTS="out", MESHPASS_KEEP_CREDENTIAL="true")
    save(agent.folder / "mesh.yaml", f"defaultConfig: {{discoveryAddress: '{istiod.address}'}}")
    del agent.proxy_config["discoveryAddress"]
    flags = ["router", "--meshConfig", "mesh.yaml", "--domain=shop.example"]
    agent.command[2:] = flags
    agent.token_file.chmod(0o600)
    agent.start().ready().until(lambda: {(CLUSTER,), (LISTENER,)} <= set(query(agent, TYPES)))

    screen = in_terminal(agent, "doctor")

    assert screen[-2] == "Nothing fails."
    assert "router~127.0.0.1~web.shop~shop.example," in screen[0]
    assert max(map(len, screen)) <= 80
    assert istiod.log.count("issued a certificate") == 1
    assert istiod.log.count(" connected as ") == 1

    agent.stop()
    agent.store.chmod(0o750)  # which the agent's own reading would put right
    before = files_under(agent.folder)
    done = beside(agent, "doctor", "--json", *flags)
    found = json.loads(done.stdout)

    verdicts = {item["check"]: item["verdict"] for item in found["checks"]}
    assert (done.returncode, found["ok"]) == (3, False)
    assert [name for name, verdict in verdicts.items() if verdict == "fail"] == ["agent"]
    assert (verdicts["store"], verdicts["permissions"]) == ("ok", "warn")
    assert files_under(agent.folder) == before

    (agent.store / "xds.sqlite").write_text("damaged" * 100)
    before = files_under(agent.folder)

    assert is_quoted("The offline store is damaged", doctor(agent, *flags).text)
    assert files_under(agent.folder) == before


def test_a_vm_needs_no_token_and_no_second_address(world, shared_istiod):
    spare = f"127.0.0.1:{free_port()}"
    agent = world.agent(shared_istiod, MESHPASS_FAILOVER_ADDRESSES=spare, **ON_A_VM)
    save(agent.folder / "certs/root-cert.pem", shared_istiod.root_pem)
    agent.start().ready().token_file.unlink()

    report = doctor(agent, ECC_CURVE="P384")

    assert report.status == 0
    assert f"within 5 s of that of {shared_istiod.address}" in report.said("ok", "clock")
    assert report.said("skip", "token") == "none is needed while certs/cert-chain.pem is valid"
    assert report.said("ok", "accepted").count("accepts the certificate") == 2
    assert spare in report.said("warn", "reach")
    assert report.said("warn", "settings") == "the running agent has other values for ECC_CURVE"


def test_mounted_files_and_an_agent_that_takes_them_from_an_external_server(world, shared_istiod):
    server = world.agent(shared_istiod, FILE_MOUNTED_CERTS="true", XDS_ROOT_CA="mesh-root.pem")
    save(server.folder / "mesh-root.pem", shared_istiod.root_pem)
    pki.Authority().leaf().write(server.folder / "etc/certs")
    agent = world.agent(shared_istiod)
    agent.socket.parent.symlink_to(server.start().ready().socket.parent)
    agent.start().ready()

    mounted, external = doctor(server), doctor(agent)

    assert (mounted.status, external.status) == (0, 0)
    assert "with mounted certificates" in mounted.said("ok", "settings")
    assert "with an external SDS server" in external.said("ok", "settings")
    assert pki.WEB in external.said("ok", "served")
    assert "the CA" not in mounted.text + external.text


@needs_upstream
@pytest.mark.parametrize("lifetime", [3600, -3600])
def test_under_istios_istiod(world, lifetime):
    istiod = world.keep(UpstreamIstiod(world.new_folder("istiod"))).start().ready()
    agent = world.agent(istiod, envoy=True).start().ready()
    save(agent.token_file, istiod.token(lifetime=lifetime))
    connections = len(re.findall("new (delta )?connection", istiod.log))

    report = doctor(agent)

    assert report.checks("FAIL") == (set() if lifetime > 0 else {"token", "accepted"})
    assert len(re.findall("new (delta )?connection", istiod.log)) == connections
