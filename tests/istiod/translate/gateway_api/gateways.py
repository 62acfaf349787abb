"""The Gateway API's Gateways, ListenerSets and simple routes, as dictionaries."""

GROUP = "gateway.networking.k8s.io"
OWN_PODS = {f"{GROUP}/gateway-name": "edge"}
ANYONE = {"allowedRoutes": {"namespaces": {"from": "All"}}}


def resource(kind, name, namespace="shop", *, day=1, **spec):
    created = f"2026-01-{day:02}T00:00:00Z"
    metadata = {"name": name, "namespace": namespace, "creationTimestamp": created}
    return {"apiVersion": f"{GROUP}/v1", "kind": kind, "metadata": metadata, "spec": spec}


def listener(name, port=80, protocol="HTTP", hostname=None, **fields):
    named = {"hostname": hostname} if hostname else {}
    return {"name": name, "port": port, "protocol": protocol, **named, **fields}


def terminating(*secrets):
    """Each Secret is a name, or a whole reference."""
    references = [item if isinstance(item, dict) else {"name": item} for item in secrets]
    return {"tls": {"certificateRefs": references}}


def gateway(*listeners, name="edge", **spec):
    spec = {"gatewayClassName": "meshpass", "listeners": list(listeners)} | spec
    return resource("Gateway", name, **spec)


def listener_set(name, *listeners, namespace="shop", day=1):
    parent = {"name": "edge", "namespace": "shop"}
    spec = {"parentRef": parent, "listeners": list(listeners)}
    return resource("ListenerSet", name, namespace, day=day, **spec)


def client_validation(*names, **fields):
    references = [{"group": "", "kind": "ConfigMap", "name": name} for name in names]
    return {"validation": {"caCertificateRefs": references, **fields}}


def route(name, /, *hostnames, kind="HTTPRoute", namespace="shop", day=1, rule=None, **parent):
    """With no rule of its own it sends every request to the Service `web`."""
    spec = {
        "parentRefs": [{"name": "edge", "namespace": "shop"} | parent],
        "hostnames": list(hostnames),
        "rules": [rule or {"backendRefs": [{"name": "web", "port": 80}]}],
    }
    return resource(kind, name, namespace, day=day, **spec)


def grant(namespace, source, target, source_namespace="shop", **named):
    spec = {
        "from": [{"group": GROUP, "kind": source, "namespace": source_namespace}],
        "to": [{"group": "", "kind": target, **named}],
    }
    return resource("ReferenceGrant", f"{source}-{target}".lower(), namespace, **spec)
