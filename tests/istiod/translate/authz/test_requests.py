"""What each policy does to requests. Istio's istiod must agree, but for the stricter readings."""

import base64
import json
import string

import pytest

from tests.istiod.translate.authz.issuers import FORGER, LOGIN, PARTNER
from tests.istiod.translate.authz.lab import (
    FAR,
    GREETING,
    IDENTITIES,
    NEAR,
    OPEN,
    OTHER_HTTP,
    OTHER_TCP,
    SERVER,
    TCP,
    Call,
    Lab,
    operation,
    policy,
    source,
    tokens,
    when,
)
from tests.support.captured import CLOSED
from tests.support.upstream import needs_upstream

pytestmark = pytest.mark.system

WEB, BATCH, TELLER, OLD_WEB, PLAIN = map(Call, ("web", "batch", "teller", "old-web", None))
ADMIN = operation(paths=["/admin"])
PASS = {"x-pass": "yes"}
ISSUERS = tokens(LOGIN.rule(spaceDelimitedClaims=["roles"]), PARTNER.rule())


def at(path, **fields):
    return Call(path=path, **fields)


def sending(headers, **fields):
    return Call(headers=headers, **fields)


def signed(*arguments, **claims):
    return sending(LOGIN.bearer(*arguments, **claims))


def custom(provider, rule=ADMIN, **fields):
    return policy("CUSTOM", rule, provider={"name": provider}, **fields)


# For each field: values, the requests that they match, and those that they do not.
SOURCES = [
    ("principals", [IDENTITIES["web"]], [WEB, OLD_WEB], [BATCH, PLAIN]),
    ("principals", [IDENTITIES["old-web"]], [WEB, OLD_WEB], [BATCH]),
    ("principals", ["*"], [WEB, TELLER], [PLAIN]),
    ("principals", ["*/sa/batch", "cluster.local/ns/bank*"], [BATCH, TELLER], [WEB]),
    ("namespaces", ["shop"], [WEB, OLD_WEB], [TELLER, PLAIN]),
    ("namespaces", ["*-prod"], [TELLER], [WEB]),
    ("serviceAccounts", ["web", "bank-prod/teller"], [WEB, OLD_WEB, TELLER], [BATCH, PLAIN]),
    ("ipBlocks", [FAR], [Call(source=FAR)], [WEB, sending({"x-forwarded-for": FAR})]),
    (
        "remoteIpBlocks",
        ["10.77.0.129/25"],
        [Call(source=FAR), sending({"x-forwarded-for": FAR})],
        [WEB],
    ),
    ("requestPrincipals", ["*"], [signed(), sending(PARTNER.bearer())], [WEB]),
    (
        "requestPrincipals",
        [f"{LOGIN.name}/ann"],
        [signed()],
        [signed("bo"), sending(PARTNER.bearer())],
    ),
    (
        "requestPrincipals",
        ["partner/*", "*/bo"],
        [sending(PARTNER.bearer()), signed("bo")],
        [signed()],
    ),
]
OPERATIONS = [
    (
        "hosts",
        ["API.shop.*", "*.example"],
        [WEB, sending({"host": "a.EXAMPLE"})],
        [sending({"host": "b"}), sending({"host": "a.example.org:80"})],
    ),
    ("ports", [str(OTHER_HTTP)], [Call(port=OTHER_HTTP)], [WEB]),
    ("methods", ["P*", "DELETE"], [Call(method="PUT"), Call(method="DELETE")], [WEB]),
    (
        "paths",
        ["/a", "/b/*", "*.png"],
        [at("/a?x"), at("/x/../a"), at("/%61"), at("/b/"), at("/c.png")],
        [at("/a/"), at("/A"), at("//a"), at("/b")],
    ),
    (
        "paths",
        ["/a/{*}/b"],
        [at("/a/x/b"), at("/a/x.y/b?z")],
        [at("/a//b"), at("/a/x/y/b"), at("/a/x/b/")],
    ),
    ("paths", ["/a/{**}/"], [at("/a/x/y/"), at("/a//")], [at("/a/x"), at("/a/")]),
]
CONDITIONS = [
    (
        "request.headers[X-Tag]",
        ["a", "b*"],
        [sending({"x-tag": "a"}), sending({"x-tag": "bc"})],
        [sending({"x-tag": "A"}), WEB],
    ),
    ("request.headers[x-tag]", ["*"], [sending({"x-tag": "a"})], [WEB]),
    ("source.ip", [NEAR], [WEB], [Call(source=FAR)]),
    ("remote.ip", [FAR], [sending({"x-forwarded-for": FAR})], [WEB]),
    ("source.namespace", ["bank*"], [TELLER], [WEB]),
    ("source.serviceAccount", ["shop/batch"], [BATCH], [WEB]),
    ("source.principal", [IDENTITIES["web"]], [WEB, OLD_WEB], [BATCH]),
    ("request.auth.principal", ["https://login*"], [], [sending(PARTNER.bearer())]),
    (
        "request.auth.audiences",
        ["shop"],
        [signed(aud="shop"), signed(aud=["x", "shop"])],
        [signed()],
    ),
    ("request.auth.presenter", ["app-*"], [signed(azp="app-1")], [signed(azp="x")]),
    (
        "request.auth.claims[groups]",
        ["admin"],
        [signed(groups=["x", "admin"]), signed(groups="admin")],
        [signed(groups="x admin"), WEB],
    ),
    ("request.auth.claims[a][b]", ["c"], [signed(a={"b": "c"})], [signed(a="c"), signed(b="c")]),
    (
        "request.auth.claims[scope]",
        ["read"],
        [signed(scope="write read")],
        [signed(scope="reader")],
    ),
    ("request.auth.claims[roles]", ["ops"], [signed(roles="dev ops")], [signed(roles="devops")]),
    ("destination.ip", [SERVER], [WEB], []),
    ("destination.ip", ["10.96.0.0/16"], [], [WEB]),
    ("destination.port", [str(OTHER_HTTP)], [Call(port=OTHER_HTTP)], [WEB]),
    ("connection.sni", ["*.mesh"], [Call(sni="api.mesh")], [Call(sni="api"), PLAIN]),
]


