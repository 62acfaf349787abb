"""An edit of an old resource in `other` takes nothing that a newer one in `shop` has."""

import copy

import pytest

from meshpass_istiod.config.resources import Config
from meshpass_istiod.sources.claim_order import ClaimOrder
from meshpass_istiod.sources.claim_record import ClaimRecord
from meshpass_istiod.translate.gateway_api import displacement
from tests.istiod.credentials.test_origination import partner
from tests.istiod.translate.gateway_api import gateways as api
from tests.istiod.translate.gateway_api.test_limits import EDGE, hosts, paths
from tests.istiod.translate.gateways import edge
from tests.istiod.translate.gateways.edge import bound, saying
from tests.istiod.translate.ingress import ingresses
from tests.istiod.translate.ownership.mesh import Mesh, entry, internal, kube, made_in
from tests.istiod.translate.routes import gateway_api as routes

HOST, HERE = "shop.example", "127.0.0.1"
LABELS = edge.LABELS | ingresses.LABELS
SERVICES = (kube("web", "10.1.0.1"), kube("web", "10.1.0.2", namespace="other"))
SHOPS, OTHERS = (f"outbound|80||web.{name}.svc.cluster.local" for name in ("shop", "other"))


class History:
    """Each mesh is that of a new istiod, which knows only the objects and the stored record."""

    def __init__(self):
        self._objects, self._stored = {}, None
        self.apply(*SERVICES)

    def apply(self, *objects):
        for item in copy.deepcopy(objects):
            name = item["kind"], item["metadata"]["namespace"], item["metadata"]["name"]
            item["metadata"]["generation"] = 1 + (name in self._objects)
            self._objects[name] = item
        return Mesh(*self._objects.values(), dated=self._dated)

    def by_creation(self):
        return Mesh(*self._objects.values())

    def _dated(self, config):
        order = ClaimOrder()
        if stored := ClaimRecord.decode(self._stored, "the record"):
            order.adopt(stored)
        for item in config:
            order.put(item.key, item)
        order.settle()
        self._stored = order.merged_with(stored).encode()
        return Config(map(order.dated, config))


def server(*arguments, **tls):
    """It binds every address, as an Ingress's does."""
    return edge.server(*arguments, **tls) | {"bind": ""}


def year_of(namespace):
    return {"edge": 2000, "other": 2010, "shop": 2020}[namespace]


def aged(*objects):
    return [made_in(year_of(item["metadata"]["namespace"]), item) for item in objects]


def ingress(namespace, host, secret=None, name="web", path="/", **fields):
    rule = ingresses.rule(host, ingresses.path(path, "web"))
    fields |= {"tls": ingresses.tls(secret)} if secret else {}
    return aged(ingresses.ingress(name, rule, namespace=namespace, **fields))


def site(namespace, *servers, hosts=("*",), **given):
    given = given or {"http": [saying(namespace)]}
    route = bound("site", *hosts, namespace=namespace, gateways=["edge"], **given)
    return aged(edge.gateway(*servers, namespace=namespace), route)


def on_shared(namespace, *hosts, **given):
    given = given or {"http": [saying(namespace)]}
    return aged(bound("site", *hosts, namespace=namespace, gateways=["edge/edge"], **given))


def shared(*servers):
    return aged(edge.gateway(*servers, namespace="edge"))


def https(host, credential):
    return server(443, "HTTPS", host, mode="SIMPLE", credentialName=credential)


def passing(name):
    return {"tls": [{"match": [{"sniHosts": [name]}], "route": [{"destination": {"host": "web"}}]}]}


def in_mesh(namespace, host, **spec):
    route = bound("mesh", host, namespace=namespace, gateways=[], http=[saying(namespace)], **spec)
    return aged(route)


def others_entry(host, *arguments, **spec):
    return aged(internal(host, *arguments, namespace="other", name="entry", **spec))


def gateway_of(mesh):
    return mesh.proxy("edge", LABELS, captured=False, is_gateway=True)


def calling(port, host=HOST, sni=""):
    return lambda mesh: gateway_of(mesh).call(HERE, port, host, sni)


def dialling(address, port, host=""):
    return lambda mesh: mesh.proxy("caller").call(address, port, host)


def secrets(mesh):
    return gateway_of(mesh).view.secret_names


def endpoint_owner(mesh):
    return mesh.proxy("caller").view.outbound.scope.services[HOST].namespace


