"""From the tutorial's `helm install` to running pods, which our webhook injected."""

import json
import re

import pytest

from tests.docs.pages import blocks
from tests.istiod.translate.gateways import edge
from tests.support import chart, pki
from tests.support.cluster import core, service
from tests.support.crds import install_gateway_crds
from tests.support.manifests import mtls
from tests.support.node.workloads import Answer, call, caller_in, deployment, identity, job
from tests.support.web import traffic

pytestmark = pytest.mark.system

NATIVE, CLASSIC = {}, {"sidecar.istio.io/nativeSidecar": "false"}
KINDS = {"native": NATIVE, "classic": CLASSIC}
VALIDATORS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
ASK_THE_PROXY = (
    "curl -s -o /dev/null -w 'the proxy says %{http_code}' localhost:15021/healthz/ready"
)
GATEWAY_NAME = "gateway.networking.k8s.io/gateway-name"
EXAMPLES = chart.ROOT / "examples"
TUTORIAL = "tutorials/kubernetes.md"
HUB, _BUILD, INSTALL, DEPLOY, CALLS, REQUIRE_MTLS, ALLOW_ONE = blocks(TUTORIAL)


@pytest.fixture(scope="module", autouse=True)
def _installed(shared_node):
    shared_node.run("sh", "-ec", HUB + INSTALL)
    wait_for_webhooks(shared_node, "meshpass-validator-istio-system")


def wait_for_webhooks(node, name):
    def policies():
        webhooks = node.cluster.get(f"{VALIDATORS}/{name}")["webhooks"]
        return {webhook["failurePolicy"] for webhook in webhooks}

    node.until(lambda: policies() == {"Fail"}, f"{name} to go to Fail")


def strict_namespace(name):
    labels = {"istio-injection": "enabled"}
    return [core("Namespace", name, None, labels), mtls("STRICT", namespace=name)]


def servers(namespace, **container):
    """One with each kind of sidecar."""
    made = (deployment(name, namespace, asked, **container) for name, asked in KINDS.items())
    return [*strict_namespace(namespace), *(item for items in made for item in items)]


def ready(node, namespace, *names):
    return [node.ready_pods(namespace, {"app": name})[0] for name in names]


def privileges(pod, container):
    """Of its first process: the user, the capabilities it could gain, and its root's mode."""
    text = pod.exec(container, "cat", "/proc/1/status", "/proc/1/mounts").stdout
    patterns = r"^Uid:\s(\d+)", r"^CapBnd:\s0*(\w+)", r"^overlay / overlay (r.)"
    return tuple(re.search(pattern, text, re.MULTILINE)[1] for pattern in patterns)


def test_istiod_runs_as_the_chart_says_and_judges_resources_through_its_service(node):
    for istiod in node.ready_pods("istio-system", {"istio.io/rev": "default"}, count=2):
        user = str(istiod.spec["securityContext"]["runAsUser"])
        assert privileges(istiod, "discovery") == (user, "0", "ro")
        assert istiod.events == ["discovery runs"]
        assert "forbidden" not in istiod.log("discovery")

    bad = json.dumps(mtls("STRIKT", namespace="default"))
    refusal = node.run("kubectl", "apply", "-f", "-", stdin=bad, check=False).stderr

    assert re.search(r"denied the request: .*spec\.mtls\.mode", refusal)


def test_injected_pods_talk_mutual_tls_and_a_plain_caller_is_refused(node):
    node.apply(*servers("talk"), *deployment("plain", "default"))
    native, classic = ready(node, "talk", *KINDS)
    (plain,) = ready(node, "default", "plain")

    node.until(lambda: call(native, "http://classic") == Answer(200, identity(native)))
    node.until(lambda: call(classic, "http://native") == Answer(200, identity(classic)))
    assert [item["name"] for item in native.spec["containers"]] == ["app"]
    assert [item["name"] for item in classic.spec["containers"]] == ["istio-proxy", "app"]
    assert list(plain.containers) == ["app"]
    for server in (native, classic):
        assert privileges(server, "istio-proxy") == ("1337", "0", "ro")
        assert call(plain, f"http://{server.address}:8080") == Answer(0)

    node.apply(mtls("PERMISSIVE", namespace="talk"))

    for name in KINDS:
        node.until(lambda name=name: call(plain, f"http://{name}.talk") == Answer(200, None))


