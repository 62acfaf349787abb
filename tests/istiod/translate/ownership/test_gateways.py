"""`shop` routes shop.example at a gateway in `edge`, and `other` tries to."""

import pytest

from tests.istiod.translate.gateways.edge import LABELS, bound, gateway, saying, server
from tests.istiod.translate.ownership.mesh import Mesh, entry, internal, kube, made_in

HOST, HERE = "shop.example", "127.0.0.1"
LOGIN = [saying("other", match=[{"uri": {"prefix": "/login"}}])]
TO_OTHER = {"route": [{"destination": {"host": "a.example"}}]}
OTHERS = "outbound|80||a.example"


def tls(credential):
    return {"mode": "SIMPLE", "credentialName": credential}


def shops(*hosts):
    servers = [server(80, "HTTP", *hosts), server(443, "HTTPS", *hosts, **tls("shop"))]
    route = bound("shop", "*", http=[saying("shop")])
    return [made_in(2020, gateway(*servers)), made_in(2020, route)]


def others(*servers, hosts=(HOST,), year=2030, **routes):
    """Its Gateway is older than shop's."""
    route = bound("own", *hosts, namespace="other", gateways=["edge"], **routes or {"http": LOGIN})
    return [made_in(2010, gateway(*servers, namespace="other")), made_in(year, route)]


def intruder(*hosts):
    return made_in(2010, bound("login", *hosts, namespace="other", http=LOGIN))


def edge(*objects, **settings):
    mesh = Mesh(entry("a.example"), *objects, **settings)
    return mesh.proxy("edge", LABELS, captured=False, is_gateway=True)


def login(proxy, port, host=HOST, sni=""):
    return proxy.call(HERE, port, host, sni, "/login")


@pytest.mark.parametrize("host", [HOST, HOST.upper(), "*.example", "*"])
def test_another_namespace_cannot_bind_to_a_host_that_the_gateways_own_routes(host):
    proxy = edge(*shops(HOST), intruder(host))

    assert (login(proxy, 80), login(proxy, 443, sni=HOST)) == ("shop", "shop")
    [warning] = map(str, proxy.view.warnings)
    assert warning.startswith(f"VirtualService other/login: spec.hosts: it does not route {HOST}")
    assert f"write the host as other/{HOST} or */{HOST} in Gateway shop/edge" in warning


@pytest.mark.parametrize(
    ("hosts", "settings"),
    [
        ([f"*/{HOST}"], {}),
        ([f"./{HOST}", f"other/{HOST}"], {}),
        (["*.example"], {}),
        (["*"], {}),
        ([HOST], {"mesh_wide_namespaces": ("other",)}),
        ([HOST], {"root_namespace": "other"}),
    ],
)
def test_a_host_is_shared_by_its_owners_choice_or_the_operators(hosts, settings):
    proxy = edge(*shops(*hosts), intruder(HOST), **settings)

    assert (login(proxy, 80), proxy.view.warnings) == ("other", ())


def test_a_host_that_the_gateways_own_namespace_does_not_route_stays_shared():
    assert login(edge(shops(HOST)[0], intruder(HOST)), 80) == "other"


def test_sharing_a_host_on_one_server_does_not_share_it_on_another():
    objects = shops(HOST)
    objects[0]["spec"]["servers"][0]["hosts"] = [f"*/{HOST}"]
    proxy = edge(*objects, intruder(HOST))

    assert (login(proxy, 80), login(proxy, 443, sni=HOST)) == ("other", "shop")


def passing(name):
    return {"hosts": [name], "tls": [TO_OTHER | {"match": [{"sniHosts": [name]}]}]}


