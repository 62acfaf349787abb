"""The chart and injected pods, with the Dockerfile's images, under a real kubelet and containerd.

The tests share one node and run in order. Each pod costs much of the emulated processor, so they
share two servers too, until the test of a pod's end.
"""

import base64
import json
import re

import pytest

from tests.docs.pages import blocks
from tests.guest.kubernetes.node import names, statuses
from tests.support import chart, pki
from tests.support.cluster import core
from tests.support.manifests import mtls
from tests.support.node.workloads import IMAGE, caller_in, deployment, job

pytestmark = pytest.mark.guest

TUTORIAL = "tutorials/kubernetes.md"
HUB, _BUILD, INSTALL, DEPLOY, CALLS, REQUIRE_MTLS, ALLOW_ONE = blocks(TUTORIAL)
KINDS = {"native": {}, "classic": {"sidecar.istio.io/nativeSidecar": "false"}}
VALIDATOR = "validatingwebhookconfiguration/meshpass-validator-istio-system"

# Only the emulated node needs these, as it has one slow processor.
WAIT, SLOW_SECONDS = "--timeout=25m", 300

ASK_THE_PROXY = "curl -s -o /dev/null -w 'ready %{http_code}' localhost:15021/healthz/ready"
SERVER = f"""
{ASK_THE_PROXY}; echo; mkdir /tmp/failing
trap 'curl -s --max-time 60 "$PEER" > /dev/termination-log; exit 0' TERM
application & wait
"""
PATIENT = {"timeoutSeconds": 30, "periodSeconds": 20}
PROBES = {
    "startupProbe": {"tcpSocket": {"port": 8080}, **PATIENT, "failureThreshold": 60},
    "livenessProbe": {"httpGet": {"port": 8080, "path": "/alive"}, **PATIENT, "periodSeconds": 60},
    "readinessProbe": {"httpGet": {"port": "http", "path": "/ready"}, **PATIENT},
    "lifecycle": {"preStop": {"httpGet": {"port": 8080, "path": "/leaving"}}},
}


@pytest.fixture(scope="module")
def istiod(shared_node):
    return install(shared_node)


@pytest.fixture(scope="module")
def servers(shared_node, istiod):
    return start_servers(shared_node)


def install(node):
    """Follows the tutorial, and then ends one istiod of the two, to spare the processor."""
    node.run("sh", "-ec", f"{HUB}{INSTALL.strip()} {WAIT}")
    policies = "get", VALIDATOR, "--output=jsonpath={.webhooks[*].failurePolicy}"
    node.until(lambda: set(node.kubectl(*policies).split()) == {"Fail"}, "the validating webhook")
    replicas = "istio-system", "istio.io/rev=default"
    assert [restarts(pod) for pod in node.pods(*replicas)] == [0, 0]
    chart.install(node.cluster, "--reuse-values", replicas=1)
    node.until(lambda: len(node.pods(*replicas)) == 1, "one istiod to end")
    return node.ready_pod(*replicas)


def start_servers(node):
    """Starts one with each kind of sidecar, under STRICT."""
    labels = {"istio-injection": "enabled"}
    node.apply(core("Namespace", "shop", None, labels), mtls("STRICT", namespace="shop"))
    for name, annotations in KINDS.items():
        peer = [{"name": "PEER", "value": "http://classic" if name == "native" else ""}]
        command = ["sh", "-c", SERVER]
        *others, server = deployment(name, "shop", annotations, command=command, env=peer, **PROBES)
        pods = server["spec"]["template"]
        pods["spec"]["terminationGracePeriodSeconds"] = SLOW_SECONDS
        pods["metadata"]["finalizers"] = ["example.com/read-the-last-status"]
        node.apply(*others, server)
    return {name: node.ready_pod("shop", f"app={name}") for name in KINDS}


def identity(pod):
    namespace, account = pod["metadata"]["namespace"], pod["spec"]["serviceAccountName"]
    return f"spiffe://cluster.local/ns/{namespace}/sa/{account}"


def confinement(node, pod, container):
    """Returns what the kernel says of the container's first process."""
    text = node.exec(pod, container, "cat /proc/1/status /proc/1/mounts")
    patterns = {
        "user": r"^Uid:\s(\d+)",
        "capabilities": r"^CapBnd:\s0*(\w+)",
        "no_new_privileges": r"^NoNewPrivs:\s(\d)",
        "seccomp": r"^Seccomp:\s(\d)",
        "root": r"^overlay / overlay (r.)",
    }
    return {name: re.search(pattern, text, re.MULTILINE)[1] for name, pattern in patterns.items()}


def confined(user):
    limits = {"capabilities": "0", "no_new_privileges": "1", "seccomp": "2", "root": "ro"}
    return {"user": str(user), **limits}


def current(node, pod):
    return json.loads(node.kubectl("get", *names(pod), "--output=json"))


def restarts(pod):
    return sum(status["restartCount"] for status in statuses(pod).values())


def exit_codes(pod):
    return {name: x["state"]["terminated"]["exitCode"] for name, x in statuses(pod).items()}


def test_istiod_is_confined_and_judges_resources_through_its_service(node, istiod):
    bad = json.dumps(mtls("STRIKT", namespace="default"))

    def refusal():
        return node.run("kubectl", "apply", "-f", "-", stdin=bad, check=False).stderr

    node.until(lambda: re.search(r"denied the request: .*spec\.mtls\.mode", refusal()))
    assert confinement(node, istiod, "discovery") == confined(65532)
    assert not re.search("Traceback|forbidden", node.log(istiod, "discovery"))


