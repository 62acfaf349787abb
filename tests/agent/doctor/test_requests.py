"""The manual's cases of requests that fail, each with its symptom, its command and its fix."""

import pytest

from tests.agent.doctor.rig import beside, doctor, is_quoted
from tests.istiod.translate.gateways import edge
from tests.support import manifests, pki
from tests.support.ports import free_port
from tests.support.programs import run, save
from tests.support.waiting import until
from tests.support.web import fetch
from tests.support.world import Pair, open_world

pytestmark = [pytest.mark.system, pytest.mark.cold_start]


@pytest.fixture(scope="module")
def pair():
    with open_world() as world:
        yield Pair(world, world.istiod().start().ready()).start()


def until_status_quotes(istiod, title, *arguments):
    def is_shown():
        printed = run("meshpass", "status", *arguments, "--state-dir", istiod.state).stdout
        print(printed)
        return is_quoted(title, printed)

    until(is_shown, title)


def apply_until(pair, status, *objects):
    pair.istiod.apply(*pair.objects, *objects)
    return until(lambda: (reply := pair.call()).status == status and reply, f"status {status}")


def test_an_invalid_policy(pair):
    def policy(**rules):
        selector = {"matchLabels": {"app": "api"}}
        return manifests.manifest("AuthorizationPolicy", "callers", selector=selector, **rules)

    assert apply_until(pair, 403, policy(rulez=[{}])).text == "RBAC: access denied"
    until_status_quotes(pair.istiod, "Every request gets 403")
    apply_until(pair, 200, policy(rules=[{}]))


def test_a_route_to_a_missing_subset(pair):
    host, subsets = "api.shop.mesh", [{"name": "v2", "labels": {"app": "api"}}]
    route = {"route": [{"destination": {"host": host, "subset": "v2"}}]}
    routes = manifests.manifest("VirtualService", "api", hosts=[host], http=[route])
    rule = manifests.manifest("DestinationRule", "api", host=host, subsets=subsets)

    assert apply_until(pair, 503, routes).text == ""
    until_status_quotes(pair.istiod, "A route gives 503 with no body", "web")
    checked = run("meshpass", "check", pair.istiod.config).stdout
    assert is_quoted("A route gives 503 with no body", checked, 1)
    apply_until(pair, 200, routes, rule)
    apply_until(pair, 200)


def test_an_application_that_does_not_listen(pair):
    port = free_port()
    wrong = manifests.sidecar("api", ingress=[manifests.ingress(pair.ingress, port)])
    pair.istiod.apply(*(wrong if item is pair.objects[2] else item for item in pair.objects))
    until(lambda: is_quoted("upstream connect error", pair.call().text), "the error")
    admin = f"--debug-port={pair.server.proxy_config['proxyAdminPort']}"

    clusters = beside(pair.server, "request", "GET", "clusters", admin).stdout.splitlines()

    [line] = [line for line in clusters if f":{port}::cx_connect_fail::" in line]
    assert is_quoted("upstream connect error", line, 1)
    assert not line.endswith("::0")
    apply_until(pair, 200)


def test_a_gateways_missing_credential_and_its_rejected_listener(world, pair):
    istiod, port, taken = pair.istiod, free_port(), world.application().port
    gateway = edge.gateway_agent(world, istiod).start().ready()

    def serve(server):
        routes = edge.bound("all", "*", http=[edge.saying("ok")])
        istiod.apply(edge.gateway(server), routes, name="edge.yaml")

    serve(edge.server(port, "HTTPS", "a.example", mode="SIMPLE", credentialName="lost"))
    until_status_quotes(istiod, "A gateway resets HTTPS connections")
    assert edge.https(port, "a.example").status == 0
    leaf = edge.PUBLIC_CA.leaf("a.example")
    save(istiod.state / "credentials/shop/edge/lost/tls.key", pki.key_pem(leaf.key))
    save(istiod.state / "credentials/shop/edge/lost/tls.crt", pki.pem_of(*leaf.chain))
    until(lambda: edge.https(port, "a.example").status == 200)

    serve(edge.server(taken, "HTTP", "*"))
    until_status_quotes(istiod, "A change has no effect")
    report = doctor(gateway)
    assert is_quoted("A change has no effect", report.text, 1)
    assert report.checks("FAIL") == {"rejection"}

    serve(edge.server(port := free_port(), "HTTP", "*"))
    until(lambda: fetch(port).status == 200)
    assert doctor(gateway).status == 0
