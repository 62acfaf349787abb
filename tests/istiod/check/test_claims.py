"""A route on a claim needs something that verifies tokens."""

from tests.istiod.check.checking import lines
from tests.istiod.translate.authz.issuers import LOGIN
from tests.istiod.translate.gateways import edge
from tests.support.manifests import manifest


def test_a_route_on_a_claim_with_no_request_authentication_is_reported():
    route = edge.saying("a", match=[{"headers": {"@request.auth.claims.sub": {"exact": "ann"}}}])
    site = edge.bound("site", "a.example", http=[route])
    login = manifest("RequestAuthentication", "login", jwtRules=[LOGIN.rule()])

    assert "RequestAuthentication for its claims" in "".join(lines(site))
    assert "for its claims" not in "".join(lines(site, login))
