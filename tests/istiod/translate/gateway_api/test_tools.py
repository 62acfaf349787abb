"""Routes of the shapes that well-known tools write, on a real gateway."""

import json

from typer.testing import CliRunner

from meshpass_cli.main import app
from tests.istiod.translate.gateway_api.gateways import ANYONE, OWN_PODS, gateway, listener, route
from tests.istiod.translate.gateways import edge
from tests.istiod.translate.routes.gateway_api import (
    backend,
    filtering,
    headers,
    path,
    rule,
    service,
)
from tests.support.ports import free_port
from tests.support.web import fetch

CHALLENGE = "/.well-known/acme-challenge/t0ken"


def with_rules(name, hostname, *rules):
    item = route(name, *filter(None, [hostname]))
    return item | {"spec": item["spec"] | {"rules": list(rules)}}


def boutique():
    """It has no host name, and its path has no type."""
    return with_rules("boutique", None, rule({"path": {"value": "/"}}, "frontend"))


def kserve():
    """Its first regex is narrower than its second, and only their order says so."""
    named = filtering("RequestHeaderModifier", set=headers(KServe_Isvc_Name="iris"))
    fields = {"filters": [named], "timeouts": {"request": "60s"}}
    patterns = {r"^/v1/models/[\w-]+:explain$": "explainer", "^/.*$": "predictor"}
    rules = (rule(path(x, "RegularExpression"), name, **fields) for x, name in patterns.items())
    return with_rules("iris", "iris.example", *rules)


def flagger():
    """A canary with session affinity, at the step where it has all the weight."""
    cookie = filtering("ResponseHeaderModifier", add=headers(Set_Cookie="old=abc; Max-Age=60"))
    sticky = [{"type": "RegularExpression", "name": "Cookie", "value": ".*old=abc.*"}]
    return with_rules(
        "app",
        "app.example",
        rule(
            path("/", headers=sticky), backend("primary", weight=100), backend("canary", weight=0)
        ),
        rule("/", backend("primary", weight=0), backend("canary", weight=100, filters=[cookie])),
    )


def cert_manager():
    solver = backend("solver", group="", kind="Service", namespace="shop", weight=1)
    return with_rules("solver", "iris.example", rule(path(CHALLENGE, "Exact"), solver))


def test_each_tools_requests_reach_their_backends(world):
    istiod, port = world.istiod(), free_port()
    names = ("frontend", "explainer", "predictor", "primary", "canary", "solver")
    own = gateway(listener("http", port, **ANYONE), gatewayClassName="istio")
    services = (service(name, at=world.application(name).port) for name in names)
    lost = with_rules("lost", "lost.example", rule("/", "gone"))
    istiod.apply(own, *services, boutique(), kserve(), flagger(), cert_manager(), lost)
    istiod.start().ready()
    proxy = edge.gateway_agent(world, istiod, ISTIO_METAJSON_LABELS=json.dumps(OWN_PODS)).start()

    def get(host, target="/", **more):
        return fetch(port, target, headers={"host": host, **more})

    proxy.until(lambda: get("192.0.2.1").status == 200)

    assert get("192.0.2.1", "/cart").json["name"] == "frontend"
    assert get("iris.example", "/v1/models/iris:explain").json["name"] == "explainer"
    predicted = get("iris.example", "/v1/models/iris:predict").json
    assert (predicted["name"], predicted["headers"]["kserve-isvc-name"]) == ("predictor", "iris")
    assert get("iris.example", CHALLENGE).json["name"] == "solver"
    assert (first := get("app.example")).json["name"] == "canary"
    assert first.headers["set-cookie"] == "old=abc; Max-Age=60"
    assert get("app.example", cookie="a=b; old=abc").json["name"] == "primary"

    # With no cluster there is no status to write, so the log and the command report a fault.
    istiod.wait_for_log("Service shop/gone does not exist")
    overview, detail = (
        CliRunner().invoke(app, ["status", *name, f"--state-dir={istiod.state}"]).stdout
        for name in ([], ["edge.shop"])
    )
    assert "HTTPRoute shop/lost" in overview
    assert f"iris.example on port {port}" in detail
    assert "explainer.shop.svc.cluster.local:80 (1 ready)" in detail
