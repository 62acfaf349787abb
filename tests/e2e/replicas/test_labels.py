"""Resources that are labelled for one revision."""

import pytest

from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.resources import Config
from meshpass_istiod.model.services import Workload, pairs_of
from meshpass_istiod.sources.last_good import in_force
from meshpass_istiod.sources.parsing import parse_for_revision
from meshpass_istiod.translate.authz.selection import PolicyIndex
from meshpass_istiod.translate.inbound.peer_authentication import PeerAuthentications
from tests.istiod.translate.authz.issuers import LOGIN
from tests.support import manifests
from tests.support.manifests import manifest, mtls

API = {"matchLabels": {"app": "api"}}


def of(revision, item):
    return item | {"metadata": item["metadata"] | {"labels": {"istio.io/rev": revision}}}


def served(*items, revision="new"):
    settled = (in_force([parse_for_revision(revision, item)], None) for item in items)
    return Config(
        item for good, placeholders, _ in settled for item in filter(None, (good, *placeholders))
    )


def policy(name, action="ALLOW", **spec):
    return manifest("AuthorizationPolicy", name, action=action, **{"rules": [{}]} | spec)


def effective_policy(*items, app="api"):
    workload = Workload("shop", pairs_of({"app": app}))
    return PolicyIndex(served(*items), MeshConfig(), {}).effective_policy_of(workload)


def in_effect(*items, **options):
    return [item.name for item in effective_policy(*items, **options).policies]


@pytest.mark.parametrize(
    ("revision", "names"), [("new", "ab"), ("default", "ac"), ("third", "a"), (None, "abc")]
)
def test_a_revision_serves_its_own_and_the_unlabelled(revision, names):
    a, b, c = (manifests.service(name, 80) for name in "abc")
    config = served(a, of("new", b), of("default", c), revision=revision)
    assert "".join(item.key.name for item in config) == names


def test_anothers_allow_neither_lifts_a_default_denial_nor_widens_ours():
    theirs, ours = of("old", policy("theirs")), policy("ours", selector=API)
    assert in_effect(theirs, ours) == ["ours"]
    assert in_effect(theirs, ours, app="web") == ["theirs"]


def test_anothers_refusals_hold_and_its_issuers_admit_nobody():
    rules = [LOGIN.rule()]
    items = [
        policy("deny", "DENY"),
        policy("ask", "CUSTOM", provider={"name": "opa"}),
        policy("audit", "AUDIT"),
        policy("bad", rulez=[]),
        manifest("RequestAuthentication", "login", jwtRules=rules),
    ]
    found = effective_policy(*(of("old", item) for item in items))
    assert [item.name for item in found.policies] == [
        "ask",
        "deny",
        "invalid AuthorizationPolicy bad",
    ]
    assert [issuer.jwks for issuer in found.issuers] == [""]
    [own] = effective_policy(items[-1], of("old", items[-1])).issuers
    assert own.jwks


@pytest.mark.parametrize(
    ("theirs", "ours", "mode"),
    [
        (mtls("STRICT", "a"), None, "STRICT"),
        (mtls("STRICT", "a"), mtls("PERMISSIVE", "b"), "PERMISSIVE"),
        (mtls("DISABLE", "a"), None, "PERMISSIVE"),
        (mtls("PERMISSIVE", "a", selector=API), mtls("STRICT", "b"), "STRICT"),
        (mtls("STRICT", selector=API, portLevelMtls={"80": {"mode": "DISABLE"}}), None, "STRICT"),
        (mtls("DISABLE", selector=API, portLevelMtls={"80": {"mode": "STRICT"}}), None, "STRICT"),
        (
            mtls("DISABLE", "a", selector=API, portLevelMtls={"81": {"mode": "STRICT"}}),
            mtls("STRICT", "b"),
            "STRICT",
        ),
    ],
)
def test_anothers_peer_authentication_only_tightens(theirs, ours, mode):
    security = PeerAuthentications(served(of("old", theirs), *filter(None, [ours])), "istio-system")
    assert security.mtls("shop", {"app": "api"}, 80).value == mode


def test_anothers_workload_keeps_its_entry_and_is_unhealthy():
    [entry] = served(of("old", manifests.workload("api", 80)))
    assert (entry.spec.labels, entry.is_healthy) == ({"app": "api"}, False)
