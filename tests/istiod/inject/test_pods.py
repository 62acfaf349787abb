"""What a pod has once the API server has admitted it."""

import json

import pytest

from meshpass._internal.settings import Layer
from meshpass_agent.capture.options import CaptureOptions
from meshpass_agent.settings.status import StatusSettings
from tests.istiod.inject.conftest import APP, IMAGE, containers_of, pod, proxy_of, variables_of
from tests.support.waiting import until

pytestmark = pytest.mark.system

CLASSIC = {"sidecar.istio.io/nativeSidecar": "false"}
SETUP = {"name": "setup", "image": "setup"}
TRAFFIC = "traffic.sidecar.istio.io/"
PROBED = APP | {
    "ports": [{"name": "web", "containerPort": 8080}],
    "readinessProbe": {"httpGet": {"path": "/$(HOME)", "port": "web", "scheme": "HTTPS"}},
    "livenessProbe": {"tcpSocket": {"port": 8081}, "timeoutSeconds": 7},
    "startupProbe": {"grpc": {"port": 8082, "service": "shop"}},
    "lifecycle": {
        "preStop": {"httpGet": {"path": "/bye", "port": 8080}},
        "postStart": {"exec": {"command": ["true"]}},
    },
}
TUNNEL = PROBED | {
    "name": "tunnel",
    "restartPolicy": "Always",
    "lifecycle": {"postStart": {"httpGet": {"port": 8080}}},
}


def order_of(item):
    spec = item["spec"]
    return [
        [part["name"] for part in spec.get(key, ())] for key in ("initContainers", "containers")
    ]


def capture_of(item, name="istio-init"):
    """As the agent reads the init container's arguments."""
    container = containers_of(item)[name]
    return CaptureOptions(container["args"][1:], variables_of(container))


def status_settings_of(item):
    """As the agent reads them, after the kubelet has undone the escapes."""
    given = variables_of(proxy_of(item)).items()
    return StatusSettings(Layer("", {key: (text or "").replace("$$", "$") for key, text in given}))


def test_a_native_sidecar_starts_before_every_other_container(webhooks):
    made = webhooks.admit(pod({"app": "web", "version": "v2"}, initContainers=[SETUP]))

    proxy = proxy_of(made)
    assert order_of(made) == [["istio-init", "istio-proxy", "setup"], ["app"]]
    assert (proxy["restartPolicy"], proxy["image"]) == ("Always", IMAGE)
    assert proxy["startupProbe"]["httpGet"]["port"] == 15021
    assert proxy["lifecycle"]["preStop"]["exec"]["command"][-2:] == ["POST", "drain"]
    assert made["metadata"]["labels"] == {
        "app": "web",
        "version": "v2",
        "security.istio.io/tlsMode": "istio",
        "service.istio.io/canonical-name": "web",
        "service.istio.io/canonical-revision": "v2",
    }
    status = json.loads(made["metadata"]["annotations"]["sidecar.istio.io/status"])
    assert (status["initContainers"], status["revision"]) == (order_of(made)[0][:2], "default")
    [token] = [item for item in made["spec"]["volumes"] if item["name"] == "istio-token"]
    assert token["projected"]["sources"][0]["serviceAccountToken"]["audience"] == "istio-ca"
    config = json.loads(variables_of(proxy)["PROXY_CONFIG"])
    assert config["discoveryAddress"] == "istiod.istio-system.svc:15012"


def test_a_classic_sidecar_holds_the_application_unless_the_pod_says_not_to(webhooks):
    eager = CLASSIC | {"proxy.istio.io/config": "holdApplicationUntilProxyStarts: false"}

    held = webhooks.admit(pod(None, CLASSIC, initContainers=[SETUP]))
    free = webhooks.admit(pod(None, eager))

    assert order_of(held) == [["setup", "istio-init"], ["istio-proxy", "app"]]
    assert proxy_of(held)["lifecycle"]["postStart"]["exec"]["command"][1] == "wait"
    assert held["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"] == "app"
    assert order_of(free) == [["istio-init"], ["app", "istio-proxy"]]
    assert "lifecycle" not in proxy_of(free)


