"""The mesh's resources. Every edition admits and refuses the same steady traffic."""

from tests.support.cluster import endpoint_slice, service
from tests.support.manifests import manifest, mtls

KINDS = (
    "AuthorizationPolicy",
    "DestinationRule",
    "PeerAuthentication",
    "ServiceEntry",
    "VirtualService",
)
SERVICE_IP, HTTP_PORT, TCP_PORT = "10.96.0.10", 8080, 9090
SPARE_IPS = {f"spare-{number}": f"10.96.0.{100 + number}" for number in range(16)}
LOAD_NAMESPACE = "load"
EDITION_HEADER = "x-edition"
_HOST = "api.shop.svc.cluster.local"


def lasting(api_address):
    ports = [{"name": "http", "port": HTTP_PORT}, {"name": "tcp", "port": TCP_PORT}]
    addresses, selector = {"api": SERVICE_IP, **SPARE_IPS}, {"app": "api"}
    return [
        *(service(x, clusterIP=ip, ports=ports, selector=selector) for x, ip in addresses.items()),
        *(endpoint_slice(name, {api_address: "api"}) | {"ports": ports} for name in addresses),
        mtls("STRICT"),
        _many_hosts(),
    ]


def _many_hosts():
    """Only the bad clients see them. Their clusters are too many to fit a flow-control window."""
    hosts = [f"host-{number}.load.example" for number in range(250)]
    ports = [
        {"name": name, "number": n, "protocol": name} for name, n in (("http", 80), ("grpc", 81))
    ]
    fields = {"resolution": "STATIC", "location": "MESH_INTERNAL", "exportTo": ["."]}
    entry = manifest("ServiceEntry", "many", hosts=hosts, ports=ports, **fields)
    entry["metadata"]["namespace"] = LOAD_NAMESPACE
    return entry


def bad_resource(kind):
    """The API server accepts each, and each is about the service that takes the traffic."""
    if kind == "EndpointSlice":
        ports = [{"name": "http", "port": HTTP_PORT}, {"name": "tcp", "port": TCP_PORT}]
        return endpoint_slice("api", {"10.001.000.009": None}, name="bad") | {"ports": ports}
    route = {"match": [{"uri": {"regex": "("}}], "route": [{"destination": {"host": _HOST}}]}
    return manifest(kind, "bad", hosts=[_HOST], http=[route])


def path_opened_by(number):
    return f"/edition/{number}"


def edition(number):
    """Changes the callers' listeners, clusters, endpoints and routes, and the server's policies."""
    return [_bystander(number), *_routing(number), *_policies(number)]


def _bystander(number):
    return service("bystander", ports=[{"name": "tcp", "port": 7000 + number % 5}])


def _routing(number):
    subsets = [{"name": name, "labels": {"app": "api"}} for name in ("even", "odd")]
    # So each HTTP request has a TLS connection of its own, and no retry hides its failure.
    pool = {"http": {"maxRequestsPerConnection": 1}, "tcp": {"maxConnections": 1000 + number}}
    destination = {"host": _HOST, "subset": subsets[number % 2]["name"]}
    route = {
        "route": [{"destination": destination | {"port": {"number": HTTP_PORT}}}],
        "headers": {"request": {"set": {EDITION_HEADER: str(number)}}},
        "retries": {"attempts": 0},
    }
    policy = {"connectionPool": pool}
    return [
        manifest("DestinationRule", "api", host=_HOST, subsets=subsets, trafficPolicy=policy),
        manifest("VirtualService", "api", hosts=[_HOST], http=[route]),
    ]


def _policies(number):
    def caller(account):
        return {"from": [{"source": {"principals": [f"cluster.local/ns/shop/sa/{account}"]}}]}

    def paths(*names):
        return {"to": [{"operation": {"ports": [str(HTTP_PORT)], "paths": list(names)}}]}

    selector = {"matchLabels": {"app": "api"}}
    allowed = [caller("web"), caller("guest") | paths("/public", path_opened_by(number))]
    denied = [paths("/denied/admin", f"/closed/{number}")]
    return [
        manifest("AuthorizationPolicy", "callers", selector=selector, rules=allowed),
        manifest("AuthorizationPolicy", "admin", selector=selector, action="DENY", rules=denied),
    ]
