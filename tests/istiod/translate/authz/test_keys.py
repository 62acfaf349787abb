"""Keys that istiod fetches for a RequestAuthentication."""

import json
import threading

import pytest

from meshpass._internal.xds.type_urls import FILTERS
from tests.istiod.translate.authz.issuers import TokenIssuer
from tests.istiod.translate.authz.lab import Call, tokens
from tests.support import xds
from tests.support.namespaces import HUB_IPV4
from tests.support.observer import Observer
from tests.support.waiting import until
from tests.support.web import Application, traffic


@pytest.fixture
def site(ours, world):
    made = world.keep(ours.network.hub.call(Application, "keys", "0.0.0.0"))
    made.url = f"http://{HUB_IPV4}:{made.port}"
    return made


def publish(site, text, path="/keys", status=200, headers=None):
    site.routes[path] = lambda _: (status, text.encode(), headers or {})


def status_of(lab, issuer):
    return lab.outcome(Call(headers=issuer.bearer()))


@pytest.mark.system
def test_keys_are_refreshed_kept_through_an_outage_and_withdrawn(ours, site):
    old, new = (TokenIssuer("issuer", key_id=name) for name in ("old", "new"))
    publish(site, old.jwks)
    ours.enforce(tokens({"issuer": "issuer", "jwksUri": f"{site.url}/keys"}))
    assert (status_of(ours, old), status_of(ours, new)) == (200, 401)

    publish(site, new.jwks)
    until(lambda: (status_of(ours, old), status_of(ours, new)) == (401, 200), "the new key")

    with traffic(lambda: status_of(ours, new)) as results:
        for text, status, cause in [
            ("", 503, "answered 503"),
            ("<html>", 200, "did not answer with a JSON object"),
            ('{"error": 1}', 200, 'expected {"keys"'),
            (" " * 2**20 + old.jwks, 200, "larger than 1 MiB"),
        ]:
            publish(site, text, status=status)
            ours.istiod.wait_for_log(f"{site.port}/keys.*{cause}.*its last good keys serve")
        ours.enforce(tokens({"issuer": "issuer", "jwksUri": f"{site.url}/keys"}))
    assert set(results) == {200}

    publish(site, '{"keys": []}')
    until(lambda: status_of(ours, new) == 401, "the withdrawn key to stop working")


@pytest.mark.system
def test_keys_are_found_by_openid_discovery(ours, site):
    issuer = TokenIssuer(site.url)
    described = {"issuer": site.url, "jwks_uri": f"{site.url}/keys"}
    publish(site, json.dumps(described), "/.well-known/openid-configuration")
    publish(site, issuer.jwks)

    ours.enforce(tokens({"issuer": site.url}))

    until(lambda: status_of(ours, issuer) == 200, "its token to pass")


@pytest.mark.system
def test_with_no_keys_tokens_are_refused_and_other_policies_apply(ours, site, world):
    issuer, released = TokenIssuer("issuer"), threading.Event()
    world.cleanup.callback(released.set)
    site.routes["/keys"] = lambda _: released.wait() and (200, issuer.jwks.encode(), {})

    ours.enforce(tokens({"issuer": "issuer", "jwksUri": f"{site.url}/keys", "timeout": "1s"}))

    assert (status_of(ours, issuer), ours.outcome(Call())) == (401, 200)
    ours.istiod.wait_for_log("did not answer within 1 s; its tokens are refused")
    released.set()
    until(lambda: status_of(ours, issuer) == 200, "a later try to bring the keys")


@pytest.mark.system
@pytest.mark.parametrize("is_redirected", [False, True])
def test_keys_are_not_fetched_from_loopback(ours, site, is_redirected):
    issuer, local = TokenIssuer("issuer"), f"http://127.0.0.1:{site.port}/keys"
    publish(site, issuer.jwks)
    publish(site, "", "/moved", 302, {"location": local})
    uri = f"{site.url}/moved" if is_redirected else local

    ours.enforce(tokens({"issuer": "issuer", "jwksUri": uri}))

    ours.istiod.wait_for_log(f"{uri}.*MESHPASS_JWKS_ALLOWED_CIDRS")
    assert status_of(ours, issuer) == 401
    assert "/keys" not in [seen["path"] for seen in site.requests]


@pytest.mark.system
def test_a_restart_of_istiod_refuses_no_good_token(ours, site):
    issuer = TokenIssuer("issuer")
    publish(site, issuer.jwks)
    ours.enforce(tokens({"issuer": "issuer", "jwksUri": f"{site.url}/keys"}))
    until(lambda: status_of(ours, issuer) == 200, "its token to pass")

    with traffic(lambda: status_of(ours, issuer)) as results:
        ours.istiod.kill()
        ours.start_istiod()
        ours.enforce(tokens({"issuer": "issuer", "jwksUri": f"{site.url}/keys"}))

    assert set(results) == {200}


def test_a_setting_allows_keys_from_loopback(world):
    issuer, site = TokenIssuer("issuer"), world.application()
    publish(site, issuer.jwks)
    istiod = world.istiod(MESHPASS_JWKS_ALLOWED_CIDRS="127.0.0.1")
    istiod.apply(tokens({"issuer": "issuer", "jwksUri": f"http://127.0.0.1:{site.port}/keys"}))

    [sent] = xds.bodies(Observer(istiod.start().ready()).ask(FILTERS, "http-jwt"))

    assert issuer.jwk["x"].encode() in sent.value
