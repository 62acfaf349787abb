"""HTTPRoutes and GRPCRoutes as dictionaries, and the services that they name."""

from tests.support.manifests import manifest

API_VERSION = "gateway.networking.k8s.io/v1"


def resource(kind, name, namespace="shop", year=2020, **spec):
    created = f"{year}-01-01T00:00:00Z"
    metadata = {"name": name, "namespace": namespace, "creationTimestamp": created}
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}


def route(name, parents, *rules, kind="HTTPRoute", **fields):
    return resource(kind, name, parentRefs=parents, rules=list(rules), **fields)


def parent(service, **fields):
    return {"group": "", "kind": "Service", "name": service, **fields}


def backend(name, **fields):
    return {"name": name, "port": 80, **fields}


def path(value, kind="PathPrefix", **conditions):
    return {"path": {"type": kind, "value": value}, **conditions}


def rule(match, *backends, **fields):
    """A text stands for a prefix, or for a backend's name."""
    references = [backend(item) if isinstance(item, str) else item for item in backends]
    matches = [path(match) if isinstance(match, str) else match]
    return {"matches": matches, "backendRefs": references, **fields}


def filtering(kind, /, **settings):
    field = {"URLRewrite": "urlRewrite", "CORS": "cors"}.get(kind, kind[0].lower() + kind[1:])
    return {"type": kind, field: settings}


def headers(**values):
    return [{"name": name.replace("_", "-"), "value": value} for name, value in values.items()]


def service(name, *ports, namespace="shop", at=None, protocol="HTTP", **spec):
    """Without a cluster, a ServiceEntry with a Service's host stands for that Service."""
    named = {f"port-{number}": number for number in ports or [80]}
    endpoints = [{"address": "127.0.0.1", "ports": dict.fromkeys(named, at)}] if at else []
    fields = {
        "hosts": [f"{name}.{namespace}.svc.cluster.local"],
        "location": "MESH_INTERNAL",
        "resolution": "STATIC",
        "ports": [
            {"name": x, "number": number, "protocol": protocol} for x, number in named.items()
        ],
        "endpoints": endpoints,
    }
    return manifest("ServiceEntry", name, namespace, **fields | spec)