def test_sidecars_are_confined_and_start_before_the_application(node, servers):
    native, classic = servers.values()

    assert [x["name"] for x in native["spec"]["initContainers"]] == ["istio-init", "istio-proxy"]
    assert [x["name"] for x in classic["spec"]["containers"]] == ["istio-proxy", "app"]
    for pod in servers.values():
        assert confinement(node, pod, "istio-proxy") == confined(1337)
        assert node.exec(pod, "istio-proxy", "cat /sys/fs/cgroup/memory.max") == f"{2**30}\n"
        assert node.log(pod, "app") == "ready 200\n"


def test_only_the_sidecar_has_the_token_for_istiod(node, servers):
    pod, read_claims = servers["native"], "cut -d. -f2 /var/run/secrets/tokens/istio-token"

    claims = json.loads(base64.urlsafe_b64decode(node.exec(pod, "istio-proxy", read_claims) + "=="))

    assert (claims["aud"], claims["exp"] - claims["iat"]) == (["istio-ca"], 12 * 3600)
    assert claims["kubernetes.io"]["pod"]["uid"] == pod["metadata"]["uid"]
    assert node.exec(pod, "app", "ls /var/run/secrets") == "kubernetes.io\n"


def test_captured_traffic_uses_mutual_tls_and_plain_text_is_refused(node, servers):
    for caller, callee in (("native", "classic"), ("classic", "native")):
        pod, call = servers[caller], f"curl -sf --max-time 60 http://{callee}"
        body = node.until(lambda pod=pod, call=call: node.exec(pod, "app", call), call)
        assert caller_in(body) == identity(pod)
        plain = node.run("curl", "-s", f"{pod['status']['podIP']}:8080", check=False)
        assert plain.returncode in (52, 56)  # The connection was accepted, and then closed.


def test_the_kubelets_probes_reach_the_application_through_the_agent(node, servers):
    def readiness():
        return {statuses(current(node, pod))["app"]["ready"] for pod in servers.values()}

    for command, expected in (("touch", False), ("rm", True)):
        for pod in servers.values():
            node.exec(pod, "app", f"{command} /tmp/failing/ready")
        node.until(lambda x=expected: readiness() == {x}, f"readiness to be {expected}")


def test_a_job_calls_the_mesh_and_finishes(node, servers):
    # It does not retry, so its first call must find the proxy ready.
    account, work = job("report", "shop", command=["curl", "-sSf", "http://native"])
    work["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = SLOW_SECONDS
    node.apply(account, work)

    def finished():
        pods = node.pods("shop", "app=report")
        return pods and pods[0]["status"]["phase"] in ("Succeeded", "Failed") and pods[0]

    pod = node.until(finished, "the Job's pod to end")
    assert exit_codes(pod) == {"istio-init": 0, "istio-proxy": 0, "app": 0}
    assert caller_in(node.log(pod, "app")) == identity(pod)
    node.kubectl("wait", "job/report", "--namespace=shop", "--for=condition=Complete", WAIT)


def test_the_gateway_guide_lets_https_in(node, servers):
    guide = (chart.ROOT / "docs/reference/gateways.md").read_text()
    resources, commands, *_ = re.findall(r"```\w+\n(.*?)```", guide, re.DOTALL)
    files = pki.Authority().leaf("shop.example.com").write(node.folder / "public")
    commands = commands.replace("=chain", f"={files}/cert-chain").replace("=key", f"={files}/key")
    node.kubectl("apply", "-f", "-", stdin=resources.replace("productpage", "native"))
    node.run("sh", "-ec", f"{commands.strip()} --set gateways.ingressgateway.replicas=1")
    gateway = node.ready_pod("istio-ingress", "istio=ingressgateway")
    service = node.cluster.get("/api/v1/namespaces/istio-ingress/services/meshpass-ingressgateway")
    (port,) = (item["nodePort"] for item in service["spec"]["ports"] if item["port"] == 443)
    route = "--connect-to", f"::{node.guest.ipv4}:{port}", "--cacert", files / "root-cert.pem"

    def visit():
        return node.run("curl", "-sf", "-m60", *route, "https://shop.example.com/", check=False)

    assert caller_in(node.until(lambda: visit().stdout, "a 200")) == identity(gateway)
    assert confinement(node, gateway, "istio-proxy") == confined(1337)
    node.kubectl("delete", "namespace", "istio-ingress")


def test_pods_end_cleanly_and_a_native_sidecar_serves_its_application_to_the_last(node, servers):
    ended = {}
    for name, pod in servers.items():
        node.kubectl("delete", "deployment", name, "--namespace=shop")
        node.until(lambda pod=pod: current(node, pod)["status"]["phase"] != "Running", "its end")
        ended[name] = current(node, pod)

    for pod in ended.values():
        assert exit_codes(pod) == {"istio-init": 0, "istio-proxy": 0, "app": 0}
        assert restarts(pod) == 0
    last_call = statuses(ended["native"])["app"]["state"]["terminated"]["message"]
    assert caller_in(last_call) == identity(ended["native"])
    assert not re.search(r"Failed\w+Hook", node.kubectl("get", "events", "--namespace=shop"))


def test_the_tutorial_secures_an_application(node, istiod):
    deploy = re.sub(r"python:3\.11-slim|curlimages/curl", IMAGE, DEPLOY)
    outputs = blocks(TUTORIAL, language="text")

    for commands, shown in zip((deploy, REQUIRE_MTLS, ALLOW_ONE), outputs, strict=True):
        node.run("sh", "-ec", commands)
        node.until(lambda x=shown: node.run("sh", "-c", CALLS, check=False).stdout == x, shown)
