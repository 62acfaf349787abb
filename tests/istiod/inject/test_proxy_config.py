"""The ProxyConfig kind, in injected pods, in deployed gateways and in `meshpass check`."""

import json
from contextlib import contextmanager

import pytest

from meshpass_istiod.config.proxy_config import AppliedProxyConfigs
from meshpass_istiod.config.resources import Config
from meshpass_istiod.kube import kinds
from meshpass_istiod.kube.objects import VARIABLES_MAP
from meshpass_istiod.sources.parsing import parse_cluster_object
from tests.istiod.check.checking import assert_says, lines
from tests.istiod.check.test_upgrade import under
from tests.istiod.inject.conftest import containers_of, pod, proxy_of, variables_of
from tests.support.cluster import core
from tests.support.manifests import manifest
from tests.support.node import downward
from tests.support.waiting import until

WEB = {"matchLabels": {"app": "web"}}


def proxy_config(name, namespace="shop", variables="", **spec):
    """Each letter of `variables` is a variable whose value is the resource's name."""
    spec.setdefault("environmentVariables", dict.fromkeys(variables, name))
    item = manifest("ProxyConfig", name, namespace, **spec)
    return item | {"apiVersion": "networking.istio.io/v1beta1"}


def stored(cluster, namespace="shop"):
    return (cluster.get(kinds.CONFIG_MAPS.path(namespace, VARIABLES_MAP)) or {}).get("data", {})


def as_started(webhooks, made, container="istio-proxy"):
    """The variables that a kubelet gives the container."""
    data = stored(webhooks.cluster, made["metadata"]["namespace"])
    made["status"] |= {"podIP": "10.1.0.2", "hostIP": "10.0.0.1"}
    made["spec"]["nodeName"] = "node"

    def look_up(reference):
        assert reference.keys() == {"name", "key"}
        return data.get(reference["key"], "missing") if reference["name"] == VARIABLES_MAP else None

    return downward.variables_of(made, containers_of(made)[container], {}, look_up)


@contextmanager
def applied(webhooks, *items):
    webhooks.cluster.apply(*items)
    try:
        yield
    finally:
        for item in items:
            webhooks.cluster.delete(item)
    until(lambda: VARIABLES_MAP not in json.dumps(webhooks.admit(pod({"app": "web"}))))


@pytest.mark.system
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
        variables = as_started(webhooks, webhooks.admit(annotated))
        return [variables[name] for name in "ABCDE"]

    with applied(webhooks, *items):
        until(lambda: sources() == ["default", "mesh", "namespace", "pod", "workload"])
        assert "--concurrency=0" in proxy_of(webhooks.admit(annotated))["args"]
        other = as_started(webhooks, webhooks.admit(pod()))
        assert (other["E"], json.loads(other["PROXY_CONFIG"])["concurrency"]) == ("namespace", 3)
        until(lambda: set(stored(webhooks.cluster, "default").values()) == {"mesh"})
        assert "elsewhere" not in stored(webhooks.cluster).values()
    until(lambda: sources() == ["default", "default", "default", "pod", "pod"])


@pytest.mark.system
def test_the_webhooks_answer_has_no_value_and_the_pod_gets_each(webhooks):
    values = {
        "TOKEN": 'private "$(one)" $$',
        "COLLECTOR": "http://private@$(HOST_IP):4317/private",
        "ISTIO_META_TLS_CLIENT_KEY": "/private/key.pem",
        "ISTIO_DUAL_STACK": "private",
        "ISTIO_META_DNS_CAPTURE": "true",
    }
    expected = values | {"COLLECTOR": "http://private@10.0.0.1:4317/private", "WIDE": "private"}
    wide = proxy_config("wide", "istio-system", environmentVariables={"WIDE": "private"})

    def is_given():
        return as_started(webhooks, webhooks.admit(pod())).items() >= expected.items()

    with applied(webhooks, wide, proxy_config("own", environmentVariables=values)):
        until(is_given)
        made = webhooks.admit(pod())

        assert "private" not in json.dumps(made)
        assert variables_of(proxy_of(made))["ISTIO_META_DNS_CAPTURE"] == "true"  # for Istio's CNI
        assert as_started(webhooks, made, "istio-init")["TOKEN"] == values["TOKEN"]
        metadata = json.loads(as_started(webhooks, made)["PROXY_CONFIG"])["proxyMetadata"]
        assert metadata["ISTIO_META_TLS_CLIENT_KEY"] == "/private/key.pem"

        webhooks.cluster.delete(core("ConfigMap", VARIABLES_MAP, "shop"))
        until(is_given)


def test_the_oldest_of_a_level_applies():
    def made(name, year, **spec):
        item = proxy_config(name, **spec)
        item["metadata"]["creationTimestamp"] = f"{year}-01-01T00:00:00Z"
        return parse_cluster_object(item).resource

    wide, narrow = made("b", 2020), made("d", 2020, selector=WEB)
    every = Config([made("a", 2021), wide, made("c", 2021, selector=WEB), narrow])

    assert AppliedProxyConfigs.among(every, "root", "shop", {"app": "web"}) == (None, wide, narrow)


@pytest.mark.system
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
