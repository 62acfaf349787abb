"""What is left of a rule that restricts traffic, when it is invalid or of another revision."""

import pytest
import yaml

from meshpass_istiod.config.destination_rule.spec import DestinationRule
from meshpass_istiod.config.mesh.settings import MeshConfig, parse_mesh_config
from meshpass_istiod.sources.files import FileRegistry
from tests.e2e.replicas.test_labels import of, served
from tests.istiod.check.checking import assert_says, lines
from tests.support import manifests
from tests.support.extensions import envoy_filter, patch, waived
from tests.support.manifests import manifest
from tests.support.programs import save
from tests.support.views import view_of

SIDECAR = """
apiVersion: networking.istio.io/v1
kind: Sidecar
metadata: {name: web, namespace: shop}
spec:
  workloadSelector: {labels: {app: web}}
  outboundTrafficPolicy: {mode: REGISTRY_ONLY}
  egress: [{hosts: [./*]}]
"""
INGRESS = "  ingress: [{port: {number: 80}, defaultEndpoint: '127.0.0.1:4180'}]\n"
OPEN = manifest("Sidecar", "default", outboundTrafficPolicy={"mode": "ALLOW_ANY"})
API = manifests.service("api", 80)


def loaded(folder, *texts):
    """By an istiod that has just started."""
    save(folder / "mesh.yaml", "---\n".join([*texts, yaml.safe_dump(API)]))
    registry = FileRegistry(folder)
    registry.load()
    return registry.config.value


def reach(config, app="web", namespace="shop", mesh=None):
    view = view_of(
        config, app, app, namespace=namespace, labels={"app": app}, captured=True, mesh=mesh
    )
    scope = view.outbound.scope
    outbound = "any" if scope.passes_unknown else "known" if scope.services else "none"
    return outbound + ", denied" * bool(
        view.authorization_filters.effective_policy.enforced("DENY")
    )


@pytest.mark.parametrize(
    ("right", "wrong", "neighbour"),
    [
        ("kind: Sidecar", "kind: Sidcar", "any"),
        ("kind: Sidecar", "kind: sidecars", "any"),
        ("kind: Sidecar", "", "any"),
        ("istio.io/v1", "istio.io/v2", "any"),
        ("networking.istio.io", "netwrking.itsio.io", "any"),
        ("apiVersion", "apiversion", "any"),
        ("spec:", "spce:", "any"),
        ("\n  outboundTrafficPolicy: {mode: REGISTRY_ONLY}\n  egress", "\negress", "any"),
        ("outboundTrafficPolicy", "outboundTraficPolicy", "any"),
        ("REGISTRY_ONLY", "REGISTRY-ONLY", "any"),
        ("./*", "api.shop.mesh", "any"),
        ("egress", "egres", "any"),
        (" {mode: REGISTRY_ONLY}", "", "any"),
        (" [{hosts: [./*]}]", "", "any"),
        (" {labels: {app: web}}", "", "none"),
        ("app: web", "app: ", "none"),
        ("workloadSelector", "workloadSelecter", "none"),
        ("workloadSelector", "selector", "none"),
        ("labels", "matchLabels", "none"),
        ("app: web", "app: web\u00a0", "none"),
    ],
)
def test_an_invalid_sidecar_closes_the_egress_of_what_it_selects(tmp_path, right, wrong, neighbour):
    text = SIDECAR.replace(right, wrong)
    config = loaded(tmp_path, yaml.safe_dump(OPEN), text)

    assert (reach(config), reach(config, "api"), reach(config, "web", "bank")) == (
        "none",
        neighbour,
        "any",
    )
    assert_says(lines(yaml.safe_load(text)), ("error", "traffic from the workloads", "is denied"))


@pytest.mark.parametrize(
    "ingress",
    [
        INGRESS.replace("ingress", "ingres"),
        INGRESS.replace("4180", "0"),
        INGRESS.replace("4180'", "4180', tls: {mode: MUTUAL}"),
    ],
)
def test_one_with_an_ingress_denies_its_callers_too(tmp_path, ingress):
    config = loaded(tmp_path, SIDECAR + ingress)

    assert (reach(config), reach(config, "api")) == ("none, denied", "any")


