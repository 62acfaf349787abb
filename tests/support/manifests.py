"""Istio's kinds as dictionaries, for `Istiod.apply`."""


def manifest(kind, name, namespace="shop", **spec):
    group = "security" if kind.endswith(("Authentication", "Policy")) else "networking"
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": f"{group}.istio.io/v1", "kind": kind, "metadata": metadata, "spec": spec}


def service(name, number, protocol="HTTP", **spec):
    """`<name>.shop.mesh`, whose endpoints are the workloads with the label app=<name>."""
    defaults = {
        "hosts": [f"{name}.shop.mesh"],
        "location": "MESH_INTERNAL",
        "resolution": "STATIC",
        "ports": [{"name": "main", "number": number, "protocol": protocol}],
        "workloadSelector": {"labels": {"app": name}},
    }
    return manifest("ServiceEntry", name, **defaults | spec)


def workload(name, port, **spec):
    defaults = {"address": "127.0.0.1", "ports": {"main": port}, "labels": {"app": name}}
    return manifest("WorkloadEntry", name, **defaults | {"serviceAccount": name} | spec)


def sidecar(name, *, ingress=(), egress=()):
    return manifest(
        "Sidecar",
        name,
        workloadSelector={"labels": {"app": name}},
        ingress=list(ingress),
        egress=list(egress) or [{"hosts": ["~/*"], "captureMode": "NONE"}],
    )


def ingress(port, application_port, protocol="HTTP"):
    return _listener(port, protocol) | {"defaultEndpoint": f"127.0.0.1:{application_port}"}


def egress(port, protocol="HTTP"):
    return _listener(port, protocol) | {"hosts": ["./*"]}


def mtls(mode, name="default", **spec):
    return manifest("PeerAuthentication", name, mtls={"mode": mode}, **spec)


def _listener(number, protocol):
    port = {"name": f"port-{number}", "number": number, "protocol": protocol}
    return {"port": port, "bind": "127.0.0.1", "captureMode": "NONE"}
