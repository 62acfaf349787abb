"""`meshpass-agent config`, and where both commands find the agent's flags and variables."""

import json
import os
import pwd

import pytest

from meshpass_agent.doctor.processes import agent_running_here, proxy_arguments
from meshpass_agent.doctor.unit import Unit, read_environment_file
from meshpass_agent.settings.configuration import VARIABLES
from meshpass_agent.settings.proxy_config import ProxyConfig
from tests.agent.doctor.rig import CHECKOUT, beside, in_terminal, settings
from tests.support import needs, pki
from tests.support.programs import Program, save
from tests.vm import systemd

pytestmark = pytest.mark.cold_start

SECRET = "hunter2"


def test_each_setting_has_its_value_and_the_origin_that_won(agent):
    save(agent.folder / "m.yaml", "defaultConfig: {drainDuration: 1s, concurrency: 7}")
    save(agent.folder / "etc/istio/pod/annotations", 'status.sidecar.istio.io/port="1234"')

    found = settings(agent, "--meshConfig", "m.yaml")

    assert {item.name for group in (*VARIABLES, ProxyConfig) for item in group.declared()} < {
        *found
    }
    assert [
        (found[name]["value"], found[name]["origin"])
        for name in ("drainDuration", "concurrency", "statusPort", "POD_NAME", "--domain")
    ] == [
        ("1s", "m.yaml: defaultConfig"),
        ("1", "PROXY_CONFIG"),
        ("1234", "the annotation status.sidecar.istio.io/port"),
        ("web", "the environment"),
        ("shop.svc.cluster.local", "the default"),
    ]


def test_the_sockets_mode_is_the_one_in_force(agent):
    def mode(**variables):
        return settings(agent, **variables)["MESHPASS_SOCKET_MODE"]["value"]

    assert (mode(), mode(KUBERNETES_SERVICE_HOST="127.0.0.1")) == ("0600", "0666")


def test_no_secret_is_printed_and_text_stays_text(agent):
    get = {"httpGet": {"port": 80, "httpHeaders": [{"name": "key", "value": SECRET}]}}
    key = pki.key_pem(pki.new_key()).decode()
    agent.proxy_config |= {"readinessProbe": get, "proxyMetadata": {"A": SECRET}, "new": SECRET}
    agent.variables |= {
        **dict.fromkeys(["CA_HEADER_A", "XDS_HEADER_A", "ISTIO_META_A", "https_proxy"], SECRET),
        "MESHPASS_RELOAD_COMMAND": f"reload --password {SECRET}",
        "OUTPUT_CERTS": "new\nline\x1b[2J",
        "ISTIO_KUBE_APP_PROBERS": json.dumps({"/app-health/a/readyz": get}),
        "ISTIO_PROMETHEUS_ANNOTATIONS": json.dumps({"path": f"/metrics?key={SECRET}"}),
        "ISTIO_META_CERT_SIGNER": f"https://ann:{SECRET}@signer.example",
        "CA_ROOT_CA": key,
        "XDS_ROOT_CA": agent.token_file.read_text(),
    }

    piped, screen = beside(agent, "config").stdout, in_terminal(agent, "config")

    for printed in (piped, "".join(screen), json.dumps(settings(agent))):
        assert SECRET not in printed
        assert key.splitlines()[1][-20:] not in printed
        assert "\x1b" not in printed
    assert "CA_HEADER_A\t<hidden>\tthe environment\n" in piped
    assert {line.count("\t") for line in piped.splitlines()} == {2}
    assert max(map(len, screen)) <= 80


@pytest.mark.parametrize(
    ("name", "value"),
    [("MESHPASS_RELOAD_COMMAND", f"reload '{SECRET}"), ("CA_ADDR", f"ann:{SECRET}@ca.example:1")],
)
def test_a_bad_setting_is_named_without_its_secret(agent, name, value):
    done = beside(agent, "config", **{name: value})

    assert (done.returncode, done.stdout) == (3, "")
    assert f"{name} in the environment" in done.stderr
    assert SECRET not in done.stderr


