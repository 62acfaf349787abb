"""What the chart makes of its values, with no cluster."""

import json

import pytest
import yaml

import meshpass
from meshpass._internal.program import CommandLine
from meshpass_istiod.config.mesh.settings import parse_mesh_config
from meshpass_istiod.inject.options import parse_options
from meshpass_istiod.settings.flags import add_flags
from tests.support import chart
from tests.support.node.downward import expand

ISTIOS_MESH = {"defaultConfig": {"discoveryAddress": "istiod.istio-system.svc:15012"}}
AWKWARD = [
    'a"\n---\nkind: Secret # {{ .Release.Name }}',
    "$(POD_NAME) $$ <no value>",
    *("no", "1e3", "010", "12:30", "null", "é😀\\"),
]


def named(items, kind, name):
    (found,) = (item for item in items if (item["kind"], item["metadata"]["name"]) == (kind, name))
    return found


def variables_in(pod):
    return {item["name"]: item.get("value") for item in pod["spec"]["containers"][0]["env"]}


@pytest.mark.system
def test_the_defaults_suit_istiod_and_name_this_version():
    items = chart.render()
    mesh, warnings = parse_mesh_config(named(items, "ConfigMap", "istio")["data"]["mesh"], "")
    options = parse_options(named(items, "ConfigMap", "meshpass-injector")["data"]["config"], "")

    assert (mesh.default_config.discovery_address, warnings) == (
        "istiod.istio-system.svc:15012",
        [],
    )
    assert options.image == f"registry.example.com/meshpass/sidecar:{meshpass.__version__}"
    assert [item["metadata"]["name"] for item in chart.render("Service")] == ["istiod"]


def test_each_value_is_in_the_schema_and_the_guide():
    values = yaml.safe_load((chart.CHART / "values.yaml").read_text())
    schema = json.loads((chart.CHART / "values.schema.json").read_text())["properties"]
    groups = {"crds", "validation", "machines", "oidc", "bundleEndpoint", "gatewayApi"}
    groups |= {"digests", "webhooks", "monitoring", "autoscaling"}
    names = set(values) - groups
    names |= {f"{group}.{name}" for group in groups for name in values[group]}
    guide = (chart.ROOT / "docs/reference/helm-chart.md").read_text()

    assert values.keys() == schema.keys() - {"global"}
    assert {name for name in names if f"`{name}`" not in guide} == set()


@pytest.mark.system
@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"replicaCount": 3}, "replicaCount"),
        ({"machines": {"hots": "a"}}, "hots"),
        ({"replicas": "3"}, "replicas"),
        ({"revision": "a\nb: c"}, "revision"),
        ({"revision": "default"}, "revision"),
        ({"machines": {"host": "mesh.example.com:15012"}}, "host"),
        ({"machines": {"host": "a,*.example.com"}}, "host"),
        ({"env": {"PILOT_CA_CERT_CONFIGMAP": "a"}}, "PILOT_CA_CERT_CONFIGMAP is set by the chart"),
        ({"podLabels": {"sidecar.istio.io/inject": "true"}}, "decides what selects"),
        ({"revision": "blue", "meshConfig": ISTIOS_MESH}, "names another istiod"),
        ({"oidc": {"issuer": "https://a,b/"}}, "issuer"),
        ({"podLabels": {"istio": "pilot"}}, "decides what selects"),
    ],
)
def test_a_bad_value_is_refused_by_name(values, said):
    done = chart.run("helm", "template", chart.CHART, "--values=-", stdin=json.dumps(values))

    assert (done.returncode, done.stdout) == (1, "")
    assert said in done.stderr