def test_the_oldest_kubelet_decides_and_a_job_is_native_as_early_as_it_can_be(webhooks):
    def are_native():
        made = (webhooks.admit(pod(restartPolicy=policy)) for policy in ("Always", "Never"))
        return ["restartPolicy" in proxy_of(item) for item in made]

    try:
        webhooks.set_kubelet("v1.28.9-eks")
        until(lambda: are_native() == [False, False])
        [warning] = webhooks.warnings(pod(restartPolicy="Never"))
        assert "POST to localhost:15020/quitquitquit" in warning
        webhooks.set_kubelet("v1.32.1")
        until(lambda: are_native() == [False, True])
        assert "restartPolicy" in proxy_of(webhooks.admit(pod(initContainers=[TUNNEL])))
    finally:
        webhooks.set_kubelet(None)
        until(lambda: are_native() == [True, True])


def test_probes_and_hooks_go_through_the_agent(webhooks):
    made = webhooks.admit(pod(containers=[PROBED]))

    app, probes = containers_of(made)["app"], status_settings_of(made).app_probes
    handlers = [app[f"{kind}Probe"] for kind in ("readiness", "liveness", "startup")]
    handlers.append(app["lifecycle"]["preStop"])
    assert {(item["httpGet"]["port"], item["httpGet"]["scheme"]) for item in handlers} == {
        (15020, "HTTP")
    }
    ready, live, started, stopping = (probes[item["httpGet"]["path"]] for item in handlers)
    assert (ready.action.port, ready.action.path, ready.action.https) == (8080, "/$(HOME)", True)
    assert (live.action.port, live.timeout) == (8081, 7)
    assert (started.action.service, stopping.action.path) == ("shop", "/bye")
    assert app["lifecycle"]["postStart"] == PROBED["lifecycle"]["postStart"]


@pytest.mark.parametrize(
    "annotations",
    [{"sidecar.istio.io/rewriteAppHTTPProbers": "false"}, {"status.sidecar.istio.io/port": "0"}],
)
def test_probes_stay_where_the_pod_asks_for_that(webhooks, annotations):
    made = webhooks.admit(pod(None, annotations, [PROBED]))

    assert containers_of(made)["app"]["livenessProbe"]["tcpSocket"] == {"port": 8081}
    assert not status_settings_of(made).app_probes


@pytest.mark.parametrize(
    "annotations",
    [{}, CLASSIC, {"inject.istio.io/templates": "grpc-agent"}, {"prometheus.io/port": "9102"}],
)
def test_injecting_twice_changes_nothing(webhooks, annotations):
    once = webhooks.admit(pod(None, annotations, [PROBED], initContainers=[SETUP]))
    given = {name: once["metadata"][name] for name in ("labels", "annotations")}

    twice = webhooks.admit(pod(**given, **once["spec"]))

    assert twice["spec"] == once["spec"]
    assert {name: twice["metadata"][name] for name in given} == given


def test_a_container_that_is_added_later_has_its_probes_moved_too(webhooks):
    once = webhooks.admit(pod(containers=[PROBED]))
    once["spec"]["containers"].append(PROBED | {"name": "late", "ports": [{"containerPort": 1}]})

    twice = webhooks.admit(pod(None, once["metadata"]["annotations"], **once["spec"]))

    probes = status_settings_of(twice).app_probes
    assert probes["/app-health/app/readyz"].action.path == "/$(HOME)"
    assert probes["/app-health/late/livez"].action.port == 8081


def test_a_container_that_the_proxy_waits_for_does_not_wait_for_the_proxy(webhooks):
    def moved(annotations):
        made = webhooks.admit(pod(None, annotations, initContainers=[TUNNEL]))
        return {route.rpartition("/")[2] for route in status_settings_of(made).app_probes}

    assert moved(CLASSIC) == {"readyz", "livez"}
    assert moved({}) == {"readyz", "livez", "startupz", "poststartz"}


def test_the_proxy_may_be_declared_alone_or_in_the_other_list(webhooks):
    proxy = {"name": "istio-proxy", "image": "auto"}
    uncaptured = CLASSIC | {"sidecar.istio.io/interceptionMode": "NONE"}

    alone = webhooks.admit(pod(containers=[proxy]))
    moved = webhooks.admit(pod(None, uncaptured, initContainers=[proxy]))

    assert order_of(alone) == [["istio-init"], ["istio-proxy"]]
    assert order_of(moved) == [[], ["istio-proxy", "app"]]


