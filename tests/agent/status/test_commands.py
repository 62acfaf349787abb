import json
import re

import pytest

from tests.agent.status.parts import Scripted
from tests.support.ports import free_port
from tests.support.programs import run

LOG_FLAGS = ["--log_target", "stderr", "--log_caller=all", "--log_output_level=default:warn"]


def command(*arguments, status_port=0, **variables):
    variables["PROXY_CONFIG"] = json.dumps({"statusPort": status_port})
    return run("meshpass-agent", *arguments, variables=variables)


def url(port):
    return f"--url=http://127.0.0.1:{port}/healthz/ready"


def test_wait_tries_until_ready(world):
    app, statuses = world.application(), [503, 503, 200]
    app.routes["/healthz/ready"] = lambda _: (statuses.pop(0), b"", {})

    done = command("wait", url(app.port), "--periodMillis", 1, *LOG_FLAGS)

    assert (done.returncode, done.stderr, statuses) == (0, "", [])


@pytest.mark.parametrize("port_is_open", [True, False])
def test_wait_names_what_is_missing(serve, port_is_open):
    status = serve()
    status.readiness.checks += [lambda: "no certificate", lambda: "no listeners"]
    port = status.port if port_is_open else free_port()

    done = command("wait", url(port), "--timeoutSeconds=0", status_port=status.port)

    assert done.returncode == 255
    assert done.stderr.endswith(f":{status.port} answered 503: no certificate; no listeners\n")
    assert done.stderr.count("\n") == 1


def test_wait_gives_up_on_silence(world):
    port = world.keep(Scripted(stalls=True)).port

    done = command(
        "wait", url(port), "--timeoutSeconds=1", "--requestTimeoutMillis=0", status_port=free_port()
    )

    assert re.search("did not answer in 1 s; the agent cannot be asked why: .*refused", done.stderr)


def test_wait_on_a_real_sidecar(world, istiod):
    agent = world.agent(istiod, envoy=True)
    istiod.stop()
    ports = {"status_port": agent.start().serving().proxy_config["statusPort"]}

    late = command("wait", url(agent.health_port), "--timeoutSeconds=0", **ports)
    istiod.start()

    assert late.returncode == 255
    assert re.search("the agent at .* answered 503: .*certificate", late.stderr)
    assert command("wait", url(agent.health_port), "--periodMillis=50", **ports).returncode == 0


@pytest.mark.parametrize(
    ("code", "status", "output"), [(200, 0, "text\n"), (404, 0, "text\n"), (400, 255, "")]
)
def test_request_prints_the_body_or_fails(world, code, status, output):
    app = world.application()
    app.routes["/a"] = lambda _: (code, b"text", {})
    words = [f"--debug-port={app.port}", "--log_as_json", "POST", "a?b=c d", "body", *LOG_FLAGS]

    done = command("request", *words, status_port=app.port)

    assert (done.returncode, done.stdout) == (status, output)
    assert ("answered 400: text" in done.stderr) == (code == 400)
    (seen,) = app.requests
    assert (seen["method"], seen["path"]) == ("POST", "/a?b=c%20d")
    assert seen["headers"]["content-length"] == "4"


def test_request_reaches_only_the_sidecars_ports(world):
    app = world.application()

    done = command("request", "GET", "/", "--debug-port", app.port)

    assert (done.returncode, app.requests) == (255, [])
    assert "is not one of the sidecar's ports" in done.stderr


@pytest.mark.loopback
@pytest.mark.parametrize(
    "words", [["wait", "--url=localhost"], ["wait", "--periodMillis=-1"], ["request", "G T", "/"]]
)
def test_a_bad_argument_is_one_line(words):
    done = command(*words)

    assert done.returncode == 255
    assert re.fullmatch(r"meshpass-agent: argument \S+ expected .*\n", done.stderr)


@pytest.mark.parametrize("name", ["wait", "request"])
def test_they_import_little_and_use_no_proxy(world, name):
    app, proxy = world.application(), world.application()
    words = [url(app.port)] if name == "wait" else [f"--debug-port={app.port}", "GET", "/"]
    variables = {"http_proxy": f"http://127.0.0.1:{proxy.port}", "PYTHONPROFILEIMPORTTIME": "1"}

    done = command(name, *words, status_port=app.port, **variables)

    imported = set(re.findall(r"\| +(\w+)", done.stderr))
    assert (done.returncode, proxy.requests) == (0, [])
    assert "argparse" in imported
    assert not imported & {"asyncio", "grpc", "cryptography", "yaml", "h11"}
