"""A policy that could be read in two ways is refused, with its field named."""

import base64
import json

import jwt
import pytest
import yaml
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.config.common.policies import DenyPlaceholder
from meshpass_istiod.config.conversion import InvalidError
from meshpass_istiod.config.mesh.settings import MeshConfig, parse_mesh_config
from meshpass_istiod.ir.listeners import Mtls
from meshpass_istiod.model.services import Workload
from meshpass_istiod.translate.authz.selection import PolicyIndex
from meshpass_istiod.translate.inbound.peer_authentication import PeerAuthentications
from tests.istiod.translate.authz.issuers import LOGIN, PARTNER
from tests.istiod.translate.authz.lab import Call, operation, policy, source, tokens, when
from tests.support import manifests
from tests.support.manifests import manifest
from tests.support.views import config_of, view_of


def refusal(item):
    with pytest.raises(InvalidError) as caught:
        config_of(item)
    return str(caught.value.finding)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("action: DENY", "spec.rules: DENY with none matches nothing"),
        ("{action: CUSTOM, rules: [{}]}", "spec.provider: CUSTOM needs a provider"),
        ("provider: {name: a}", "spec.provider: CUSTOM needs a provider"),
        (
            "{action: CUSTOM, provider: {name: a}, rules: [from: [source: {namespaces: [a]}]]}",
            "CUSTOM cannot match on source.namespace",
        ),
        ("rules: [null]", "spec.rules[0]: this has no value"),
        ("selector:", "spec.selector: this has no value"),
        ("selector: {matchLabels: {app: '*'}}", "matchLabels: 'app' would select nothing"),
        ("{selector: {matchLabels: {a: b}}, targetRefs: [{kind: Service, name: a}]}", "not both"),
        ("targetRefs: [{kind: Gateway, name: a}]", "group: expected gateway.networking.k8s.io"),
        ("rules: [from: []]", "spec.rules[0].from: this is empty"),
        ("rules: [to: [{}]]", "spec.rules[0].to[0]: Object missing required field `operation`"),
        ("rules: [from: [source: {principals: []}]]", "from[0].source: this is empty"),
        (
            "rules: [from: [source: {namespaces: [a], principals: }]]",
            "principals: this has no value",
        ),
        ("rules: [from: [source: {principals: ['']}]]", "principals: a value is empty"),
        ("rules: [from: [source: {principals: ['spiffe://a/ns/b/sa/c']}]]", "leave out spiffe://"),
        (
            "rules: [from: [source: {notIpBlocks: [10.0.0.0/33]}]]",
            "notIpBlocks: '10.0.0.0/33' is not",
        ),
        ("rules: [from: [source: {serviceAccounts: ['a/*']}]]", "with no wildcard"),
        ("rules: [from: [source: {serviceAccounts: [a], namespaces: [b]}]]", "cannot go with"),
        (f"rules: [from: [source: {{namespaces: [{'a' * 1025}]}}]]", "over 1024 bytes"),
        ("rules: [to: [operation: {ports: ['65536']}]]", "ports: '65536' is not a port"),
        ("rules: [to: [operation: {paths: ['/a/{id}']}]]", "have only {*}, {**} or plain text"),
        ("rules: [to: [operation: {paths: ['/{*}.txt']}]]", "have only {*}, {**} or plain text"),
        ("rules: [to: [operation: {paths: ['/*/{*}']}]]", "have only {*}, {**} or plain text"),
        ("rules: [to: [operation: {paths: ['{*}/a']}]]", "must start with /"),
        ("rules: [to: [operation: {paths: ['/{**}/a/{*}']}]]", "has an operator after {**}"),
        ("rules: [when: [{key: source.ip}]]", "when[0].values: this or notValues is needed"),
        (
            "rules: [when: [{key: source.user, values: [a]}]]",
            "when[0].key: 'source.user' is none of",
        ),
        ("rules: [when: [{key: 'request.headers[a b]', values: [a]}]]", "is not a header's name"),
        ("rules: [when: [{key: 'request.auth.claims[a', values: [a]}]]", "is none of"),
    ],
)
def test_an_invalid_authorization_policy(spec, message):
    assert message in refusal(manifest("AuthorizationPolicy", "a", **yaml.safe_load(spec)))


@pytest.mark.parametrize("annotation", [{"istio.io/dry-run": "ture"}, {"istio.io/dryRun": "true"}])
def test_a_doubtful_dry_run_is_not_enforced(annotation):
    item = policy("ALLOW", {})
    item["metadata"]["annotations"] = annotation

    assert refusal(item).startswith("metadata.annotations.istio.io/dry")


def jwk_of(key, algorithm):
    return jwt.get_algorithm_by_name(algorithm).to_jwk(key, as_dict=True)


