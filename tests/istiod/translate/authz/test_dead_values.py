"""A value that can never match is an error where that admits more callers, and else a warning."""

import pytest

from meshpass_istiod.config.validation import Manifest
from meshpass_istiod.sources.parsing import parse_manifest
from tests.istiod.check.checking import assert_says, lines
from tests.istiod.translate.authz.lab import operation, policy, source, tokens, when
from tests.istiod.translate.gateways.edge import gateway, server
from tests.support import manifests
from tests.support.manifests import manifest

NO_BREAK, OPENING, CLOSING = "\u00a0", "\u201c", "\u201d"
# For each field or key: values that can never match, and unusual ones that can.
VALUES = {
    "methods": (
        ["POST, DELETE", "POST,PUT", "delete", "Get", "POST|PUT", "P*T", "*O*"],
        ["*", "P*", "*T", "M-SEARCH", "PURGE"],
    ),
    "paths": (
        [
            *("/api/*/admin", "admin*", "admin", "^/admin", "/a/**", "*/admin/*", "**", "/a?b=1"),
            *(
                "/a#b",
                "/a,/b",
                "/a b",
                "/a, /b",
                "/caf\u00e9",
                f"{OPENING}/admin*{CLOSING}",
                f"/a{NO_BREAK}",
            ),
        ],
        ["*", "/*", "*.png", "*admin", "/a/{*}/b", "/{**}", "/a,b", "/caf%C3%A9", "/.*", "/a/:id"],
    ),
    "hosts": (
        ["https://a.example", "a.example/b", "*.example:*", "a.*.example", "a.example,b.example"],
        ["*", "A.Example", "a.example:*", "*.example:80", "[::1]:80", "a_b.", "xn--caf-dma.fr"],
    ),
    "ports": (["0"], ["1", "65535"]),
    "principals": (
        [
            *("web", "cluster.local/ns/*/sa/web", "*/ns/shop/*", "cluster.local/ns/shop"),
            *("cluster.local/shop/web", "Cluster.local/ns/a/sa/b", "/ns/a/sa/b", "td/ns/a/sa/b/"),
            *("SPIFFE://td/ns/a/sa/b", "system:serviceaccount:shop:web", "td/ns/a/sa/b, td/c"),
        ],
        [
            *("*", "*/sa/Web", "*Web", "cluster.local/*", "cluster.local/ns/shop/*", "clus*"),
            *("cluster*/ns/a/sa/b", "*.local/ns/a/sa/b", "partner.example/billing"),
        ],
    ),
    "namespaces": (["shop,bank", "shop bank", "shop/web", "shop|bank"], ["*", "b*d", "*a*", "A_b"]),
    "serviceAccounts": (["system:serviceaccount:shop:web", "web, batch"], ["web", "shop/a.b"]),
    "requestPrincipals": (
        ["ann", "*/*", "https://*.example/ann"],
        ["*", "*ann", "https://login*", "login/Ann Lee, Jr", "login/auth0|1"],
    ),
    "ipBlocks": (["0.0.0.0", "::"], ["0.0.0.0/0", "::/0", "0.0.0.0/8"]),
    "connection.sni": (["A.example", "a.example:443", "a.*.example"], ["*.example", "a_.80_.b"]),
    "request.headers[accept]": (
        [" a", "a ", "*bot*", f"{OPENING}a{CLOSING}"],
        ["*/*", "a, b", "Bearer *", "a*b", '"quoted"', f"a {OPENING}b{CLOSING}"],
    ),
    "request.headers[:method]": (["delete"], ["DELETE"]),
    "request.headers[:path]": ([], ["/a?b=1"]),
    "request.headers[:status]": (["200"], []),
    "request.headers['x-user']": (["ann"], []),
    "request.headers[x-*]": (["*"], []),
    'request.auth.claims["groups"]': (["admin"], []),
    "request.auth.claims[a:b]": (
        [f"admin{NO_BREAK}", "*admin*"],
        ["read:*:all", " a", "Ann, Bo", "\u00e9"],
    ),
    "request.auth.audiences": ([f"{OPENING}shop{CLOSING}"], ["https://shop.example/?a"]),
}