def test_an_empty_annotation_is_unset_unless_it_is_a_list(webhooks):
    names = ("nativeSidecar", "rewriteAppHTTPProbers", "userVolume", "userVolumeMount", "proxyCPU")
    names += ("bootstrapOverride", "proxyImage", "logLevel", "componentLogLevel", "agentLogLevel")
    names += ("proxyCPULimit", "proxyMemory", "proxyMemoryLimit", "interceptionMode")
    empty = {f"sidecar.istio.io/{name}": "" for name in names}
    app = PROBED | {"lifecycle": {}}  # a hook's key differs from pod to pod

    usual, made = (webhooks.admit(pod(None, given, [app])) for given in ({}, empty))
    closed = webhooks.admit(pod(None, {f"{TRAFFIC}includeInboundPorts": ""}))

    for field in ("image", "args", "env", "resources", "restartPolicy"):
        assert proxy_of(made)[field] == proxy_of(usual)[field]
    assert len(made["spec"]["volumes"]) == len(usual["spec"]["volumes"])
    arguments = containers_of(closed)["istio-init"]["args"]
    assert arguments[arguments.index("-b") + 1] == ""


def test_a_copied_status_annotation_does_not_keep_the_sidecar_out(webhooks):
    assert proxy_of(webhooks.admit(pod(None, {"sidecar.istio.io/status": "{}"})))


def test_capture_follows_the_annotations_over_the_settings(webhooks):
    webhooks.configure(excludeOutboundPorts="5432", excludeIPRanges="10.9.0.0/16")
    annotations = {
        f"{TRAFFIC}includeInboundPorts": "80, 8080",
        f"{TRAFFIC}excludeInboundPorts": "9000",
        f"{TRAFFIC}excludeOutboundPorts": "3306",
        f"{TRAFFIC}includeOutboundIPRanges": "",
        "proxy.istio.io/config": "proxyMetadata: {ISTIO_META_DNS_CAPTURE: true}",
    }

    plain, annotated = (capture_of(webhooks.admit(pod(None, item))) for item in ({}, annotations))

    assert (plain.inbound_ports, plain.outbound_ranges, plain.redirect_dns) == (None, None, False)
    assert plain.excluded_inbound_ports == ("15090", "15021", "15020")
    assert plain.excluded_outbound_ports == ("5432",)
    assert (annotated.inbound_ports, annotated.outbound_ranges) == (("80", "8080"), ())
    assert annotated.excluded_inbound_ports == ("15090", "15021", "15020", "9000")
    assert (annotated.excluded_outbound_ports, annotated.redirect_dns) == (("3306",), True)
    assert [str(item) for item in annotated.excluded_outbound_ranges] == ["10.9.0.0/16"]


def test_no_capture_means_no_init_container(webhooks):
    made = webhooks.admit(pod(None, {"sidecar.istio.io/interceptionMode": "NONE"}))

    assert order_of(made) == [["istio-proxy"], ["app"]]
    assert variables_of(proxy_of(made))["ISTIO_META_INTERCEPTION_MODE"] == "NONE"


def test_resources_images_and_volumes_follow_the_annotations(webhooks):
    webhooks.configure(imagePullSecrets=["registry"], resources={"limits": {"cpu": 1}})
    annotations = {
        "sidecar.istio.io/proxyCPU": "3",
        "sidecar.istio.io/proxyMemoryLimit": "2Gi",
        "sidecar.istio.io/proxyImage": "registry.example.com/other:2",
        "sidecar.istio.io/logLevel": "debug",
        "sidecar.istio.io/userVolume": '{"certs": {"secret": {"secretName": "db"}}}',
        "sidecar.istio.io/userVolumeMount": '[{"name": "certs", "mountPath": "/etc/db"}]',
    }

    plain, made = (webhooks.admit(pod(None, item)) for item in ({}, annotations))

    proxy = proxy_of(made)
    assert proxy_of(plain)["resources"]["limits"] == {"cpu": "1"}
    assert proxy["resources"]["requests"]["cpu"] == "3"
    assert proxy["resources"]["limits"] == {"memory": "2Gi"}
    assert containers_of(made)["istio-init"]["image"] == proxy["image"] != IMAGE
    assert "--proxyLogLevel=debug" in proxy["args"]
    assert {"name": "certs", "mountPath": "/etc/db"} in proxy["volumeMounts"]
    assert made["spec"]["imagePullSecrets"] == [{"name": "registry"}]