@pytest.mark.parametrize("option", ["--timeoutSeconds=0", "--unit=nowhere.service"])
def test_a_bad_option(agent, option):
    done = beside(agent, "doctor", option)

    assert (done.returncode, done.stdout) == (2, "")
    assert "See 'meshpass-agent doctor --help'" in done.stderr


def test_the_shipped_unit_gives_the_user_folder_flags_and_variables(agent):
    folder, user = agent.folder, pwd.getpwuid(os.geteuid()).pw_name
    unit = folder / "agent.service"
    shipped = (CHECKOUT / "deploy/systemd/meshpass-agent.service").read_text()
    save(unit, shipped.replace("/etc/meshpass", str(folder)))
    save(folder / "agent.service.d/own.conf", f"[Service]\nUser={user}\nWorkingDirectory={folder}")
    save(folder / "cluster.env", "\ufeffPOD_NAMESPACE='bank'\r\nSECRET_TTL=1h\r\n")
    save(folder / "sidecar.env", "SECRET_TTL=2h")
    save(folder / "mesh.yaml", "defaultConfig: {concurrency: 7}")

    found = settings(agent, "--changed", "--unit", unit)

    assert {
        name: (found[name]["value"], found[name]["origin"].removeprefix(f"{folder}/"))
        for name in ("POD_NAMESPACE", "SECRET_TTL", "PROV_CERT", "concurrency")
    } == {
        "POD_NAMESPACE": ("bank", "cluster.env"),
        "SECRET_TTL": ("2h", "sidecar.env"),
        "PROV_CERT": ("etc/certs", "agent.service"),
        "concurrency": ("7", "mesh.yaml: defaultConfig"),
    }
    assert "POD_NAME" not in found  # which only the caller's environment has
    assert Unit.read(unit).user == user


def test_an_environment_file_reads_as_systemd_reads_it(tmp_path):
    lines = [
        *("# A=comment", "; B=comment", "BARE=two words  ", " SPACED = x", "EMPTY="),
        *('JSON={"a": "b"}', "SINGLE='one\nC=two \\n'", r'DOUBLE="a \"b\" \$c \n"'),
        *("JOINED='a'\"'\"'b'", "LONG=a\\\nb", r"ESCAPED=a\ b\\", "BARE=again #too"),
    ]
    save(path := tmp_path / "env", "\n".join(lines))

    assert read_environment_file(path) == systemd.read_environment_file(path)


def test_a_lone_carriage_return_ends_a_line_as_it_does_for_systemd(tmp_path):
    (path := tmp_path / "sidecar.env").write_bytes(b"# note\rPOD_NAMESPACE=shop\rA=b\r")

    assert read_environment_file(path) == {"POD_NAMESPACE": "shop", "A": "b"}


def test_only_an_agents_command_line_gives_flags():
    assert proxy_arguments(["/bin/python3", "/bin/pilot-agent", "proxy", "router"]) == ["router"]
    assert proxy_arguments(["python3", "-m", "meshpass_agent", "proxy"]) == []
    assert proxy_arguments(["grep", "meshpass-agent", "proxy"]) is None
    assert proxy_arguments([]) is None


@pytest.mark.system
@pytest.mark.parametrize(("user", "is_found"), [(0, True), (65534, False)])
def test_another_users_process_gives_no_flags(world, monkeypatch, user, is_found):
    needs.root("to run a process as another user")
    script = "exec -a python sh -c 'echo started; read line < pipe' meshpass-agent proxy router"
    command = ["setpriv", f"--reuid={user}", "bash", "-c", script]
    process = world.keep(Program(world.new_folder("process"), command))
    os.mkfifo(process.folder / "pipe")
    process.start().wait_for_log("^started")
    monkeypatch.chdir(process.folder)

    assert (agent_running_here() is not None) == is_found