@pytest.mark.system
def test_text_stays_text_and_settings_pass_through():
    texts = {f"N{index}": text for index, text in enumerate(AWKWARD)}
    mesh = {"enableAutoMtls": False, "new": 10_000_000, "defaultConfig": {"proxyMetadata": texts}}
    items = chart.render(
        env=texts,
        extraArgs=AWKWARD,
        podAnnotations=texts,
        nodeSelector=texts,
        imagePullSecrets=AWKWARD,
        priorityClassName=AWKWARD[0],
        machines={"host": "no", "annotations": texts},
        meshConfig=mesh,
        injector={"env": texts, "rewriteAppHTTPProbe": False},
    )
    pod = named(items, "Deployment", "istiod")["spec"]["template"]
    arguments, variables = pod["spec"]["containers"][0]["args"], variables_in(pod)
    options = parse_options(named(items, "ConfigMap", "meshpass-injector")["data"]["config"], "")
    known = {"POD_NAME": "expanded"}

    assert {name: expand(variables[name], known) for name in texts} == texts
    assert [expand(word, known) for word in arguments[-len(AWKWARD) :]] == AWKWARD
    assert pod["metadata"]["annotations"].items() >= texts.items()
    assert (pod["spec"]["nodeSelector"], pod["spec"]["priorityClassName"]) == (texts, AWKWARD[0])
    assert [secret["name"] for secret in pod["spec"]["imagePullSecrets"]] == AWKWARD
    assert named(items, "Service", "meshpass-machines")["metadata"]["annotations"] == texts
    assert (options.env, options.rewrite_probes) == (texts, False)
    mesh["defaultConfig"]["discoveryAddress"] = "istiod.istio-system.svc:15012"
    given = yaml.safe_load(named(items, "ConfigMap", "istio")["data"]["mesh"])
    assert given == mesh | {"rootNamespace": "istio-system"}


@pytest.mark.system
@pytest.mark.parametrize(
    ("host", "address"),
    [("mesh.example.com", "mesh.example.com:31012"), ("2001:db8::1", "[2001:db8::1]:31012")],
)
def test_vms_get_one_port_under_a_name_in_the_certificate(host, address):
    machines = {"host": host, "port": 31012, "serviceType": "NodePort"}
    items = chart.render(revision="blue", machines=machines, env={"ISTIOD_CUSTOM_HOST": "more"})
    pod = named(items, "Deployment", "istiod-blue")["spec"]["template"]
    service = named(items, "Service", "meshpass-machines-blue")["spec"]

    assert [(port["nodePort"], port["targetPort"]) for port in service["ports"]] == [(31012, 15012)]
    assert service["selector"].items() <= pod["metadata"]["labels"].items()
    assert variables_in(pod)["ISTIOD_CUSTOM_HOST"] == f"istiod-blue.istio-system.svc,{host},more"
    assert named(items, "ConfigMap", "istio-blue")["data"]["machinesAddress"] == address


@pytest.mark.system
def test_oidc_discovery_and_the_bundle_endpoint_each_get_a_service_for_their_port_alone():
    issuer = "https://oidc.example:8443/mesh"
    items = chart.render(
        oidc={"issuer": issuer}, bundleEndpoint={"enabled": True, "tlsSecret": "web"}
    )
    pod = named(items, "Deployment", "istiod")["spec"]["template"]
    (container,), variables = pod["spec"]["containers"], variables_in(pod)
    add_flags(parser := CommandLine())
    flags = parser.parse_args(
        [x for x in container["args"] if x.startswith(("--oidc", "--bundle"))]
    )
    secrets = {x["name"]: x.get("secret", {}).get("secretName") for x in pod["spec"]["volumes"]}
    mounted = {x["mountPath"]: secrets[x["name"]] for x in container["volumeMounts"]}

    for name, address in (("oidc", flags.oidcAddr), ("bundle", flags.bundleEndpointAddr)):
        (port,) = named(items, "Service", f"meshpass-{name}")["spec"]["ports"]
        assert port["targetPort"] == address.port
    assert variables["MESHPASS_JWT_ISSUER"] == issuer
    assert variables["ISTIOD_CUSTOM_HOST"] == "istiod.istio-system.svc,oidc.example"
    assert mounted[str(flags.bundleEndpointKeyFile.parent)] == "web"


@pytest.mark.system
def test_values_reused_from_the_last_release_lack_those_two():
    assert chart.render(oidc=None, bundleEndpoint=None) == chart.render()


@pytest.mark.system
def test_nothing_of_istios_selects_a_revisions_pods():
    (deployment,) = chart.render("Deployment", **chart.ANY_RELEASE)
    labels = deployment["spec"]["template"]["metadata"]["labels"]

    for selector in ({"istio": "pilot"}, {"app": "istiod", "istio.io/rev": "default"}):
        assert not selector.items() <= labels.items()


@pytest.mark.system
def test_a_gateway_names_its_node_so_that_it_reaches_node_local_services():
    gateway = named(chart.render(gateways={"edge": {}}), "Deployment", "meshpass-edge")
    (container,) = gateway["spec"]["template"]["spec"]["containers"]

    sources = {item["name"]: item.get("valueFrom") for item in container["env"]}
    assert sources["ISTIO_META_NODE_NAME"] == {"fieldRef": {"fieldPath": "spec.nodeName"}}