def test_proxy_config_merges_the_meshs_and_the_pods(webhooks):
    defaults = {"concurrency": 2, "drainDuration": "9s", "proxyMetadata": {"A": "1", "B": "1"}}
    webhooks.configure({"defaultConfig": defaults})
    own = "\ufeffconcurrency: 4\r\nproxy_metadata:\r\n  B: 2"

    variables = variables_of(proxy_of(webhooks.admit(pod(None, {"proxy.istio.io/config": own}))))

    config = json.loads(variables["PROXY_CONFIG"])
    assert (config["concurrency"], config["drainDuration"]) == (4, "9s")
    assert (variables["A"], variables["B"]) == ("1", "2")


def test_a_pods_own_proxy_container_and_volume_adjust_ours(webhooks):
    own = {
        "name": "istio-proxy",
        "image": "auto",
        "env": [{"name": "TRUST_DOMAIN", "value": "other"}],
        "securityContext": {"runAsUser": 4000},
        "readinessProbe": {"exec": {"command": ["true"]}},
    }
    spire = {"name": "workload-socket", "csi": {"driver": "csi.spiffe.io"}}

    made = webhooks.admit(pod(containers=[APP, own], volumes=[spire]))

    proxy = proxy_of(made)
    assert order_of(made) == [["istio-init", "istio-proxy"], ["app"]]
    assert (proxy["image"], variables_of(proxy)["TRUST_DOMAIN"]) == (IMAGE, "other")
    assert proxy["securityContext"]["readOnlyRootFilesystem"]
    assert capture_of(made).proxy_users == ("4000",)
    assert [item for item in made["spec"]["volumes"] if item["name"] == spire["name"]] == [spire]


def test_prometheus_is_sent_to_the_agent_which_knows_the_applications_port(webhooks):
    own = {"prometheus.io/port": "9102", "prometheus.io/path": "/m"}

    made = webhooks.admit(pod(None, own))
    left = webhooks.admit(pod(None, own | {"prometheus.istio.io/merge-metrics": "false"}))

    assert made["metadata"]["annotations"]["prometheus.io/port"] == "15020"
    assert status_settings_of(made).scrape_targets == ((9102, "/m"),)
    assert left["metadata"]["annotations"].items() >= own.items()


def test_a_proxyless_pod_shares_the_bootstrap_and_is_not_captured(webhooks):
    made = webhooks.admit(pod(None, {"inject.istio.io/templates": "grpc-agent"}, [PROBED]))

    app = containers_of(made)["app"]
    assert order_of(made) == [["istio-proxy"], ["app"]]
    assert variables_of(proxy_of(made))["DISABLE_ENVOY"] == "true"
    assert variables_of(proxy_of(made))["PKCS8_KEY"] == "true"
    assert variables_of(app)["GRPC_XDS_BOOTSTRAP"] == "/etc/istio/proxy/grpc-bootstrap.json"
    assert "tcpSocket" in app["livenessProbe"]
    assert "security.istio.io/tlsMode" not in made["metadata"]["labels"]


@pytest.mark.parametrize(
    ("kind", "owner", "workload"),
    [
        ("ReplicaSet", "cart-5d4f", "cart"),
        ("Job", "sweep-29384756", "sweep"),
        ("Job", "x-1", "x-1"),
    ],
)
def test_the_workload_is_named_after_its_controller(webhooks, kind, owner, workload):
    given = pod({"pod-template-hash": "5d4f"})
    reference = {"apiVersion": "v1", "kind": kind, "name": owner, "uid": "1", "controller": True}
    given["metadata"] |= {"name": "", "generateName": f"{owner}-", "ownerReferences": [reference]}

    made = webhooks.admit(given)

    assert variables_of(proxy_of(made))["ISTIO_META_WORKLOAD_NAME"] == workload
    assert made["metadata"]["labels"]["service.istio.io/canonical-name"] == workload