def presents_key(mesh):
    found = gateway_of(mesh).view.warnings
    return {x.resource.namespace for x in found if x.code.identifier == "credential-unusable"}


HTTP, TCP = server(80, "HTTP", HOST), {"tcp": [{"route": [{"destination": {"host": "web"}}]}]}
PASSTHROUGH = server(443, "TLS", "*", mode="PASSTHROUGH")

# Each has what `shop` made, what `other` had before that, its edit, and how to see who has won.
CASES = {
    "Ingress": (
        ingress("shop", HOST, "a"),
        ingress("other", "a.example", "a"),
        ingress("other", HOST, "a"),
        lambda mesh: (calling(443, sni=HOST)(mesh), "kubernetes://shop/a" in secrets(mesh)),
    ),
    "Ingress with a wildcard": (
        ingress("shop", "*.example", "a"),
        ingress("other", "a.test", "a"),
        ingress("other", "*.example", "a"),
        lambda mesh: (calling(80)(mesh), calling(443, sni=HOST)(mesh)),
    ),
    "Ingress under a wildcard": (
        ingress("shop", "*.example", "a"),
        ingress("other", "a.test", "a"),
        ingress("other", HOST, "a"),
        lambda mesh: (calling(80)(mesh), calling(443, sni=HOST)(mesh)),
    ),
    "Ingress with no host": (
        ingress("shop", ""),
        ingress("other", "a.test"),
        ingress("other", ""),
        calling(80),
    ),
    "Ingress's Secret": (
        ingress("shop", HOST, "a", of_class="istio"),
        ingress("other", "a.test", "a"),
        ingress("other", "a.test", "a", of_class="istio"),
        calling(443, sni=HOST),
    ),
    "Gateway": (
        site("shop", HTTP),
        site("other", server(80, "HTTP", "a.example")),
        site("other", HTTP),
        calling(80),
    ),
    "Gateway's credential": (
        site("shop", https(HOST, "a")),
        site("other", https("a.example", "b")),
        site("other", https("a.example", "a")),
        calling(443, sni=HOST),
    ),
    "Gateway's wildcard": (
        site("shop", https("*.example", "a")),
        site("other", https("*.test", "b")),
        site("other", https("*.example", "b")),
        calling(443, sni=HOST),
    ),
    "Gateway's port": (
        site("shop", server(80, "HTTP", "*")),
        site("other", server(81, "TCP", "*"), **TCP),
        site("other", server(80, "TCP", "*"), **TCP),
        calling(80),
    ),
    "VirtualService on its own wildcard": (
        site("shop", HTTP),
        site("other", server(80, "HTTP", "./*"), hosts=["a.example"]),
        site("other", server(80, "HTTP", "./*"), hosts=[HOST]),
        calling(80),
    ),
    "VirtualService beside another wildcard": (
        site("shop", server(80, "HTTP", "*"), hosts=[HOST]),
        site("other", server(80, "HTTP", "*"), hosts=["a.example"]),
        site("other", server(80, "HTTP", "*"), hosts=[HOST]),
        calling(80),
    ),
    "VirtualService on a shared server": (
        on_shared("shop", HOST),
        [*shared(server(80, "HTTP", "*")), *on_shared("other", "a.example")],
        on_shared("other", "a.example", HOST),
        calling(80),
    ),
    "sniHosts": (
        on_shared("shop", HOST, **passing(HOST)),
        [*shared(PASSTHROUGH), *on_shared("other", "*", **passing("a.example"))],
        on_shared("other", "*", **passing(HOST)),
        calling(443, "", HOST),
    ),
    "VirtualService for sidecars": (
        [entry(HOST, namespace="shop"), *in_mesh("shop", HOST)],
        in_mesh("other", HOST, exportTo=["."]),
        in_mesh("other", HOST),
        dialling("192.0.2.200", 80, HOST),
    ),
    "ServiceEntry": (
        [internal(HOST)],
        others_entry("a.example"),
        others_entry(HOST),
        endpoint_owner,
    ),
    "ServiceEntry's location": (
        [internal(HOST)],
        [entry(HOST)],
        others_entry(HOST),
        endpoint_owner,
    ),
    "ServiceEntry's exportTo": (
        aged(entry(HOST, namespace="shop")),
        [entry(HOST, exportTo=["."])],
        [entry(HOST)],
        endpoint_owner,
    ),
    "ServiceEntry's address": (
        [internal(HOST, 5432, "TCP", addresses=["10.2.0.1"])],
        others_entry("a.example", 5432, "TCP", addresses=["10.2.0.2"]),
        others_entry("a.example", 5432, "TCP", addresses=["10.2.0.0/24"]),
        dialling("10.2.0.1", 5432),
    ),
    "external address": (
        aged(entry(HOST, 5432, "TCP", namespace="shop", addresses=["10.2.0.1"])),
        [entry("a.example", 5432, "TCP", addresses=["10.2.0.2"])],
        [entry("a.example", 5432, "TCP", addresses=["10.2.0.1"])],
        dialling("10.2.0.1", 5432),
    ),
    "ServiceEntry's port": (
        [internal(HOST, 5432, "TCP")],
        others_entry("a.example", 5433, "TCP"),
        others_entry("a.example", 5432, "TCP"),
        dialling("10.2.0.1", 5432),
    ),
    "DestinationRule": (
        aged(*partner("a")),
        aged(*partner("b", namespace="other", credentialName="own")),
        aged(*partner("b", namespace="other")),
        lambda mesh: "shop" in presents_key(mesh),
    ),
}


