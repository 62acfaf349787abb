"""Policies whose targets are Gateways, also on a proxy that a Gateway binds to by address."""

import pytest

from meshpass_istiod.config.resources import Config
from meshpass_istiod.config.validation import Manifest
from meshpass_istiod.sources.parsing import parse_manifest
from tests.istiod.translate.authz.issuers import LOGIN
from tests.istiod.translate.gateway_api.gateways import GROUP, OWN_PODS, gateway, listener
from tests.istiod.translate.routes.gateway_api import service
from tests.support.manifests import manifest
from tests.support.views import view_of

PROXY = {"app": "proxy"}
SERVICE = service("proxy", 80, 81, workloadSelector={"labels": PROXY})


def bound(name="edge", port=80):
    addresses = [{"type": "Hostname", "value": "proxy"}]
    return gateway(listener("http", port), name=name, addresses=addresses)


def targeting(kind, *names, of="Gateway", namespace="shop", **spec):
    targets = [{"group": GROUP, "kind": of, "name": name} for name in names]
    item = manifest(kind, "-".join(names), namespace, targetRefs=targets, **spec)
    versions = {
        "Telemetry": "telemetry.istio.io/v1",
        "EnvoyFilter": "networking.istio.io/v1alpha3",
        "WasmPlugin": "extensions.istio.io/v1alpha1",
    }
    return item | {"apiVersion": versions.get(kind, item["apiVersion"])}


def in_force(*objects):
    """An invalid resource gives its placeholder."""
    parsed = [parse_manifest(item, item.key()) for item in map(Manifest, objects)]
    return Config(filter(None, (item.resource or item.deny_placeholder for item in parsed)))


def view(*objects, labels=PROXY):
    return view_of(in_force(SERVICE, *objects), labels=labels, is_gateway=True)


def is_affected(found):
    policy = found.authorization_filters.effective_policy
    return bool(policy.policies or policy.issuers or found.telemetry_config)


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        ("AuthorizationPolicy", {"action": "DENY", "rules": [{}]}),
        ("AuthorizationPolicy", {"action": "DENYY"}),
        ("RequestAuthentication", {"jwtRules": [LOGIN.rule()]}),
        ("Telemetry", {"accessLogging": [{"providers": [{"name": "envoy"}]}]}),
        ("EnvoyFilter", {"configPatches": [{"applyTo": "HTTP_FILTER", "patch": {}}]}),
        ("WasmPlugin", {"phase": "AUTHN"}),
    ],
)
def test_each_kind_applies_to_the_proxies_of_its_target_alone(kind, spec):
    own, by_name = gateway(listener("http")), targeting(kind, "edge", **spec)
    by_class = targeting(kind, "meshpass", of="GatewayClass", namespace="istio-system", **spec)

    for policy in (by_name, by_class):
        assert is_affected(view(own, policy, labels=OWN_PODS))
        assert is_affected(view(bound(), policy))
        assert not is_affected(view(own, policy))
    assert not is_affected(view(bound("other"), by_name))
    assert not is_affected(view(bound(), targeting(kind, "edge", namespace="istio-system", **spec)))


def test_one_gateways_allow_admits_nobody_to_another_on_the_same_proxy():
    def admitted(*policies):
        found = view(bound("a"), bound("b", 81), *policies)
        allowing = found.authorization_filters.effective_policy.enforced("ALLOW")
        return [item.name for item in allowing if item.rules], bool(allowing), bool(found.warnings)

    a, b, both = (targeting("AuthorizationPolicy", *x, rules=[{}]) for x in ("a", "b", "ab"))

    assert admitted(a, b) == ([], True, True)
    assert admitted(a, b, both) == (["a-b"], True, True)
    assert admitted(both) == (["a-b"], True, False)