def _rules():
    for write, cases in ((source, SOURCES), (operation, OPERATIONS)):
        for field, values, matched, others in cases:
            negated = f"not{field[0].upper()}{field[1:]}"
            rules = write(**{field: values}), write(**{negated: values})
            yield pytest.param(*rules, matched, others, id=f"{field}={values[0]}")
    for key, values, matched, others in CONDITIONS:
        rules = when(key, *values), when(key, notValues=values)
        yield pytest.param(*rules, matched, others, id=f"{key}={values[0]}")


@pytest.mark.parametrize(("rule", "negated", "matched", "others"), list(_rules()))
def test_a_field_and_its_not_form(lab, rule, negated, matched, others):
    wanted = [200] * len(matched) + [403] * len(others)

    for item in (policy("ALLOW", rule), policy("DENY", negated)):
        lab.enforce(ISSUERS, item)
        assert [lab.outcome(call) for call in (*matched, *others)] == wanted


ON_EVERY_PORT = [WEB, Call(port=OTHER_HTTP), Call(port=TCP), Call(port=OTHER_TCP)]
OTHER_APP = {"matchLabels": {"app": "other"}}
FORGED_PEER = {"x-forwarded-client-cert": f"URI=spiffe://{IDENTITIES['web']}"}
SCENES = {
    "no policy": ([], ON_EVERY_PORT, [200, 200, OPEN, OPEN]),
    "ALLOW with no rules": ([policy("ALLOW")], ON_EVERY_PORT, [403, 403, CLOSED, CLOSED]),
    "ALLOWs add up": (
        [policy("ALLOW"), policy("ALLOW", {}, name="all")],
        ON_EVERY_PORT,
        [200, 200, OPEN, OPEN],
    ),
    "DENY beats ALLOW": (
        [policy("ALLOW", {}), policy("DENY", ADMIN)],
        [WEB, at("/admin")],
        [200, 403],
    ),
    "the root namespace": ([policy("ALLOW", namespace="istio-system")], [WEB], [403]),
    "its selectors": (
        [policy("ALLOW", namespace="istio-system", selector={"matchLabels": {"app": "api"}})],
        [WEB],
        [403],
    ),
    "another namespace or workload": (
        [policy("ALLOW", namespace="bank"), policy("ALLOW", selector=OTHER_APP)],
        [WEB],
        [200],
    ),
    "a waypoint's policy": (
        [policy("DENY", {}, targetRefs=[{"kind": "Service", "group": "", "name": "api"}])],
        [WEB],
        [200],
    ),
    "dry runs and audits": (
        [
            policy("ALLOW", dry_run="true"),
            policy("DENY", {}, dry_run="true"),
            policy("AUDIT", {}),
        ],
        ON_EVERY_PORT,
        [200, 200, OPEN, OPEN],
    ),
    "a dry run admits nobody": (
        [policy("ALLOW"), policy("ALLOW", {}, name="all", dry_run="true")],
        [WEB],
        [403],
    ),
    "an identity on TCP": (
        [policy("ALLOW", source(namespaces=["shop"]) | operation(ports=[str(TCP), str(GREETING)]))],
        [
            Call(port=TCP),
            Call(port=GREETING),
            Call("teller", port=TCP),
            Call(None, port=TCP),
            Call(port=OTHER_TCP),
        ],
        [OPEN, OPEN, CLOSED, CLOSED, CLOSED],
    ),
    "an HTTP field voids an ALLOW rule on TCP": (
        [
            policy(
                "ALLOW",
                {"to": [{"operation": {"ports": [str(TCP)]}}, {"operation": {"methods": ["GET"]}}]},
            )
        ],
        ON_EVERY_PORT,
        [200, 200, CLOSED, CLOSED],
    ),
    "an HTTP field widens a DENY rule on TCP": (
        [policy("DENY", source(namespaces=["shop"]) | ADMIN)],
        [WEB, Call(port=TCP), Call("teller", port=TCP)],
        [200, CLOSED, OPEN],
    ),
    "no header is an identity": (
        [policy("ALLOW", source(principals=[IDENTITIES["web"]]))],
        [sending(FORGED_PEER, caller=None), sending(FORGED_PEER, caller="batch")],
        [403, 403],
    ),
    "tokens": (
        [tokens(LOGIN.rule(audiences=["shop"]))],
        [
            WEB,
            signed(aud="shop"),
            signed(aud="bank"),
            signed(aud="shop", lifetime=-999),
            sending(FORGER.bearer(aud="shop")),
            sending(PARTNER.bearer()),
            sending({"authorization": "Bearer x"}),
            sending({"authorization": "Basic eDp4"}),
        ],
        [200, 200, 403, 401, 401, 401, 401, 200],
    ),
    "token locations": (
        [
            tokens(
                LOGIN.rule(
                    fromHeaders=[{"name": "x-jwt", "prefix": "T "}],
                    fromParams=["t"],
                    fromCookies=["c"],
                ),
                PARTNER.rule(),
            ),
            policy("ALLOW", source(requestPrincipals=["*"])),
        ],
        [
            sending({"x-jwt": f"T {LOGIN.token()}"}),
            at(f"/?t={LOGIN.token()}"),
            sending({"cookie": f"c={LOGIN.token()}"}),
            at(f"/?access_token={PARTNER.token()}"),
            at(f"/?t={FORGER.token()}"),
            signed(),
            WEB,
        ],
        [200, 200, 200, 200, 401, 401, 403],
    ),
    "an issuer with no keys": (
        [tokens({"issuer": "partner"})],
        [WEB, sending(PARTNER.bearer())],
        [200, 401],
    ),
    "a token with no RequestAuthentication": (
        [policy("ALLOW", source(requestPrincipals=["*"]))],
        [signed()],
        [403],
    ),
    "an HTTP provider": (
        [custom("http")],
        [
            WEB,
            at("/admin"),
            at("/admin", headers=PASS),
            at("/admin", headers=PASS, method="POST", body=b"x" * 11),
        ],
        [200, 402, 200, 413],
    ),
    "a gRPC provider": (
        [custom("grpc")],
        [WEB, at("/admin"), at("/admin", headers=PASS), Call(port=TCP), Call("batch", port=TCP)],
        [200, 402, 200, OPEN, CLOSED],
    ),
    "a provider overrules no DENY": (
        [custom("grpc"), policy("DENY", ADMIN)],
        [at("/admin", headers=PASS)],
        [403],
    ),
    "a provider's metadata": (
        [
            custom("grpc"),
            policy("ALLOW", when("experimental.envoy.filters.http.ext_authz[tier]", "go*")),
        ],
        [at("/admin", headers=PASS), WEB],
        [200, 403],
    ),
    "a provider that is down": (
        [custom("down")],
        [WEB, at("/admin"), Call(port=TCP)],
        [200, 503, CLOSED],
    ),
    "failOpen": ([custom("optional")], [at("/admin")], [200]),
    "an unknown provider": (
        [custom("typo")],
        [WEB, at("/admin", headers=PASS), Call(port=TCP)],
        [200, 403, CLOSED],
    ),
    "a provider at no service": (
        [custom("nowhere")],
        [WEB, at("/admin", headers=PASS)],
        [200, 403],
    ),
    "two providers": (
        [custom("http"), custom("grpc", name="second")],
        [WEB, at("/admin", headers=PASS)],
        [200, 403],
    ),
}