@pytest.mark.parametrize(("own", "old", "edit", "observe"), CASES.values(), ids=CASES)
def test_an_edit_takes_nothing_and_the_owners_own_edit_loses_nothing(own, old, edit, observe):
    history = History()
    history.apply(*old)
    before = observe(history.apply(*own))

    assert observe(history.apply(*edit)) == before
    assert observe(history.by_creation()) != before
    assert observe(history.apply(*own)) == before


def test_a_host_stays_with_its_namespace_when_another_resource_there_takes_it_over():
    history = History()
    history.apply(*ingress("shop", HOST))
    history.apply(made_in(2025, *ingress("other", HOST)))

    mesh = history.apply(
        *ingress("shop", "a.example"), made_in(2030, *ingress("shop", HOST, name="b"))
    )

    assert (calling(80)(mesh), calling(80)(history.by_creation())) == (SHOPS, OTHERS)


def test_of_claims_made_while_istiod_was_down_a_new_resources_comes_before_an_edit():
    history = History()
    history.apply(*ingress("other", "a.example"))

    assert calling(80)(history.apply(*ingress("shop", HOST), *ingress("other", HOST))) == SHOPS


@pytest.mark.parametrize(
    "later",
    [
        ingress("shop", "*.example", path="/login"),
        ingress("shop", HOST),
        site("shop", HTTP),
        site("shop", server(80, "HTTP", "*"), hosts=[HOST]),
        [*shared(server(80, "HTTP", "*")), *on_shared("shop", HOST)],
    ],
)
def test_an_ingresses_wildcard_is_protected_from_later_claims(later):
    proxy = gateway_of(Mesh(*SERVICES, *ingress("other", "*.example"), *later))

    assert proxy.call(HERE, 80, HOST, path="/login") == OTHERS
    assert b"/login" not in b"".join(x.body.value for x in proxy.view.merged_gateway.routes)
    assert any("belongs to Ingress other/web" in str(item) for item in proxy.view.warnings)


def test_an_ingresses_wildcard_leaves_earlier_hosts_and_an_exempt_one_leaves_all():
    earlier = Mesh(*SERVICES, *ingress("other", HOST), *ingress("shop", "*.example"))
    exempt = Mesh(*SERVICES, *ingress("edge", "*.example"), *ingress("shop", HOST))

    assert (calling(80)(earlier), calling(80, "a.example")(earlier)) == (OTHERS, SHOPS)
    assert calling(80)(exempt) == SHOPS


def test_a_route_that_grows_past_the_listeners_limit_displaces_no_other(monkeypatch):
    monkeypatch.setattr(displacement, "MOST_COPIES", 10)
    history = History()
    history.apply(api.gateway(api.listener("http")), routes.route("any", EDGE, paths(3), year=2000))
    own = routes.rule("/own", "web")
    history.apply(routes.route("own", EDGE, own, hostnames=hosts(3), year=2001))

    mesh = history.apply(routes.route("any", EDGE, paths(4), year=2000))

    def displaced(mesh):
        return [item.key.name for item in mesh.snapshot.rules.gateway_api.displaced]

    assert (displaced(mesh), displaced(history.by_creation())) == (["any"], ["own"])
