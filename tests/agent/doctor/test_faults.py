"""Each fault of a sidecar's names itself, in the words that the manual quotes."""

import socket
import threading
import time
from email.utils import formatdate

import grpc
import jwt
import pytest
from envoy.config.cluster.v3.cluster_pb2 import Cluster

from meshpass._internal.xds.type_urls import CLUSTER
from meshpass_agent.doctor.examination import _Work
from meshpass_agent.doctor.findings import ENVOY, REJECTION
from tests.agent.doctor.rig import CHECKOUT, QUOTES, doctor, is_quoted
from tests.support import pki
from tests.support.ports import free_port
from tests.support.programs import save
from tests.support.waiting import PATIENCE

pytestmark = [pytest.mark.cold_start, pytest.mark.system]  # these scenarios take long


def accepting(fake, **trailers):
    """As a CA answers an empty CSR from a caller that it knows."""

    def sign(_, context):
        context.set_trailing_metadata(tuple(trailers.items()))
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, "the CSR cannot be read")

    fake.sign = sign
    return fake


def foreign_token(audience):
    claims = {"iss": "meshpass", "aud": [audience], "sub": "system:serviceaccount:shop:web"}
    return jwt.encode(claims | {"exp": int(time.time()) + 3600}, pki.new_key(), "ES256")


def test_each_case_in_the_manual_has_a_test():
    tests = "".join(path.read_text() for path in CHECKOUT.glob("tests/agent/doctor/test_*.py"))

    assert len(QUOTES) > 10
    assert [title for title in QUOTES if f'"{title}"' not in tests] == []


@pytest.mark.parametrize(
    ("title", "token", "failed"),
    [
        ("The token has expired", lambda mesh: mesh.token(lifetime=-60), {"token", "accepted"}),
        ("The token is missing", None, {"token", "accepted"}),
        (
            "The token is for another audience",
            lambda _: foreign_token("kubernetes"),
            {"token", "accepted"},
        ),
        ("The token is another workload's", lambda mesh: mesh.token(account="api"), {"token"}),
        ("The token is from another mesh", lambda _: foreign_token("istio-ca"), {"accepted"}),
    ],
)
def test_a_bad_token(agent, shared_istiod, title, token, failed):
    agent.token_file.unlink()
    if token:
        save(agent.token_file, token(shared_istiod))

    report = doctor(agent)

    assert is_quoted(title, report.text)
    assert report.checks("FAIL") == failed | {"agent"}
    assert {"reach", "root"} <= report.checks("ok")


def test_a_wrong_root_is_also_the_running_agents_complaint(agent):
    save(agent.root_file, pki.pem_of(pki.Authority().root))
    agent.start().unready("is not trusted")
    assert agent.status("/debug/faults").json["codes"] == ["no_certificate"]

    report = doctor(agent)

    assert is_quoted("The root is wrong", report.text)
    assert report.checks("FAIL") == {"root", "agent"}
    assert report.said("FAIL", "root") in report.said("FAIL", "agent")
    assert "accepted" in report.checks("skip")


def test_a_server_with_another_name(world):
    report = doctor(world.agent(world.fake(names=["elsewhere.example"])))

    assert is_quoted("istiod's certificate is for another name", report.text)


def test_a_server_that_is_unreachable_and_ports_and_sockets_that_are_taken(agent):
    agent.proxy_config["discoveryAddress"] = f"127.0.0.1:{free_port()}"
    save(agent.socket, "")

    with socket.create_server(("127.0.0.1", agent.proxy_config["statusPort"])):
        report = doctor(agent)

    assert is_quoted("istiod cannot be reached", report.text)
    assert {"clock", "root", "accepted"} <= report.checks("skip")
    assert "is in the way of the agent's socket" in report.said("FAIL", "sockets")
    assert "choose another with statusPort" in report.text


def test_a_clock_that_is_before_the_servers_certificate(world):
    report = doctor(world.agent(world.fake(start=time.time() + 3600)))

    assert is_quoted("The clock is wrong", report.text)
    assert "root" in report.checks("skip")


def test_a_clock_is_measured_against_a_server_that_tells_its_time(world, fake):
    accepting(fake, date=formatdate(time.time() - 3 * 3600 - 60, usegmt=True))

    report = doctor(world.agent(fake))

    assert "at least 3h" in report.said("FAIL", "clock")
    assert f"ahead of that of {fake.address}" in report.said("FAIL", "clock")
    assert "is not a JWT" in report.said("warn", "token")  # which this server takes all the same