@pytest.mark.parametrize("scene", SCENES)
def test_policies_together(lab, scene):
    objects, calls, wanted = SCENES[scene]

    lab.enforce(*objects)

    assert [lab.outcome(call) for call in calls] == wanted


@pytest.mark.parametrize("template", ["/a/{*}/c", "/a/{**}/c"])
def test_the_punctuation_that_an_allows_template_takes(lab, template):
    lab.enforce(policy("ALLOW", operation(paths=[template])))

    refused = {mark for mark in string.punctuation if lab.outcome(at(f"/a/b{mark}b/c")) != 200}

    assert refused - {"/", "\\"} == set("#?[]")  # normalising escapes some others


PREFLIGHT = {"origin": "https://a.example", "access-control-request-method": "GET"}
# Each is admitted under Istio, and refused here.
STRICTER = {
    "a namespace's star stays in the namespace": (
        [policy("ALLOW", source(namespaces=["*a"]))],
        WEB,
    ),
    "a DENY's template takes any character": (
        [policy("DENY", operation(paths=["/a/{**}"]))],
        at("/a/b[1]"),
    ),
    **{
        f"a DENY's host {value} is also {host}": (
            [policy("DENY", operation(hosts=[value]))],
            sending({"host": host}),
        )
        for value, host in (
            ("admin.example", "ADMIN.example:80"),
            ("admin.example", "admin.example."),
            ("*.example", "admin.example.:1"),
            ("admin.example:80", "admin.example.:80"),
        )
    },
    "a DENY's subject may have a slash": (
        [ISSUERS, policy("DENY", source(requestPrincipals=[f"{LOGIN.name}/a/b"]))],
        signed("a/b"),
    ),
    "a DENY's prefix covers the aliases": (
        [policy("DENY", source(principals=["cluster.local/ns/shop/*"]))],
        OLD_WEB,
    ),
    "a filter that is not there": (
        [policy("DENY", when("experimental.envoy.filters.http.lua[a]", "b"))],
        WEB,
    ),
    "an HTTP provider on TCP": ([custom("http", {})], Call(port=TCP)),
    "a server's greeting to nobody": ([policy("ALLOW")], Call(port=GREETING)),
}