def rule(field, value, negated=False):
    if "." in field:
        return when(field, notValues=[value]) if negated else when(field, value)
    write = operation if field in ("methods", "paths", "hosts", "ports") else source
    return write(**{f"not{field[0].upper()}{field[1:]}" if negated else field: [value]})


def verdict(item):
    read = Manifest(item)
    found = parse_manifest(read, read.key())
    assert all(
        "can never match" in x or "select nothing" in x
        for x in map(str, [found.error] if found.error else found.warnings)
    )
    return "invalid" if found.error else "warning" if found.warnings else "fine"


def test_a_method_in_both_cases_is_no_mistake():
    assert verdict(policy("DENY", operation(methods=["DELETE", "delete"]))) == "fine"


@pytest.mark.parametrize("field", VALUES)
def test_only_what_can_never_match_is_refused(field):
    dead, alive = VALUES[field]
    expected = dict.fromkeys(dead, "invalid") | dict.fromkeys(alive, "fine")

    for action, negated in (("DENY", False), ("ALLOW", True)):
        found = {value: verdict(policy(action, rule(field, value, negated))) for value in expected}
        assert found == expected


@pytest.mark.parametrize(
    ("action", "options", "plain", "negated"),
    [
        ("DENY", {}, "invalid", "warning"),
        ("CUSTOM", {"provider": {"name": "opa"}}, "invalid", "warning"),
        ("ALLOW", {}, "warning", "invalid"),
        ("AUDIT", {}, "warning", "warning"),
        ("DENY", {"dry_run": "true"}, "warning", "warning"),
    ],
)
@pytest.mark.parametrize("field", ["methods", "request.headers[:method]"])
def test_it_is_an_error_only_where_it_admits_more(field, action, options, plain, negated):
    found = [verdict(policy(action, rule(field, "delete", x), **options)) for x in (False, True)]

    assert found == [plain, negated]


def test_a_rule_that_excludes_all_its_own_values_is_dead():
    def excluding(*paths):
        return verdict(policy("DENY", operation(paths=["/a", "/b"], notPaths=list(paths))))

    assert (excluding("/a"), excluding("/b", "/a")) == ("fine", "invalid")


@pytest.mark.parametrize(
    "labels",
    [{"app": f"api{NO_BREAK}"}, {f"app{NO_BREAK}": "api"}, {"app": "a, b"}, {"app": "a" * 64}],
)
def test_a_selector_must_be_of_valid_labels(labels):
    def selecting(labels):
        selector = {"matchLabels": labels}
        return [
            policy("ALLOW", selector=selector),
            manifests.mtls("STRICT", selector=selector),
            tokens(selector=selector),
            manifest("Sidecar", "a", workloadSelector={"labels": labels}),
            manifest("DestinationRule", "a", host="a", workloadSelector=selector),
            gateway() | {"spec": {"selector": labels, "servers": [server(80, "HTTP", "*")]}},
            manifests.service("a", 80, workloadSelector={"labels": labels}),
        ]

    assert [*map(verdict, selecting(labels))] == [*["invalid"] * 6, "warning"]
    assert {*map(verdict, selecting({"app.kubernetes.io/name": "A_b.c", "empty": ""}))} == {"fine"}


def test_the_check_names_the_item_and_quotes_no_header():
    found = lines(
        policy("DENY", operation(methods=["GET", "POST, DELETE"])),
        policy("ALLOW", when("request.headers[x-key]", "hunter2 ")),
    )

    assert_says(
        found,
        ("error", "spec.rules[0].to[0].operation.methods[1]", "'POST, DELETE'", "is denied"),
        ("warning", "spec.rules[0].when[0].values[0]", "can never match"),
    )
    assert "hunter2" not in str(found)
