"""The table of kinds, and that `meshpass check` goes by it as the sources do."""

import re
from pathlib import Path

import pytest

from meshpass_istiod.check import run
from meshpass_istiod.check.inputs.inventory import Inventory
from meshpass_istiod.check.objects import CheckedObject
from meshpass_istiod.check.target import CheckTarget
from meshpass_istiod.config import kinds
from meshpass_istiod.config.resources import Key
from meshpass_istiod.config.validation import Manifest
from tests.istiod.check.checking import gateway, mesh_map
from tests.support.manifests import manifest

WEBHOOK = Path(__file__).parents[3] / "deploy/helm/meshpass/templates/validation-webhook.yaml"


def test_the_webhook_is_asked_about_every_group():
    [listed] = re.findall(r"apiGroups: \[(.*)\]", WEBHOOK.read_text())

    assert set(listed.split(", ")) == kinds.GROUPS


def test_a_key_has_its_group_even_if_that_is_mistyped():
    istios = Manifest(gateway("*")).key()
    mistyped = Manifest(gateway("*") | {"apiVersion": "networking.isto.io/v1"}).key()

    assert istios == mistyped == Key("Gateway", "shop", "edge", "networking.istio.io")
    assert str(istios) == "Gateway shop/edge"


@pytest.mark.parametrize(
    ("kind", "spec", "is_hidden"),
    [
        ("Telemetry", {"tracing": [{"providers": [{"name": "absent"}]}]}, True),
        ("Telemetry", {"mistyped": 1}, True),
        ("VirtualService", {"mistyped": 1}, True),
        ("Sidecar", {"mistyped": 1}, False),
        ("AuthorizationPolicy", {"mistyped": 1}, False),
        ("WorkloadEntry", {"mistyped": 1}, False),
    ],
)
def test_check_does_not_report_what_discovery_selectors_hide(monkeypatch, kind, spec, is_hidden):
    cluster = Inventory(is_cluster=True)
    settings = mesh_map(discoverySelectors=[{"matchLabels": {"mesh": "yes"}}])
    cluster.add_other(CheckedObject(Key("ConfigMap", "istio-system", "istio"), settings))
    for name, labels in (("seen", {"mesh": "yes"}), ("hidden", {})):
        namespace = {"metadata": {"labels": labels}}
        cluster.add_other(CheckedObject(Key("Namespace", "", name), namespace))
        item = manifest(kind, "a", name, **spec)
        cluster.resources.append(CheckedObject(Manifest(item).key(), item))

    async def read_cluster(*_):
        return cluster

    monkeypatch.setattr(run, "read_cluster", read_cluster)
    target = CheckTarget("istio-system", "default", None, None, lambda *_: ())
    found = run.check([], "default", "a context", target).problems

    reported = {item.resource.namespace for item in found}
    assert reported == ({"seen"} if is_hidden else {"seen", "hidden"})