@pytest.mark.parametrize("case", STRICTER)
def test_a_stricter_reading_refuses(ours, case):
    objects, call = STRICTER[case]

    ours.enforce(*objects)

    assert ours.outcome(call) in (403, CLOSED)


@needs_upstream
@pytest.mark.parametrize("case", STRICTER)
def test_a_stricter_reading_is_a_real_difference(istios, case):
    objects, call = STRICTER[case]

    istios.enforce(*objects)

    assert istios.outcome(call) in (200, OPEN)


OUTPUTS = LOGIN.rule(
    outputPayloadToHeader="x-payload",
    outputClaimToHeaders=[{"header": "x-team", "claim": "org.team"}],
)
CLAIMED = {"x-payload": "forged", "x-team": "forged"}


def test_claims_reach_the_application_and_the_token_only_if_asked(lab):
    lab.enforce(tokens(OUTPUTS, PARTNER.rule(forwardOriginalToken=True)))

    seen = lab.send(sending(LOGIN.bearer(org={"team": "red"}) | CLAIMED)).json["headers"]

    assert (seen["x-team"], "authorization" in seen) == ("red", False)
    assert json.loads(base64.urlsafe_b64decode(seen["x-payload"] + "=="))["sub"] == "ann"
    assert "authorization" in lab.send(sending(PARTNER.bearer())).json["headers"]


