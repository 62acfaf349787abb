"""At a gateway, an invalid resource or another revision's closes only what it protected."""

import pytest

from tests.e2e.replicas.test_labels import of, served
from tests.istiod.translate.gateways.edge import LABELS, bound, gateway, saying, server
from tests.istiod.translate.ownership.mesh import Proxy, made_in
from tests.support.views import view_of

HERE, VAULT, WWW = "127.0.0.1", "vault.shop.example", "www.shop.example"
SIMPLE = {"mode": "SIMPLE", "credentialName": "public"}
MUTUAL = {"mode": "MUTUAL", "credentialName": "vault"}
# The namespace `other` serves every host.
OPEN = (
    made_in(
        2020,
        gateway(server(8443, "HTTPS", "*", **SIMPLE), server(8080, "HTTP", "*"), namespace="other"),
    ),
    made_in(2020, bound("all", "*", namespace="other", gateways=["edge"], http=[saying("open")])),
)
ADMIN = {"match": [{"uri": {"prefix": "/admin"}}], "directResponse": {"status": 403}}


def edge(*items):
    config = served(*OPEN, *items)
    return Proxy(view_of(config, "edge", namespace="edge", labels=LABELS, is_gateway=True))


def vault(*servers, **spec):
    """It is older than the others."""
    item = made_in(2010, gateway(*servers or [server(8443, "HTTPS", VAULT, **MUTUAL)]))
    return item | {"spec": {"servers": item["spec"]["servers"], **spec}}


def replies(proxy):
    over_tls = (proxy.call(HERE, 8443, host, host) for host in (VAULT, WWW))
    return [*(reply == "open" for reply in over_tls), proxy.call(HERE, 8080, WWW) == "open"]


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        (vault(selecter=LABELS), [False, True, True]),
        (vault(selector={"app": "edge\u00a0"}), [False, True, True]),
        (
            vault({"port": 8443, "host": VAULT, "tls": {"mod": "MUTUAL"}, "bind": HERE}),
            [False, True, True],
        ),
        (vault(selecter={"app": "private"}), [True, True, True]),
        (vault(selector={"matchLabels": {"app": "private"}}), [True, True, True]),
        (
            vault(server(8443, "HTTPS", "*.example", **MUTUAL), selector="private"),
            [True, True, True],
        ),
        (vault(server(8080, "HTTPS", VAULT, **MUTUAL), selector="private"), [True, True, True]),
        (of("old", vault(selector=LABELS)), [False, True, True]),
        (
            of("old", vault(server(8443, "HTTPS", VAULT, **SIMPLE), selector=LABELS)),
            [True, True, True],
        ),
    ],
)
def test_a_gateway_closes_its_own_hosts_alone(item, expected):
    assert replies(edge(item)) == expected


def test_another_revisions_gateway_yields_to_this_revisions_copy():
    route = bound("vault", VAULT, http=[saying("vault")])
    copy = made_in(2030, vault(selector=LABELS))
    old = of("old", vault(selector=LABELS))
    old["metadata"]["name"] = "before"

    assert edge(old, copy, route).call(HERE, 8443, VAULT, VAULT) == "vault"


def paths_through(*http, revision="new"):
    item = made_in(2010, bound("refusal", "*", gateways=["other/edge"], http=list(http)))
    proxy = edge(of(revision, item))
    return [proxy.call(HERE, 8080, WWW, path=path) for path in ("/admin", "/api", "/")]


@pytest.mark.parametrize(
    "route",
    [
        {"mach": ADMIN["match"], "directResponse": {"status": 403}},
        ADMIN | {"match": {"uri": "/admin"}},
        ADMIN | {"match": [{"uri": {"prefx": "/admin"}, "method": "POST"}]},
        ADMIN | {"directResponse": {"statusCode": 403}},
        ADMIN | {"directResponse": {"status": 405}, "timeot": "1s"},
    ],
)
def test_an_invalid_refusal_keeps_to_its_own_paths_on_a_shared_host(route):
    assert paths_through(route) == [403, "open", "open"]


def test_of_another_revisions_routes_only_the_refusals_hold():
    api = saying("old", match=[{"uri": {"prefix": "/api"}}])
    rest = {"directResponse": {"status": 404}}

    assert paths_through(ADMIN, api, rest, revision="old") == [403, "open", "open"]
    assert paths_through(api, revision="old") == ["open", "open", "open"]
