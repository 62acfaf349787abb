"""Services and rules as dictionaries. Every host is `<name>.mesh`."""

from tests.support.manifests import manifest


def entry(name, *endpoints, port=80, protocol="HTTP", namespace="shop", **spec):
    defaults = {
        "hosts": [f"{name}.mesh"],
        "location": "MESH_INTERNAL",
        "resolution": "STATIC",
        "ports": [{"name": "main", "number": port, "protocol": protocol}],
        "endpoints": list(endpoints),
    }
    return manifest("ServiceEntry", name, namespace, **defaults | spec)


def endpoint(port, address="127.0.0.1", **spec):
    return {"address": address, "ports": {"main": port}, **spec}


def rule(name, namespace="shop", **spec):
    return manifest("DestinationRule", name, namespace, **{"host": f"{name}.mesh"} | spec)


def policy(name, **sections):
    return rule(name, trafficPolicy=sections)
