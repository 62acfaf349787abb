"""Another namespace's endpoints cannot lead a pod's Envoy to its own admin or status port."""

from tests.istiod.translate.gateways import edge
from tests.support.manifests import manifest
from tests.support.programs import free_port
from tests.support.web import Application, fetch

RESOLUTIONS = {
    "127.0.0.1": "STATIC",
    "::ffff:127.0.0.1": "STATIC",
    "0.0.0.0": "STATIC",
    "localhost": "DNS",
    "selected": "STATIC",
}


def published(name, address, port, namespace="tenant"):
    """The gateway routes `<name>.test` to that endpoint."""
    host = f"{name}.test"
    endpoint = {"address": address, "ports": {"main": port}}
    spec = {"endpoints": [endpoint]}
    if address == "selected":
        labels = {"labels": {"app": name}}
        yield manifest(
            "WorkloadEntry", name, namespace, **endpoint | labels | {"address": "127.0.0.1"}
        )
        spec = {"workloadSelector": labels}
    ports = [{"name": "main", "number": 80, "protocol": "HTTP"}]
    resolution = RESOLUTIONS[address]
    yield manifest(
        "ServiceEntry", name, namespace, hosts=[host], ports=ports, resolution=resolution, **spec
    )
    route = {"route": [{"destination": {"host": host}}]}
    yield edge.bound(name, host, namespace=namespace, http=[route])


def test_a_tenant_cannot_control_a_shared_gateway(world):
    istiod, port = world.istiod(), free_port()
    application = world.keep(Application("application"))
    istiod.apply(edge.gateway(edge.server(port, "HTTP", "*")))
    istiod.start().ready()
    agent = edge.gateway_agent(world, istiod, KUBERNETES_SERVICE_HOST="127.0.0.1")
    admin, status = (agent.proxy_config[name] for name in ("proxyAdminPort", "statusPort"))
    refused = {
        f"to-{target}-{number}": (address, target)
        for number, address in enumerate(RESOLUTIONS)
        for target in (admin, status)
    }
    istiod.apply(
        edge.gateway(edge.server(port, "HTTP", "*")),
        *(item for name, to in refused.items() for item in published(name, *to)),
        *published("by-name", "localhost", application.port),
        *published("by-address", "127.0.0.1", application.port),
        *published("own", "127.0.0.1", admin, namespace="shop"),
        *published("usual", "localhost", 15000),  # is reported, and never called
    )
    agent.start().ready()

    def ask(name, path, method="GET"):
        return fetch(port, path, method=method, headers={"host": f"{name}.test"})

    for name in ("by-name", "by-address", "own"):
        agent.until(lambda name=name: ask(name, "/ready").status == 200, name)
    replies = {name: ask(name, "/stats/prometheus").text[:20] for name in refused}
    assert replies == dict.fromkeys(refused, "no healthy upstream")
    assert {ask(name, "/quitquitquit", "POST").status for name in refused} == {503}
    assert agent.readiness().status == 200
    istiod.wait_for_log("tenant/usual: spec: localhost:15000 may be a proxy's own")
