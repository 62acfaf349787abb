"""Runs the command in this process, which is quick."""

import json

import yaml
from typer.testing import CliRunner

from meshpass_cli.main import app
from tests.support.cluster import core
from tests.support.manifests import manifest


def invoke(*arguments, stdin=None):
    return CliRunner().invoke(app, ["check", *map(str, arguments)], stdin, catch_exceptions=False)


def report(*arguments, stdin=None):
    result = invoke("--json", *arguments, stdin=stdin)
    return json.loads(result.stdout) | {"status": result.exit_code}


def lines(*objects, options=("-",)):
    """Each finding as a pipe gets it, without its place."""
    output = invoke(*options, stdin=yaml.safe_dump_all(objects)).stdout
    return [line.partition(": ")[2] for line in output.splitlines()[:-1]]


def assert_says(found, *expected):
    """Each finding has all the words of one expectation, and none is left over."""
    left = list(found)
    for words in expected:
        matching = [line for line in left if all(word in line for word in words)]
        assert matching, (words, found)
        left.remove(matching[0])
    assert left == []


def route(name="web", namespace="shop", hosts=None, gateways=(), **destination):
    http = [{"route": [{"destination": {"host": "web"} | destination}]}]
    spec = {"hosts": hosts or [name], "gateways": list(gateways), "http": http}
    return manifest("VirtualService", name, namespace, **spec)


def rule(*subsets, namespace="shop", host="web", **spec):
    listed = [{"name": name, "labels": {"version": name}} for name in subsets]
    return manifest("DestinationRule", "web", namespace, host=host, subsets=listed, **spec)


def gateway(*hosts, name="edge", protocol="HTTP", **server):
    server |= {"port": {"number": 80, "name": "main", "protocol": protocol}, "hosts": list(hosts)}
    return manifest("Gateway", name, selector={"istio": "edge"}, servers=[server])


def allowing(**source):
    return manifest("AuthorizationPolicy", "callers", rules=[{"from": [{"source": source}]}])


def deployment(name="web", namespace="shop", labels=None, annotations=None, **pod):
    labels = labels or {"app": name, "version": "v1"}
    pod = {"serviceAccountName": name, "containers": [{"name": "app", "image": "app"}]} | pod
    template = {"metadata": {"labels": labels, "annotations": annotations or {}}, "spec": pod}
    spec = {"selector": {"matchLabels": dict(labels)}, "template": template}
    return core("Deployment", name, namespace, spec=spec) | {"apiVersion": "apps/v1"}


def mesh_map(name="istio", **settings):
    return core("ConfigMap", name, "istio-system", data={"mesh": json.dumps(settings)})


def istiod(*arguments, **variables):
    env = [{"name": name, "value": value} for name, value in variables.items()]
    container = {"name": "discovery", "image": "pilot", "args": list(arguments), "env": env}
    item = deployment("istiod", "istio-system", containers=[container])
    item["metadata"]["labels"] = {"app": "istiod", "istio": "pilot", "istio.io/rev": "default"}
    return item