def test_metrics_name_deployments_in_other_namespaces(node):
    node.apply(*deployment("plain", "default"), *servers("talk"), *strict_namespace("ask"))
    node.apply(*deployment("web", "ask"), service("empty", "talk"))
    (web,), (native,) = ready(node, "ask", "web"), ready(node, "talk", "native")

    def counted_by(pod):
        page = pod.exec("app", "curl", "-s", "localhost:15020/metrics").stdout
        series = re.findall(r"^istio_requests_total{(.*)}", page, re.MULTILINE)
        names = ("source_workload", "source_workload_namespace", "destination_workload")
        names += ("destination_workload_namespace", "destination_service_namespace")
        found = (dict(re.findall(r'(\w+)="(.*?)"', labels)) for labels in series)
        return {" ".join(labels[name] for name in names) for labels in found}

    def is_counted(host, expected, *reporters):
        call(web, f"http://{host}")
        return all(f"web ask {expected}" in counted_by(pod) for pod in reporters)

    node.until(lambda: is_counted("native.talk", "native talk talk", web, native))
    node.until(lambda: is_counted("plain.default", "plain default default", web))
    # Kiali finds another namespace's failed calls by these unknowns.
    node.until(lambda: is_counted("empty.talk", "unknown unknown talk", web))


def test_the_tutorial_secures_an_application(node):
    def calls():
        return node.run("sh", "-c", CALLS, check=False).stdout

    steps = zip((DEPLOY, REQUIRE_MTLS, ALLOW_ONE), blocks(TUTORIAL, language="text"), strict=True)
    for commands, shown in steps:
        node.run("sh", "-ec", commands)
        node.until(lambda shown=shown: calls() == shown, shown)


def test_a_pod_starts_after_its_proxy_is_probed_through_it_and_ends_cleanly(node):
    probes = {
        "startupProbe": {"tcpSocket": {"port": 8080}, "failureThreshold": 30},
        "livenessProbe": {"httpGet": {"port": 8080, "path": "/alive"}},
        "readinessProbe": {"httpGet": {"port": "http", "path": "/ready"}, "periodSeconds": 1},
    }
    command = ["sh", "-c", f"{ASK_THE_PROXY}; mkdir /tmp/failing; exec application"]
    node.apply(*servers("life", command=command, **probes))
    native, classic = pods = ready(node, "life", *KINDS)

    # Under STRICT, only the agent can take the kubelet's plain probe to the application.
    assert [pod.log("app") for pod in pods] == ["the proxy says 200"] * 2
    for pod in pods:
        pod.exec("app", "touch", "/tmp/failing/ready")
    node.until(lambda: not any(pod.containers["app"].is_ready for pod in pods), "probes to fail")
    for pod in pods:
        pod.exec("app", "rm", "/tmp/failing/ready")
    ready(node, "life", *KINDS)

    node.run("kubectl", "delete", "deployments", "--all", "--cascade=foreground", "-n", "life")

    assert [event for event in native.events if "preStop" not in event] == [
        *("istio-init runs", "istio-init exits 0", "istio-proxy runs", "app runs"),
        *("app gets SIGTERM", "app exits 0", "istio-proxy gets SIGTERM", "istio-proxy exits 0"),
    ]
    assert "istio-proxy preStop fails" not in native.events
    assert classic.events[2:5] == ["istio-proxy runs", "istio-proxy postStart passes", "app runs"]
    assert (classic.phase, classic.containers["istio-proxy"].starts) == ("Succeeded", 1)


def test_jobs_call_the_mesh_and_finish(node):
    work = "curl -sf --retry 60 --retry-delay 1 --retry-all-errors http://api"
    quit_proxy = "curl -s -o /dev/null -X POST localhost:15020/quitquitquit"
    node.apply(
        *strict_namespace("jobs"),
        *deployment("api", "jobs"),
        *job("native", "jobs", NATIVE, command=["sh", "-c", work]),
        *job("classic", "jobs", CLASSIC, command=["sh", "-c", f"{work} && {quit_proxy}"]),
    )

    node.run(
        "kubectl", "wait", "jobs", "--all", "--for=condition=Complete", "--timeout=90s", "-njobs"
    )

    for name in KINDS:
        (pod,) = node.pods_of("jobs", {"app": name})
        log = node.run("kubectl", "logs", pod.name, "-c", "app", "-n", "jobs").stdout
        assert caller_in(log) == identity(pod)
        # A classic sidecar is told to quit by the application, so either may exit first.
        assert {"app exits 0", "istio-proxy exits 0"} <= set(pod.events)
        assert name == "classic" or pod.events[-1] == "istio-proxy exits 0"


def test_grpc_programs_talk_mutual_tls_with_what_the_grpc_agent_template_gives_them(node):
    proxyless = {"inject.istio.io/templates": "grpc-agent"}
    serve, ask = (
        ["/opt/venv/bin/python", "-c", (EXAMPLES / f"proxyless_{side}.py").read_text()]
        for side in ("server", "client")
    )
    node.apply(
        *strict_namespace("grpc"),
        *deployment("api", "grpc", proxyless, command=[*serve, "0.0.0.0:8080"]),
        *deployment("web", "grpc", proxyless),
    )
    _, web = ready(node, "grpc", "api", "web")

    node.until(lambda: web.exec("app", *ask, "api:80").stdout.strip() == identity(web))

    assert set(web.containers) == {"istio-proxy", "app"}
    assert web.exec("istio-proxy", "cat", "/proc/1/task/1/children").stdout == ""  # no Envoy