@pytest.mark.parametrize(("shift", "way"), [(7200, "behind"), (-7200, "ahead of")])
def test_the_tokens_dates_show_skew_where_the_server_tells_no_time(world, fake, shift, way):
    agent, issued = world.agent(accepting(fake)), int(time.time()) + shift
    claims = {"aud": "istio-ca", "iat": issued, "exp": issued + 3600}
    save(agent.token_file, jwt.encode(claims, pki.new_key(), "ES256"))

    assert f" {way} that of " in doctor(agent).said("FAIL", "clock")


def test_a_check_that_hangs_or_breaks_fails_and_keeps_what_it_found():
    released = threading.Event()

    def hang():
        released.wait()
        yield from ()

    def break_down():
        yield ENVOY.ok("well")
        raise KeyError("odd")

    hung = _Work(hang, (ENVOY, REJECTION)).findings_at(time.monotonic())
    broken = _Work(break_down, (ENVOY, REJECTION)).findings_at(time.monotonic() + PATIENCE)
    released.set()

    assert [item[:2] for item in hung] == [("envoy", "fail"), ("rejection", "skip")]
    assert [item[:2] for item in broken] == [("envoy", "ok"), ("rejection", "fail")]


def test_a_key_that_is_not_the_certificates_and_is_open_to_all(agent):
    agent.variables["FILE_MOUNTED_CERTS"] = "true"
    folder = pki.Authority().leaf().write(agent.folder / "etc/certs")
    save(folder / "key.pem", pki.key_pem(pki.new_key()))

    report = doctor(agent)

    assert is_quoted("A mounted key does not match its certificate", report.text)
    assert "every user may read etc/certs/key.pem" in report.said("warn", "permissions")


def test_a_bad_setting_has_the_agents_own_words(agent):
    agent.variables["SECRET_TTL"] = "1d"

    report = doctor(agent)

    assert is_quoted("The agent exits at once", report.text)
    assert report.said("FAIL", "settings") in agent.refusal()
    assert report.checks("ok") == set()


def test_what_would_stop_the_agent_later_is_found_too(agent):
    agent.variables |= {"SECRET_TTL": "9999h", "DISABLE_ENVOY": "false", "WASM_MODULE_EXPIRY": "1h"}
    agent.variables["OUTPUT_CERTS"] = "/dev/null/certs"
    agent.proxy_config["binaryPath"] = "/nowhere/envoy"

    report = doctor(agent)

    assert "no Envoy that can be run at /nowhere/envoy" in report.said("FAIL", "settings")
    assert "cannot make /dev/null/certs" in report.said("FAIL", "settings")
    assert "WASM_MODULE_EXPIRY is not supported" in report.said("warn", "settings")
    assert "MAX_WORKLOAD_CERT_TTL" in report.said("FAIL", "accepted")


def test_a_servers_words_stay_text_and_lose_the_token(world, fake):
    agent = world.agent(fake)
    token = agent.token_file.read_text()
    fake.refuse(grpc.StatusCode.UNAUTHENTICATED, f"{token}\x1b[2J\nok    forged      line")

    report = doctor(agent)

    assert r"<token>\x1b[2J\nok    forged" in report.said("FAIL", "accepted")
    assert "forged" not in report.checks("ok")


def test_it_ends_though_the_server_and_the_agent_never_answer(agent):
    agent.xds_socket.parent.mkdir(parents=True)
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        socket.create_server(str(agent.xds_socket), family=socket.AF_UNIX),
    ):
        port = silent.getsockname()[1]
        agent.proxy_config |= {"discoveryAddress": f"127.0.0.1:{port}", "statusPort": port}

        report = doctor(agent, "--timeoutSeconds=2")

    assert {"reach", "agent"} <= report.checks("FAIL")


def test_a_rejected_cluster_has_its_reason_until_envoy_takes_a_later_one(world, fake):
    agent = world.agent(fake, envoy=True).start()
    stream = fake.stream()
    stream.receive(CLUSTER)

    def is_last_answer():
        return agent.status("/debug/faults").json["rejections"][CLUSTER]["is_last_answer"]

    stream.respond(CLUSTER, {"bad": Cluster(name="bad", type="EDS")})
    reason = stream.receive(CLUSTER).error_detail.message
    agent.serving()
    assert "bad" in reason
    assert reason in doctor(agent).said("FAIL", "rejection")

    stream.respond(CLUSTER, {"bad": Cluster(name="bad")})
    agent.until(lambda: not is_last_answer())