def test_an_invalid_default_yields_to_a_narrower_sidecar(tmp_path):
    default = manifest("Sidecar", "default", "istio-system", outboundTraficPolicy={})
    config = loaded(tmp_path, SIDECAR, yaml.safe_dump(default))

    assert (reach(config), reach(config, "web", "bank")) == ("known", "none")


@pytest.mark.parametrize(
    ("right", "wrong", "elsewhere"),
    [
        ("labels", "matchLabels", "any"),
        ("workloadSelector", "selector", "any"),
        (" {labels: {app: web}}", "", "none"),
    ],
)
def test_one_in_the_root_namespace_closes_others_only_if_it_may_be_the_default(
    tmp_path, right, wrong, elsewhere
):
    config = loaded(tmp_path, SIDECAR.replace("shop", "istio-system").replace(right, wrong))

    assert (reach(config, "web", "istio-system"), reach(config)) == ("none", elsewhere)


@pytest.mark.parametrize("mtls", [None, {"mode": None}])
def test_a_half_typed_peer_authentication_admits_no_plain_text(tmp_path, mtls):
    item = manifest("PeerAuthentication", "default", mtls=mtls)

    assert reach(loaded(tmp_path, yaml.safe_dump(item))) == "any, denied"


@pytest.mark.parametrize("text", [SIDECAR, yaml.safe_dump(envoy_filter(patch()))])
def test_one_whose_namespace_is_in_doubt_stops_its_file(tmp_path, text):
    assert loaded(tmp_path, text.replace("namespace", "namespce")) is None


def test_a_waiver_does_not_cover_a_copy_that_has_none(tmp_path):
    item = envoy_filter(patch())

    assert reach(loaded(tmp_path, yaml.safe_dump_all([waived(item), item]))) == "any, denied"


def test_another_revisions_sidecar_restricts_and_never_loosens():
    strict = of("old", yaml.safe_load(SIDECAR))
    own = yaml.safe_load(
        SIDECAR.replace("name: web", "name: z").replace("REGISTRY_ONLY", "ALLOW_ANY")
    )
    narrow = of("old", manifest("Sidecar", "a", egress=[{"hosts": ["~/*"]}], **OPEN["spec"]))
    closed_mesh = parse_mesh_config("outboundTrafficPolicy: {mode: REGISTRY_ONLY}", "mesh")[0]

    assert reach(served(API, strict, OPEN)) == "known"
    assert reach(served(API, strict, own)) == "any"
    assert reach(served(API, narrow), mesh=closed_mesh) == "none"
    assert reach(served(API, narrow, OPEN), mesh=MeshConfig()) == "any"
    assert reach(served(API, strict | {"spec": strict["spec"] | {"egres": []}})) == "none"


def test_a_rule_for_tls_outlasts_a_mistyped_kind_and_another_revisions_label(tmp_path):
    tls = {"tls": {"mode": "SIMPLE"}}
    rule = manifest("DestinationRule", "a", host="api.shop.mesh", trafficPolicy=tls)
    plain = of("old", manifest("DestinationRule", "b", host="web.shop.mesh"))

    for config in (
        loaded(tmp_path, yaml.safe_dump(rule | {"kind": "DestinationRul"})),
        served(of("old", rule), plain),
    ):
        [found] = config.all(DestinationRule)
        assert found.spec.traffic_policy.tls.mode == "SIMPLE"


def test_another_revisions_entry_for_tls_origination_has_no_endpoints():
    port = {"name": "http", "number": 80, "protocol": "HTTP"}
    https = {"name": "https", "number": 443, "protocol": "HTTPS"}
    entries = (
        manifest("ServiceEntry", name, hosts=[f"{name}.example"], ports=ports, resolution="DNS")
        for name, ports in (("plain", [port]), ("secure", [port | {"targetPort": 443}, https]))
    )

    [found] = served(*(of("old", item) for item in entries))

    assert (found.spec.hosts, found.spec.resolution) == (("secure.example",), "STATIC")
    assert ([item.number for item in found.spec.ports], found.spec.endpoints) == ([80], ())