def test_labels_selectors_and_policy_choose_in_istios_order(webhooks):
    def is_injected(labels=None, annotations=None, **spec):
        return bool(proxy_of(webhooks.admit(pod(labels, annotations, **spec))))

    switch, never, always = "sidecar.istio.io/inject", {"tier": "db"}, {"mesh": "yes"}
    selectors = {
        "neverInjectSelector": [{"matchLabels": never}, {}],
        "alwaysInjectSelector": [{"matchLabels": always}],
    }
    webhooks.configure(**selectors)
    assert is_injected()
    assert not is_injected(hostNetwork=True)
    assert not is_injected(None, {switch: "false"})
    assert is_injected({switch: "true"}, {switch: "false"})
    assert not is_injected(never | always)
    assert is_injected(never | {switch: "true"})

    webhooks.configure(policy="disabled", **selectors)
    assert (is_injected(), is_injected(always)) == (False, True)


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("sidecar.istio.io/proxyCPU", "lots", "a quantity"),
        ("sidecar.istio.io/interceptionMode", "TPROXY", "TPROXY is not supported"),
        ("sidecar.istio.io/nativeSidecar", "maybe", "true or false"),
        ("sidecar.istio.io/userVolume", "{", "truncated"),
        ("sidecar.istio.io/userVolume", "[{}]", "a name in each"),
        ("sidecar.istio.io/userVolume", '{"a": {"name": []}}', "a name in each"),
        ("sidecar.istio.io/userVolumeMount", '{"a": {}}', "mountPath"),
        (f"{TRAFFIC}excludeInboundPorts", "80 -j ACCEPT", "ports up to 65535"),
        (f"{TRAFFIC}excludeOutboundIPRanges", "*", "CIDR"),
        ("proxy.istio.io/config", "a: [", "not valid YAML"),
        ("proxy.istio.io/config", "statusPort: high", "statusPort"),
        ("proxy.istio.io/config", "proxyMetadata: [1]", "must map names"),
        ("inject.istio.io/templates", "spire", "exactly one of sidecar"),
        ("inject.istio.io/templates", "sidecar,gateway", "exactly one of sidecar"),
        ("inject.istio.io/templates", "sidecar,custom", "no template 'custom'"),
        ("inject.istio.io/templates", "grpc-agent,spire", "a proxyless pod lacks"),
    ],
)
def test_a_bad_annotation_is_refused_by_name(webhooks, name, value, words):
    refusal = webhooks.refusal(pod(None, {name: value}))

    assert name in refusal
    assert words in refusal


def test_what_would_go_wrong_in_silence_gets_a_warning(webhooks):
    typo = {f"{TRAFFIC}excludeInboundPort": "80"}

    warnings = webhooks.warnings(pod(None, typo, securityContext={"runAsUser": 1337}))

    assert warnings == [
        "the container app has the proxy's user or group, so its outbound traffic is not captured",
        f"the annotation {TRAFFIC}excludeInboundPort is unknown, and has no effect"
        f" (did you mean {TRAFFIC}excludeInboundPorts?)",
    ]


@pytest.mark.parametrize(
    ("name", "value"), [("sidecar.istio.io/inject", "True"), ("prometheus.io/port", "metrics")]
)
def test_a_slip_that_istio_lets_pass_gets_a_sidecar_and_a_warning(webhooks, name, value):
    made, [warning] = webhooks.admit(given := pod(None, {name: value})), webhooks.warnings(given)

    assert proxy_of(made)["image"] == IMAGE
    assert made["metadata"]["annotations"][name] == value
    assert f"{name} is {value!r}" in warning


def test_bad_settings_are_reported_and_the_last_good_ones_hold(webhooks):
    webhooks.set_config("version: 1\nimage: other\nexcludeIPRanges: everything\n")

    line = webhooks.istiod.wait_for_log("cannot use the injector's settings.*everything")

    assert "the ConfigMap istio-system/meshpass-injector: excludeIPRanges" in line
    assert proxy_of(webhooks.admit(pod()))["image"] == IMAGE