@pytest.mark.parametrize(
    "call",
    [
        sending(CLAIMED),
        sending(CLAIMED | PARTNER.bearer()),
        sending(CLAIMED | PREFLIGHT, method="OPTIONS"),
    ],
    ids=["no token", "another issuer's", "a preflight"],
)
def test_a_caller_cannot_write_its_own_claims(ours, call):
    ours.enforce(tokens(OUTPUTS, PARTNER.rule()))

    assert not ours.send(call).json["headers"].keys() & CLAIMED.keys()


def test_headers_pass_to_and_from_an_http_provider(lab):
    lab.enforce(custom("http"))

    admitted = lab.send(at("/admin", headers=PASS | {"x-checked": "forged"}))
    refused = lab.send(at("/admin", headers={"x-pass": "no", "x-other": "1"}))

    assert (admitted.json["headers"]["x-checked"], admitted.headers["x-receipt"]) == ("http", "1")
    assert (refused.headers["x-why"], refused.json["headers"]["x-asked-for"]) == (
        "unpaid",
        "api.shop.mesh",
    )
    assert "x-other" not in refused.json["headers"]
    assert "x-private" not in admitted.headers | refused.headers | admitted.json["headers"]


@pytest.mark.parametrize(
    ("item", "counter"),
    [
        (policy("DENY", ADMIN, dry_run="true"), "istio_dry_run_deny_.shadow_denied"),
        (policy("ALLOW", ADMIN, dry_run="true"), "istio_dry_run_allow_.shadow_allowed"),
        (policy("AUDIT", ADMIN), "audit_.shadow_allowed"),
    ],
)
def test_dry_runs_and_audits_are_counted(ours, item, counter):
    ours.enforce(item)
    ours.server.call(lambda: ours.agent.admin("/reset_counters", method="POST"))

    assert [ours.outcome(call) for call in (WEB, at("/admin"), at("/admin"))] == [200] * 3
    assert f"8080.rbac.{counter}: 2\n" in ours.admin("/stats")


@pytest.mark.parametrize("is_upstream", [False, pytest.param(True, marks=needs_upstream)])
@pytest.mark.parametrize(
    ("mode", "denied"),
    [("NONE", 1), ("BASE", 2), ("MERGE_SLASHES", 3), ("DECODE_AND_MERGE_SLASHES", 4)],
)
def test_paths_are_normalised_as_the_mesh_says(world, is_upstream, mode, denied):
    lab = Lab(world, is_upstream=is_upstream, mesh={"pathNormalization": {"normalization": mode}})
    lab.enforce(policy("DENY", operation(paths=["/a/b"])))

    outcomes = [lab.outcome(at(path)) for path in ("/a/b", "/a/x/../b", "/a//b", "/a%2f/b")]

    assert outcomes == [403] * denied + [200] * (4 - denied)