def test_the_gateway_guide_lets_https_in_and_a_rollout_fails_no_request(node):
    guide = (chart.ROOT / "docs/reference/gateways.md").read_text()
    resources, commands, _ = re.findall(r"```\w+\n(.*?)```", guide, re.DOTALL)
    files = pki.Authority().leaf("shop.example.com").write(node.folder / "public")
    commands = commands.replace("=chain", f"={files}/cert-chain").replace("=key", f"={files}/key")
    node.apply(*strict_namespace("shop"), *deployment("productpage", "shop"))
    node.run("kubectl", "apply", "-f", "-", stdin=resources)
    node.run("sh", "-ec", f"{commands.strip()} --set gateways.ingressgateway.replicas=1")
    name = "meshpass-ingressgateway"
    (old,) = ready(node, "istio-ingress", name)
    service = node.cluster.get(f"/api/v1/namespaces/istio-ingress/services/{name}")

    def visit(scheme="https"):
        route = ("--connect-to", f"::{service['spec']['clusterIP']}:")
        trust = ("--cacert", files / "root-cert.pem")
        url = f"{scheme}://shop.example.com/"
        return node.run("curl", "-sSLf", "-m15", *route, *trust, url, check=False)

    node.until(lambda: visit().returncode == 0, "a request from outside")
    assert caller_in(visit("http").stdout) == identity(old)
    assert privileges(old, "istio-proxy") == ("1337", "0", "ro")
    with traffic(lambda: visit().stderr) as errors:
        node.run("kubectl", "rollout", "restart", "deployment", name, "-n", "istio-ingress")
        node.until(lambda: old.phase == "Succeeded", "the old gateway to end")
    assert set(errors) == {""}


def test_the_gateway_api_guide_leads_to_a_200_and_leaves_nothing_behind(node):
    _install, create, visit, remove = blocks("guides/gateway-api.md")
    install_gateway_crds(node.cluster)
    node.apply(*strict_namespace("shop"), *deployment("productpage", "shop"))

    node.run("sh", "-ec", create)

    (gateway,) = node.ready_pods("shop", {GATEWAY_NAME: "edge"})
    body = node.until(lambda: node.run("sh", "-ec", visit, check=False).stdout, "a 200")
    assert caller_in(body) == identity(gateway)
    assert privileges(gateway, "istio-proxy") == ("1337", "0", "ro")

    node.run("sh", "-ec", remove)

    left = ("kubectl", "get", "deployments,services,serviceaccounts", "-n", "shop", "-o", "name")
    node.until(lambda: "edge" not in node.run(*left).stdout, "the gateway's objects to go")


def test_a_deployment_of_ones_own_is_injected_as_a_gateway(node):
    asked = {"inject.istio.io/templates": "gateway"}
    account, _, own = deployment("edge", "own", asked)
    own["spec"]["template"]["spec"]["containers"] = [{"name": "istio-proxy", "image": "auto"}]
    gateway = edge.gateway(edge.server(80, "HTTP", "*") | {"bind": ""}, namespace="own")
    route = edge.bound("all", "*", namespace="own", gateways=["edge"], http=[edge.saying("hello")])
    node.apply(*strict_namespace("own"), account, own, gateway, route)

    (pod,) = ready(node, "own", "edge")

    assert list(pod.containers) == ["istio-proxy"]
    node.until(lambda: node.run("curl", "-s", pod.address, check=False).stdout == "hello")


def test_a_namespace_moves_to_a_second_revision_and_still_talks_to_the_first(node):
    node.apply(
        *(*strict_namespace("stays"), *deployment("teller", "stays")),
        *(*strict_namespace("moves"), *deployment("api", "moves")),
    )
    chart.install(node.cluster, release="next", revision="next", replicas=1)
    wait_for_webhooks(node, "meshpass-validator-next-istio-system")
    (teller,), (old,) = ready(node, "stays", "teller"), ready(node, "moves", "api")

    node.run("kubectl", "label", "namespace", "moves", "istio-injection-", "istio.io/rev=next")
    node.run("kubectl", "rollout", "restart", "deployment", "-n", "moves")
    node.until(lambda: old.phase == "Succeeded", "the old pod to end")

    (api,) = ready(node, "moves", "api")
    node.until(lambda: call(api, "http://teller.stays") == Answer(200, identity(api)))
    node.until(lambda: call(teller, "http://api.moves") == Answer(200, identity(teller)))
    (second,) = node.pods_of("istio-system", {"istio.io/rev": "next"})
    connected = re.findall(r"connected as (\S+)", second.log("discovery"))
    assert set(connected) == {identity(api)}
