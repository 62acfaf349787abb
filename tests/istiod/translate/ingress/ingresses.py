"""Ingresses as dictionaries."""

API_VERSION = "networking.k8s.io/v1"
LABELS = {"istio": "ingressgateway"}


def ingress(name, *rules, namespace="shop", of_class="meshpass", day=1, **spec):
    created = f"2026-01-{day:02}T00:00:00Z"
    metadata = {"name": name, "namespace": namespace, "creationTimestamp": created}
    spec = {"ingressClassName": of_class, "rules": list(rules)} | spec
    return {"apiVersion": API_VERSION, "kind": "Ingress", "metadata": metadata, "spec": spec}


def ingress_class(name, controller):
    kind, spec = {"apiVersion": API_VERSION, "kind": "IngressClass"}, {"controller": controller}
    return kind | {"metadata": {"name": name}, "spec": spec}


def rule(host, *paths):
    return {"http": {"paths": list(paths)}} | ({"host": host} if host else {})


def path(text, service, kind="Prefix", port=80):
    return {"path": text, "pathType": kind, "backend": backend(service, port)}


def backend(service, port=80):
    field = "name" if isinstance(port, str) else "number"
    return {"service": {"name": service, "port": {field: port}}}


def tls(secret, *hosts):
    return [{"secretName": secret, "hosts": list(hosts)}]


def solver(host, namespace, service="solver", token="t0ken", **fields):
    """It has the shape that cert-manager gives the Ingress of an HTTP-01 challenge."""
    challenge = path(f"/.well-known/acme-challenge/{token}", service, "Exact")
    item = ingress("solver", rule(host, challenge), namespace=namespace, of_class=None, **fields)
    item["metadata"]["annotations"] = {"kubernetes.io/ingress.class": "istio"}
    return item