ANY_TCP = {"hosts": ["*"], "tcp": [TO_OTHER]}
# What `other` writes, the call that it would take, and what that call gets.
CLAIMS = {
    "same port": (others(server(80, "HTTP", HOST)), (80, HOST), "shop"),
    "server name": (others(server(443, "HTTPS", HOST, **tls("b"))), (443, HOST, HOST), "shop"),
    "another port": (others(server(81, "HTTP", HOST, "b.example")), (81, HOST), 404),
    "wildcard, exact route": (others(server(80, "HTTP", "*")), (80, HOST), "shop"),
    "wildcard, route as old": (others(server(80, "HTTP", "*"), year=2020), (80, HOST), "shop"),
    "wildcard, another port": (others(server(81, "HTTP", "*"), hosts=["*"]), (81, HOST), 404),
    "passthrough": (
        others(server(443, "TLS", "*", mode="PASSTHROUGH"), **passing(HOST)),
        (443, HOST, HOST),
        "shop",
    ),
    "passthrough, another port": (
        others(server(444, "TLS", "*", mode="PASSTHROUGH"), **passing("*.example")),
        (444, "", HOST),
        None,
    ),
    "TLS, another port": (
        others(server(444, "TLS", "*", **tls("b")), **ANY_TCP),
        (444, "", HOST),
        None,
    ),
    "TCP on its port": (others(server(80, "TCP", "*"), **ANY_TCP), (80, HOST), "shop"),
}


@pytest.mark.parametrize(("objects", "call", "result"), CLAIMS.values(), ids=CLAIMS)
def test_no_other_gateway_takes_a_protected_host(objects, call, result):
    proxy = edge(*shops(HOST), *objects)

    assert login(edge(*objects), *call) in ("other", OTHERS)
    assert login(proxy, *call) == result
    assert any(" other/" in line for line in map(str, proxy.view.warnings))


def test_a_wildcard_keeps_every_other_host_and_gets_no_other_spelling_of_this_one():
    servers = server(80, "HTTP", "*"), server(443, "HTTPS", "*.example", **tls("b"))
    proxy = edge(*shops(HOST), *others(*servers, hosts=["*"]))

    assert (login(proxy, 80, "b.example"), proxy.view.warnings) == ("other", ())
    assert login(proxy, 80, f"{HOST}.") == 404
    assert login(proxy, 443, HOST, sni="b.example") == 421


def test_on_a_shared_wildcard_the_host_gets_its_owners_routes_alone():
    mine = bound("wide", "*", gateways=["other/edge"], http=[saying("wide")])
    proxy = edge(*shops(HOST), *others(server(81, "HTTP", "*"), hosts=["*"]), mine)

    assert (login(proxy, 81), login(proxy, 81, "b.example")) == ("wide", "other")


def test_a_tcp_route_for_one_of_a_servers_hosts_does_not_take_a_protected_one():
    proxy = edge(
        gateway(server(444, "TLS", HOST, "b.example", **tls("shop"))),
        made_in(2020, bound("shop", HOST, tcp=[{"route": [{"destination": {"host": "db"}}]}])),
        bound("other", "b.example", namespace="other", tcp=[TO_OTHER]),
    )

    assert proxy.call(HERE, 444, sni=HOST) == "outbound|444||db.shop.svc.cluster.local"


@pytest.mark.parametrize("hosts", [["b.example"], ["*"]])
@pytest.mark.parametrize(
    ("mine", "theirs"),
    [
        ({"credentialName": "shop"}, {"credentialNames": ["b", "shop"]}),
        (
            {"serverCertificate": "/c", "privateKey": "/etc/k"},
            {"serverCertificate": "/c", "privateKey": "//etc/./k"},
        ),
    ],
)
def test_no_other_gateway_serves_its_credential(hosts, mine, theirs):
    own = shops(HOST)
    own[0]["spec"]["servers"][1]["tls"] = {"mode": "SIMPLE", **mine}
    proxy = edge(*own, *others(server(444, "HTTPS", *hosts, mode="SIMPLE", **theirs), hosts=hosts))

    assert (proxy.listener(HERE, 444), login(proxy, 443, sni=HOST)) == (None, "shop")
    [warning] = map(str, proxy.view.warnings)
    assert "other/edge: spec.servers[0].tls: this server is left out, as its credential" in warning


def test_a_host_that_a_gateway_gives_to_one_namespace_is_protected_for_it():
    platform = gateway(server(80, "HTTP", f"shop/{HOST}"), namespace="platform")
    route = bound("shop", HOST, gateways=["platform/edge"], http=[saying("shop")])

    assert login(edge(platform, route, *others(server(80, "HTTP", "*"))), 80) == "shop"


