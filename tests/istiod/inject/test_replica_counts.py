"""An autoscaler scales the Deployments, and then a stored revision is applied as by Helm."""

import json

import pytest

from meshpass_istiod.inject.registration import MUTATING
from meshpass_istiod.kube import kinds
from tests.support import chart
from tests.support.cluster import core
from tests.support.waiting import until

pytestmark = pytest.mark.system

SCALED = {"autoscaling": {"enabled": True}}


def test_a_rollback_neither_conflicts_with_an_autoscaler_nor_undoes_its_work(webhooks):
    cluster, name = webhooks.cluster, "MutatingWebhookConfiguration"
    *deployments, rendered = chart.render("Deployment", name, gateways={"edge": SCALED}, **SCALED)
    hook, reachable = rendered["webhooks"][-1], webhooks.hooks(MUTATING)[0]["clientConfig"]
    url = reachable["url"].replace("/inject", hook["clientConfig"]["service"]["path"])
    hook["clientConfig"] = reachable | {"url": url}
    cluster.apply(
        core(name, "counts", None, webhooks=[hook]) | {"apiVersion": MUTATING.api_version}
    )
    paths = [kinds.DEPLOYMENTS.path(chart.HOME, item["metadata"]["name"]) for item in deployments]

    def counts_after_applying(count):
        items = [item | {"spec": item["spec"] | {"replicas": count}} for item in deployments]
        text = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
        command = ("apply", "--server-side", "--field-manager=helm", "--validate=false", "-f-")
        chart.output_of("kubectl", *command, cluster=cluster, stdin=text)
        return [cluster.get(path)["spec"]["replicas"] for path in paths]

    def scale(path, query=""):
        return cluster.call("PATCH", f"{path}/scale{query}", {"spec": {"replicas": 5}})

    assert counts_after_applying(2) == [2, 2]
    until(lambda: "managedFields" not in scale(paths[0], "?dryRun=All")["metadata"])
    for path in paths:
        scale(path)

    assert counts_after_applying(2) == [5, 5]
    for item in deployments:  # as in a revision with no autoscaler
        del item["metadata"]["annotations"]
    assert counts_after_applying(3) == [3, 3]
