"""What stops the agent at once, and how it says so."""

import socket

import pytest

from tests.support.programs import save

pytestmark = pytest.mark.cold_start


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"SECRET_TTL": "1d"}, "SECRET_TTL in the environment is '1d': expected a duration"),
        ({"SECRET_GRACE_PERIOD_RATIO": "50%"}, "expected a number from 0 to 1"),
        ({"WORKLOAD_RSA_KEY_SIZE": "1024"}, "WORKLOAD_RSA_KEY_SIZE in the environment"),
        ({"ECC_CURVE": "P521"}, "expected P256 or P384"),
        ({"DISABLE_ENVOY": "yes"}, "DISABLE_ENVOY in the environment is 'yes': expected true or"),
        ({"CA_ADDR": "istiod"}, "CA_ADDR in the environment is 'istiod': expected host:port"),
        ({"CA_PROVIDER": "GoogleCA"}, "expected Citadel or GkeWorkloadCertificate"),
        ({"POD_NAMESPACE": "a/sa/b"}, "POD_NAMESPACE in the environment"),
        ({"PROXY_CONFIG": "a: [1"}, "PROXY_CONFIG:2: not valid YAML"),
        ({"PROXY_CONFIG": "statusPort: many"}, "statusPort in PROXY_CONFIG is 'many'"),
        ({"CA_HEADER_X": "secret\x01"}, "CA_HEADER_X in the environment: expected printable"),
        ({"FILE_MOUNTED_CERTS": "true", "PROV_CERT": "x"}, "are both set"),
        ({"PILOT_CERT_PROVIDER": "none"}, "there is no root. Set CA_ROOT_CA."),
        ({"OUTPUT_CERTS": "/dev/null/x"}, "Check OUTPUT_CERTS."),
        ({"MESHPASS_RELOAD_COMMAND": "true"}, "Set OUTPUT_CERTS too."),
        ({"MESHPASS_RELOAD_COMMAND": "nonesuch", "OUTPUT_CERTS": "c"}, "not a program"),
        ({"ISTIO_METAJSON_LABELS": "[]"}, "ISTIO_METAJSON_LABELS is not a JSON object"),
    ],
)
def test_a_bad_setting_is_named(world, fake, variables, message):
    assert message in world.agent(fake, **variables).refusal()


@pytest.mark.parametrize(("content", "cause"), [(None, "No such file"), ("hello", "holds no PEM")])
def test_a_missing_root_is_named_with_its_remedy(world, fake, content, cause):
    agent = world.agent(fake)
    agent.root_file.unlink()
    if content:
        save(agent.root_file, content)

    message = agent.refusal()

    assert cause in message
    assert "var/run/secrets/istio/root-cert.pem" in message
    assert "name it with CA_ROOT_CA" in message


@pytest.mark.parametrize(
    "setting", ["statusPort", "proxyAdminPort", "ENVOY_STATUS_PORT", "ENVOY_PROMETHEUS_PORT"]
)
def test_a_port_in_use_is_named_with_its_setting(world, fake, setting):
    agent = world.agent(fake, envoy=True)
    port = (agent.proxy_config | agent.variables)[setting]

    with socket.create_server(("127.0.0.1", port)):
        message = agent.refusal()

    assert f"port {port} is already in use" in message
    assert f"choose another with {setting}" in message


def test_a_missing_envoy_is_named_with_its_remedy(world, fake):
    agent = world.agent(fake, envoy=True)
    agent.proxy_config["binaryPath"] = "/nowhere/envoy"

    assert "no Envoy that can be run at /nowhere/envoy. Set binaryPath" in agent.refusal()


def test_a_second_agent_in_one_folder_is_refused(world, fake):
    first, second = world.agent(fake).start().ready(), world.agent(fake)
    second.proxy_config["configPath"] = str(first.xds_socket.parent)

    assert "another agent is using" in second.refusal()
    assert first.xds_socket.exists()


@pytest.mark.parametrize("name", ["COMPLIANCE_POLICY", "ENVOY_SECURE_METRICS_PORT"])
def test_an_unsupported_setting_that_tightens_security_is_an_error(world, fake, name):
    assert f"{name} is set, and is not supported" in world.agent(fake, **{name: "1"}).refusal()


def test_other_unsupported_settings_get_a_warning_each(world, fake):
    agent = world.agent(fake, WASM_MODULE_EXPIRY="1h", CLOUD_PLATFORM="none", JWT_POLICY="third")
    agent.command[2:2] = ["--stsPort", "15463", "--profiling=false", "--future=1"]
    agent.proxy_config |= {"tracing": {"zipkin": {}, "sampling": 5}, "statusPrt": 1, "meshId": "m"}

    lines = [line for line in agent.start().ready().log.splitlines() if "\twarn\t" in line]

    assert [line.split("\t")[3].split()[0] for line in lines] == [
        *("ignoring", "WASM_MODULE_EXPIRY", "tracing.zipkin", "--stsPort", "statusPrt")
    ]


def test_an_empty_mesh_file_is_not_taken_for_the_defaults(world, fake):
    agent = world.agent(fake)
    save(agent.folder / "etc/istio/config/mesh", "")

    assert "etc/istio/config/mesh is empty" in agent.refusal()


def test_a_keepalive_longer_than_grpc_can_count_means_never(world, fake):
    agent = world.agent(fake, GRPC_KEEPALIVE_INTERVAL="8760h", GRPC_KEEPALIVE_TIMEOUT="8760h")

    assert agent.start().ready().readiness().text == "ready\n"
