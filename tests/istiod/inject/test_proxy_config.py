"""The ProxyConfig kind, in injected pods, in deployed gateways and in `meshpass check`."""

import json

import pytest

from meshpass_istiod.config.proxy_config import AppliedProxyConfigs
from meshpass_istiod.config.resources import Config
from meshpass_istiod.sources.parsing import parse_cluster_object
from tests.istiod.check.checking import assert_says, lines
from tests.istiod.check.test_upgrade import under
from tests.istiod.inject.conftest import pod, proxy_of, variables_of
from tests.support.manifests import manifest
from tests.support.waiting import until

WEB = {"matchLabels": {"app": "web"}}


def proxy_config(name, namespace="shop", variables="", **spec):
    """Each letter of `variables` is a variable whose value is the resource's name."""
    spec.setdefault("environmentVariables", dict.fromkeys(variables, name))
    item = manifest("ProxyConfig", name, namespace, **spec)
    return item | {"apiVersion": "networking.istio.io/v1beta1"}


def test_the_narrower_source_wins_until_it_is_deleted(webhooks):
    webhooks.configure({"defaultConfig": {"proxyMetadata": dict.fromkeys("ABCDE", "default")}})
    own = {"concurrency": 1, "proxyMetadata": dict.fromkeys("DE", "pod")}
    annotated = pod({"app": "web"}, {"proxy.istio.io/config": json.dumps(own)})
    items = [
        proxy_config("mesh", "istio-system", "BCDE", concurrency=3),
        proxy_config("namespace", "shop", "CDE"),
        proxy_config("elsewhere", "istio-system", "ABCDE", selector=WEB),
        proxy_config("workload", "shop", "E", selector=WEB, concurrency=0),
    ]

    def sources():
        variables = variables_of(proxy_of(webhooks.admit(annotated)))
        return [variables[name] for name in "ABCDE"]

    webhooks.cluster.apply(*items)
    try:
        until(lambda: sources() == ["default", "mesh", "namespace", "pod", "workload"])
        assert "--concurrency=0" in proxy_of(webhooks.admit(annotated))["args"]
        other = variables_of(proxy_of(webhooks.admit(pod())))
        assert (other["E"], json.loads(other["PROXY_CONFIG"])["concurrency"]) == ("namespace", 3)
    finally:
        for item in items:
            webhooks.cluster.delete(item)
    until(lambda: sources() == ["default", "default", "default", "pod", "pod"])


def test_the_oldest_of_a_level_applies():
    def made(name, year, **spec):
        item = proxy_config(name, **spec)
        item["metadata"]["creationTimestamp"] = f"{year}-01-01T00:00:00Z"
        return parse_cluster_object(item).resource

    wide, narrow = made("b", 2020), made("d", 2020, selector=WEB)
    every = Config([made("a", 2021), wide, made("c", 2021, selector=WEB), narrow])

    assert AppliedProxyConfigs.among(every, "root", "shop", {"app": "web"}) == (None, wide, narrow)


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ({"concurrency": -1}, "spec.concurrency"),
        ({"environmentVariables": {"A=B": "c"}}, "'A=B' is not a variable's name"),
    ],
)
def test_the_webhook_refuses_what_would_stop_pods(webhooks, spec, said):
    assert said in webhooks.refusal(proxy_config("bad", **spec))


def test_check_asks_the_agent_and_warns_before_an_upgrade():
    faulty = proxy_config("a", environmentVariables={"SECRET_TTL": "x"}, image={"imageType": "a"})

    assert_says(
        lines(faulty),
        ("error", "environmentVariables.SECRET_TTL", "would not start"),
        ("warning", "spec.image", "no effect"),
    )
    assert_says(under("0.1.0", proxy_config("a")), ("warning", "will apply to new pods"))
    assert under("0.2.0", proxy_config("a")) == []