WEAK = json.dumps({"keys": [jwk_of(rsa.generate_private_key(65537, 1024).public_key(), "RS256")]})


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"jwks": LOGIN.jwks}, "issuer: this is needed"),
        (LOGIN.rule(jwksUri="https://a"), "not both"),
        ({"jwksUri": "file:///etc/keys"}, "expected an http or https URL"),
        ({"issuer": "a", "jwks": "hunter2"}, "jwks: this is not JSON"),
        ({"issuer": "a", "jwks": json.dumps(LOGIN.jwk)}, 'jwks: expected {"keys"'),
        ({"issuer": "a", "jwks": WEAK}, "RSA needs 2048 bits"),
        (LOGIN.rule(audiences=[""]), "audiences[0]"),
        (LOGIN.rule(audiences=None), "audiences: this has no value"),
        (LOGIN.rule(outputPayloadToHeader="Host"), "the Host header cannot be set"),
        (LOGIN.rule(fromHeaders=[{"name": "a\nb"}]), "is not a header's name"),
    ],
)
def test_an_invalid_jwt_rule(rule, message):
    found = refusal(tokens(rule))

    assert message in found
    assert "hunter2" not in found


@pytest.mark.system
@pytest.mark.parametrize("algorithm", ["RS512", "PS256", "ES384", "ES512", "EdDSA", "HS256"])
def test_envoy_takes_each_kind_of_key_beside_ones_that_it_could_not(ours, algorithm):
    key = {
        "ES384": lambda: ec.generate_private_key(ec.SECP384R1()),
        "ES512": lambda: ec.generate_private_key(ec.SECP521R1()),
        "EdDSA": ed25519.Ed25519PrivateKey.generate,
        "HS256": lambda: b"s" * 32,
    }.get(algorithm, lambda: rsa.generate_private_key(65537, 2048))()
    junk = [
        7,
        {"kty": "future"},
        {"kty": "RSA", "n": "!", "e": 1},
        {"kty": ["RSA"], "alg": {}},
        LOGIN.jwk | {"use": "enc", "alg": "RSA-OAEP"},
        LOGIN.jwk | {"e": base64.urlsafe_b64encode(b"\x11").decode()},
        PARTNER.jwk | {"alg": "ES384"},
        jwk_of(ec.generate_private_key(ec.SECP256K1()).public_key(), "ES256K"),
    ]
    jwks = json.dumps({"keys": [*junk, jwk_of(key, algorithm)]})

    ours.enforce(tokens({"issuer": "a", "jwks": jwks}))

    token = jwt.encode({"iss": "a"}, key, algorithm)
    assert ours.outcome(Call(headers={"authorization": f"Bearer {token}"})) == 200
    assert r"\"d\"" not in ours.admin("/config_dump")


@pytest.mark.system
def test_envoy_takes_the_largest_and_oddest_values(ours):
    odd = ["é \\(.+?[^$|#&~-", "**", "*a*", "/"]
    ours.enforce(
        tokens(LOGIN.rule()),
        policy(
            "DENY",
            source(namespaces=["a*" * 512, "*" * 1024], notPrincipals=["*" + "é" * 511, *odd]),
            source(requestPrincipals=["/" * 1024, "/*", "*/"]),
            operation(paths=["/{*}" * 256], notHosts=odd),
        ),
        # Most of these can never match, which only a rule that admits callers may have.
        policy(
            "ALLOW",
            source(namespaces=["é*" * 341, "*" * 1024, *odd], principals=["*" + "é" * 511, *odd]),
            source(requestPrincipals=["/" * 1024, "*/*", "/*", "*/", *odd]),
            operation(paths=["/{*}" * 256, *odd], hosts=odd, ports=[0, 65535]),
            when("request.headers[:scheme]", *odd),
            when("experimental.envoy.filters.http.ext_authz[a]", "[*]", "[a*]", *odd),
            when("source.ip", "::/0", "0.0.0.0/0", "::ffff:10.0.0.1"),
        ),
    )

    assert ours.outcome(Call()) == 403
    assert "invalid" not in ours.admin("/config_dump?name_regex=http-deny")


