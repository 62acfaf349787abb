"""A rule that Envoy would reject, or that would not do what it says, is refused by its field."""

import pytest

from meshpass_istiod.config.conversion import InvalidError
from meshpass_istiod.config.destination_rule.spec import DestinationRule
from tests.istiod.translate.outbound.rules import policy, rule
from tests.support.views import config_of


def hashing(**fields):
    return {"loadBalancer": {"consistentHash": fields}}


def locality(**fields):
    return {"loadBalancer": {"localityLbSetting": fields}}


def finding_in(manifest):
    with pytest.raises(InvalidError) as raised:
        config_of(manifest)
    return str(raised.value.finding)


@pytest.mark.parametrize(
    ("sections", "field"),
    [
        ({"loadBalancer": {"simple": "FASTEST"}}, "simple"),
        ({"loadBalancer": {"simple": "RANDOM", "consistentHash": {}}}, "consistentHash"),
        ({"loadBalancer": {"warmup": {"duration": "1s", "aggression": 0}}}, "aggression"),
        (hashing(httpHeaderName="a\nb"), "httpHeaderName"),
        (hashing(httpHeaderName="a", useSourceIp=True), "useSourceIp"),
        (hashing(httpCookie={"name": ""}), "httpCookie.name"),
        (hashing(httpCookie={"name": "a", "path": "/; Domain=b"}), "path"),
        (hashing(maglev={"tableSize": 1000}), "tableSize"),
        (hashing(ringHash={"minimumRingSize": 2**24}), "minimumRingSize"),
        (locality(distribute=[{"from": "a", "to": {"b": 60}}]), "distribute[0].to"),
        (locality(distribute=[{"from": "*/a", "to": {"b": 100}}]), "distribute[0].from"),
        (locality(failover=[{"from": "a/b", "to": "c"}]), "failover[0].from"),
        ({"connectionPool": {"tcp": {"connectTimeout": "0s"}}}, "connectTimeout"),
        ({"connectionPool": {"tcp": {"connectTimeout": 5}}}, "connectTimeout"),
        ({"connectionPool": {"tcp": {"idleTimeout": "0.4ms"}}}, "idleTimeout"),
        ({"connectionPool": {"tcp": {"maxConnections": -1}}}, "maxConnections"),
        ({"connectionPool": {"tcp": {"tcpKeepalive": {"time": "10h"}}}}, "time"),
        ({"outlierDetection": {"interval": "0s"}}, "interval"),
        ({"outlierDetection": {"maxEjectionPercent": 101}}, "maxEjectionPercent"),
        ({"outlierDetection": {"consecutiveLocalOriginFailures": 1}}, "LocalOriginFailures"),
        ({"tls": {"sni": "a.test"}}, "tls.mode"),
        ({"tls": {"mode": "SIMPLE", "sni": "a" * 256}}, "sni"),
        ({"tls": {"mode": "MUTUAL", "clientCertificate": "/a"}}, "privateKey"),
        ({"tls": {"mode": "SIMPLE", "caCertificates": "~/a"}}, "caCertificates"),
        ({"tls": {"mode": "SIMPLE", "caCrl": "/a", "insecureSkipVerify": True}}, "caCrl"),
        ({"portLevelSettings": [{"port": {"number": 0}}]}, "port.number"),
    ],
)
def test_a_bad_policy_is_refused(sections, field):
    assert finding_in(policy("api", **sections)).partition(": ")[0].endswith(field)


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"host": "api:80"}, "spec.host"),
        ({"subsets": [{"name": "a|b"}]}, "spec.subsets[0].name"),
        ({"subsets": [{"name": "a"}, {"name": "a"}]}, "spec.subsets"),
        ({"exportTo": ["~"]}, "spec.exportTo"),
        ({"exportTo": ["*"], "workloadSelector": {"matchLabels": {"a": "b"}}}, "spec.exportTo"),
    ],
)
def test_a_bad_rule_is_refused(spec, field):
    assert finding_in(rule("api", **spec)).startswith(f"{field}: ")


def test_fields_with_no_effect_are_reported():
    manifest = policy(
        "api",
        tunnel={"targetHost": "a.test", "targetPort": 443},
        outlierDetection={"consecutiveErrors": 3},
        tls={"mode": "ISTIO_MUTUAL", "sni": "a.test", "caCertificates": "/a"},
    )

    (resource,) = config_of(manifest).all(DestinationRule)

    reported = {path[-1] for path in resource.spec.ignored_fields()}
    assert reported == {"tunnel", "consecutiveErrors", "caCertificates"}


@pytest.mark.parametrize(
    "spec",
    [
        {"trafficPolicy": {"tls": {"mode": "simple"}}},
        {"trafficPolicy": {"tsl": {"mode": "SIMPLE"}}},
        {"trafficPolicy": {"tls": "SIMPLE"}},
        {"subsets": [{"trafficPolicy": {"tls": {"mode": "MUTUAL"}}}], "exportTo": 1},
    ],
)
def test_what_stands_in_for_an_invalid_rule_with_tls_makes_no_connection(spec):
    stand_in = DestinationRule.in_place_of({"host": "api.mesh"} | spec)

    assert stand_in.host == "api.mesh"
    assert not stand_in.traffic_policy.tls.is_usable


def test_what_stands_in_for_an_invalid_rule_keeps_the_meshs_tls():
    spec = {"host": "*.local", "typo": 1, "trafficPolicy": {"tls": {"mode": "ISTIO_MUTUAL"}}}

    tls = DestinationRule.in_place_of(spec).traffic_policy.tls

    assert (tls.mode, tls.is_usable) == ("ISTIO_MUTUAL", True)


def test_nothing_stands_in_for_a_rule_that_asks_for_no_tls():
    spec = {
        "host": "api.mesh",
        "trafficPolicy": {"tls": {"mode": "DISABLE"}},
        "subsets": [{"labels": {"mode": "fast"}}],
    }

    assert DestinationRule.in_place_of(spec) is None