def test_a_services_name_is_its_own_on_a_shared_gateway_and_an_entrys_is_not():
    cart = "cart.shop.svc.cluster.local"
    proxy = edge(
        *shops("*"),
        kube("cart", "10.0.0.1"),
        intruder(cart),
        internal(HOST, namespace="other"),
        bound("named", HOST, http=[saying("named")]),
    )

    assert (login(proxy, 80, cart), login(proxy, 80)) == ("shop", "named")


def platform(*hosts):
    """As Knative has it: a shared Gateway that is in no exempt namespace, and a tenant's route."""
    servers = server(80, "HTTP", *hosts), server(443, "HTTPS", *hosts, **tls("wide"))
    route = bound("shop", HOST, gateways=["platform/edge"], http=[saying("shop")])
    return [made_in(2020, gateway(*servers, namespace="platform")), made_in(2020, route)]


LATER = {
    "another port": others(server(81, "HTTP", HOST)),
    "server name": others(server(443, "HTTPS", HOST, **tls("b"))),
    "passthrough": others(server(443, "TLS", HOST, mode="PASSTHROUGH"), **passing(HOST)),
    "redirect": others(server(80, "HTTP", HOST, httpsRedirect=True)),
    "no route": [
        made_in(2030, gateway(server(443, "HTTPS", HOST, **tls("b")), namespace="other")),
    ],
    "the wildcard's credential": others(
        server(443, "HTTPS", "b.example", **tls("wide")), hosts=["b.example"]
    ),
}


@pytest.mark.parametrize("objects", LATER.values(), ids=LATER)
def test_a_later_gateway_takes_nothing_that_a_wildcard_already_serves(objects):
    proxy = edge(*platform("*.example"), *objects)

    assert (login(proxy, 80), login(proxy, 443, sni=HOST)) == ("shop", "shop")
    assert all(" other/edge: " in line for line in map(str, proxy.view.warnings))


@pytest.mark.parametrize(("host", "answer"), [("*", "other"), ("shop/*", "shop")])
def test_a_later_gateway_shares_plain_http_as_far_as_the_wildcard_is_open_to_it(host, answer):
    proxy = edge(*platform(host), *others(server(80, "HTTP", HOST)))

    assert (login(proxy, 80), proxy.call(HERE, 80, HOST)) == (answer, "shop")


def test_a_route_that_binds_to_a_later_gateway_too_has_chosen_it():
    shared, route = platform("*")
    route["spec"]["gateways"].append("certificates/edge")
    own = gateway(server(443, "HTTPS", HOST, **tls("own")), namespace="certificates")
    proxy = edge(shared, route, made_in(2030, own))

    assert (proxy.view.secret_names, tuple(map(str, proxy.view.warnings))) == (
        {"kubernetes://wide", "kubernetes://own"},
        (),
    )


def test_a_server_that_yields_its_host_is_not_replaced_by_one_that_checks_no_clients():
    objects = others(server(443, "HTTPS", HOST, mode="MUTUAL", credentialName="b"))
    objects[1]["spec"]["gateways"].append("platform/edge")

    assert login(edge(*platform("*"), *objects), 443, sni=HOST) == "shop"


def test_a_later_protected_host_does_not_take_a_tcp_servers_port():
    proxy = edge(*others(server(80, "TCP", "*"), year=2010, **ANY_TCP), *shops(HOST))

    assert proxy.call(HERE, 80) == OTHERS


def test_a_headless_service_does_not_own_the_public_hosts_that_its_pods_names_spell():
    proxy = edge(*shops("www.acme.dev"), kube("acme", "None", namespace="dev"))

    assert login(proxy, 80, "www.acme.dev") == "shop"


def test_an_earlier_wildcard_route_keeps_the_host_on_a_port_where_nothing_names_it():
    servers = server(80, "HTTP", "*"), server(81, "HTTP", "*")
    proxy = edge(*others(*servers, hosts=["*"], year=2010), *shops(HOST))

    assert (login(proxy, 80), login(proxy, 81), proxy.view.warnings) == ("shop", "other", ())