@pytest.mark.parametrize(
    ("provider", "message"),
    [
        ("prometheus: {}", "envoyOtelAls, opentelemetry, and has no effect"),
        ("envoyExtAuthzGrpc: {service: a}", "missing required field `port`; policies that name"),
        ("envoyExtAuthzGrpc: {service: a, port: 1, statusOnError: '299'}", "statusOnError"),
        ("envoyExtAuthzHttp: {service: a, port: 1, pathPrefix: x}", "pathPrefix"),
        ("envoyExtAuthzHttp: {service: a, port: 1, headersToUpstreamOnAllow: ['*']}", "prefixes"),
        (
            "envoyExtAuthzHttp: {service: a, port: 1, includeAdditionalHeadersInCheck: {a: 5%}}",
            "%%",
        ),
    ],
)
def test_an_invalid_provider_is_dropped_alone(provider, message):
    text = f"{{rootNamespace: root, extensionProviders: [{{name: a, {provider}}}]}}"

    mesh, [warning] = parse_mesh_config(text, "mesh")

    assert (mesh.root_namespace, mesh.extension_providers) == ("root", ())
    assert str(warning).startswith("mesh: extensionProviders[0]")
    assert message in str(warning)


@pytest.mark.parametrize(
    "text",
    ["rootNamespce: a", "trustDomainAlias: [a]", "pathNormalization: {normalization: MERGE}"],
)
def test_a_mistyped_setting_that_policies_depend_on_is_an_error(text):
    with pytest.raises(MeshpassError, match=text.partition(":")[0]):
        parse_mesh_config(text, "mesh")


@pytest.mark.parametrize(
    ("service", "problem"),
    [
        ("opa.shop.mesh", "several namespaces define"),
        ("ops/opa.shop.mesh", "no service that this proxy can reach"),
    ],
)
def test_a_namespace_cannot_stand_in_for_a_provider(service, problem):
    real = manifests.service("opa", 80)
    real["metadata"]["namespace"] = "ops"
    config = config_of(
        real, manifests.service("opa", 80), policy("CUSTOM", {}, provider={"name": "a"})
    )
    providers = [{"name": "a", "envoyExtAuthzGrpc": {"service": service, "port": 80}}]
    mesh, _ = parse_mesh_config(json.dumps({"extensionProviders": providers}), "mesh")

    view = view_of(config, mesh=mesh, captured=True)

    assert problem in str(view.warnings[0])
    assert b"ExtAuthz" not in view.authorization_filters.table.resources["http-custom"].body.value


def test_a_gateways_policy_selects_that_gateway_alone():
    target = {"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "edge"}
    access = PolicyIndex(
        config_of(
            *(
                policy("ALLOW", namespace=name, targetRefs=[target])
                for name in ("shop", "istio-system")
            )
        ),
        MeshConfig(),
        {},
    )

    found = [
        len(access.effective_policy_of(Workload("shop", labels)).policies)
        for labels in ((("gateway.networking.k8s.io/gateway-name", "edge"),), ())
    ]

    assert found == [1, 0]


def test_claimed_labels_add_refusals_and_nothing_else():
    recorded, claimed = ({"matchLabels": {"app": name}} for name in ("api", "docs"))
    config = config_of(
        manifests.mtls("STRICT"),
        manifests.mtls("DISABLE", "lax", selector=claimed),
        policy("DENY", {}, selector=claimed),
        tokens(LOGIN.rule(), selector=recorded),
        tokens(PARTNER.rule(), name="own", selector=claimed),
    )
    workload = Workload("shop", (("app", "api"),)).also_as((("app", "docs"),))

    effective = PolicyIndex(config, MeshConfig(), {}).effective_policy_of(workload)

    assert ([item.name for item in effective.policies], effective.issuers) == (["deny"], ())
    assert PeerAuthentications(config, "istio-system").mtls_of(workload, 80) is Mtls.STRICT


V1 = {"app": "api", "version": "v1"}


@pytest.mark.parametrize(
    ("entries", "claimed", "selector"),
    [
        ([manifests.workload("api", 80)], V1, {"version": "v1"}),
        ([manifests.workload("api", 80, serviceAccount=None, labels=V1)], {}, {"version": "v1"}),
        (
            [manifests.workload("api", 80, locality="eu/a")],
            {},
            {"topology.kubernetes.io/zone": "a"},
        ),
        (
            [
                manifests.workload(name, 80, serviceAccount="api", address="10.0.0.9")
                for name in ("first", "second")
            ],
            {"app": "neither"},
            {"app": "first"},
        ),
    ],
    ids=["its own label", "an entry with no account", "its zone", "its account's other record"],
)
def test_a_deny_reaches_a_proxy_by(entries, claimed, selector):
    config = config_of(*entries, policy("DENY", {}, selector={"matchLabels": selector}))

    assert view_of(
        config, "api", "api", labels=claimed
    ).authorization_filters.effective_policy.enforced("DENY")


def test_an_invalid_policy_for_a_waypoint_denies_no_sidecar():
    item = policy("DENY", targetRefs=[{"kind": "Service", "name": "api"}], namespace="istio-system")

    assert DenyPlaceholder.in_place_of(item["spec"]).selectors == []
