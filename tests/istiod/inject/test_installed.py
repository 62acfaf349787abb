"""Which labels the chart's webhooks serve, as `meshpass check` and `meshpass status` see it."""

import pytest

from meshpass_istiod.config.diagnostics import Code
from meshpass_istiod.inject.installed import Injectors, InstalledInjector
from tests.support import chart

pytestmark = pytest.mark.system

REVISION, INJECTION, INJECT = "istio.io/rev", "istio-injection", "sidecar.istio.io/inject"
MISSING, SHARED = [Code.INJECTOR_MISSING], [Code.INJECTION_WARNING]


def release(revision, *tags):
    (item,) = chart.render("MutatingWebhookConfiguration", revision=revision, revisionTags=tags)
    return item


def injectors(*items):
    return Injectors(map(InstalledInjector.of, items))


def codes(found, of_namespace, of_pod, name="shop"):
    problems = found.namespace_problems(name, of_namespace)
    return [x.code for x in (*problems, *found.pod_problems(name, of_namespace, of_pod))]


@pytest.mark.parametrize(
    ("of_namespace", "of_pod", "without_tags"),
    [
        ({INJECTION: "enabled"}, {}, MISSING),
        ({INJECTION: "enabled", REVISION: "blue"}, {REVISION: "blue"}, MISSING),
        ({REVISION: "default"}, {}, MISSING),
        ({REVISION: "stable"}, {}, MISSING),
        ({}, {INJECT: "true"}, MISSING),
        ({}, {REVISION: "stable"}, MISSING),
        ({}, {}, []),
        ({REVISION: "blue"}, {REVISION: "gone"}, []),
        ({}, {INJECT: "true", REVISION: "blue"}, []),
        ({}, {INJECT: "false", REVISION: "gone"}, []),
        ({INJECTION: "disabled", REVISION: "gone"}, {INJECT: "true"}, []),
    ],
)
def test_a_label_needs_a_revision_or_a_tag(of_namespace, of_pod, without_tags):
    tagged = release("blue", "default", "stable")

    assert codes(injectors(release("blue")), of_namespace, of_pod) == without_tags
    assert codes(injectors(tagged), of_namespace, of_pod) == []
    assert codes(injectors(), of_namespace, of_pod, "kube-system") == []


def test_istios_injector_counts_and_another_products_webhook_does_not():
    def other(name):
        metadata = {"name": "istio", "labels": {REVISION: "1-29"}}
        return {"metadata": metadata, "webhooks": [{"name": name}]}

    istios, enabled = other("namespace.sidecar-injector.istio.io"), {INJECTION: "enabled"}
    both = injectors(release("blue", "default", "stable"), istios)

    assert codes(injectors(other("mutate.example.com")), enabled, {}) == MISSING
    assert codes(injectors(istios), enabled, {}) == []
    assert codes(both, enabled, {}) == SHARED
    assert both.revision_behind("default") == "1-29"
