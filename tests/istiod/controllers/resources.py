"""Gateway API resources, and ways to read their status."""

from tests.support.cluster import core
from tests.support.crds import GATEWAY_GROUP


def resource(kind, name, namespace, labels=None, **spec):
    return core(kind, name, namespace, labels, spec=spec) | {"apiVersion": f"{GATEWAY_GROUP}/v1"}


def gateway(namespace, *ports, name="edge", labels=None, **spec):
    listeners = [{"name": f"http-{n}", "port": n, "protocol": "HTTP"} for n in ports or [80]]
    spec = {"gatewayClassName": "meshpass", "listeners": listeners} | spec
    return resource("Gateway", name, namespace, labels, **spec)


def route(namespace, *parents, backend="web", **spec):
    rules = [{"backendRefs": [{"name": backend, "port": 80}]}]
    references = [{"name": name} for name in parents]
    return resource("HTTPRoute", "web", namespace, parentRefs=references, rules=rules, **spec)


def reasons(holder, generation):
    """Maps each condition of that generation to its reason, with a `!` before a false one's."""
    return {
        item["type"]: "!" * (item["status"] != "True") + item["reason"]
        for item in holder.get("conditions", ())
        if item.get("observedGeneration") == generation
    }
