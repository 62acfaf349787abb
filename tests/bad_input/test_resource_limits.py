"""A field holds at its limit. Past it, the refusal is short and gives the figure."""

import json

import pytest

from meshpass_istiod.config.conversion import InvalidError
from tests.support import manifests
from tests.support.programs import save
from tests.support.views import config_of

KEY = {"kty": "OKP", "crv": "Ed25519", "x": "11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo"}
TO = {"destination": {"host": "a"}}


def policy(*rules):
    return manifests.manifest("AuthorizationPolicy", "a", rules=list(rules))


def issuer(keys):
    rule = {"issuer": "a", "jwks": json.dumps({"keys": [KEY] * keys})}
    return manifests.manifest("RequestAuthentication", "a", jwtRules=[rule])


def issuers(count):
    rules = [{"issuer": "a", "jwksUri": "https://a.test/keys"}] * count
    return manifests.manifest("RequestAuthentication", "a", jwtRules=rules)


def destination(**fields):
    return manifests.manifest("DestinationRule", "a", host="a", **fields)


def balancer(**fields):
    return destination(trafficPolicy={"loadBalancer": fields})


def priorities(count):
    return balancer(localityLbSetting={"failoverPriority": [f"a{n}" for n in range(count)]})


def cookie(**fields):
    return balancer(consistentHash={"httpCookie": {"name": "a"} | fields})


def keepalive(**fields):
    return destination(trafficPolicy={"connectionPool": {"tcp": {"tcpKeepalive": fields}}})


def route(**fields):
    target = {} if "directResponse" in fields else {"route": [TO]}
    return manifests.manifest("VirtualService", "a", hosts=["a"], http=[target | fields])


def regex(pattern):
    return route(match=[{"uri": {"regex": pattern}}])


def headers(values):
    return route(headers={"request": {"set": values}})


def weights(total):
    return route(route=[TO | {"weight": (total + number) // 300} for number in range(300)])


def log_filter(length):
    logging = [{"filter": {"expression": "a" * length}}]
    made = manifests.manifest("Telemetry", "a", accessLogging=logging)
    return made | {"apiVersion": "telemetry.istio.io/v1"}


def credential(length):
    tls = {"mode": "SIMPLE", "credentialName": "a" * length}
    server = {"port": {"name": "a", "number": 443, "protocol": "HTTPS"}, "hosts": ["a"], "tls": tls}
    return manifests.manifest("Gateway", "a", selector={"a": "b"}, servers=[server])


def refusal(resource):
    with pytest.raises(InvalidError) as caught:
        config_of(resource)
    text = str(caught.value.finding)
    assert len(text) < 1000
    return text


LIMITS = {
    "rules": (512, lambda n: policy(*[{}] * n)),
    "identity": (1024, lambda n: policy({"from": [{"source": {"principals": ["a" * n]}}]})),
    "path": (1024, lambda n: policy({"to": [{"operation": {"paths": ["/{*}/".ljust(n, "a")]}}]})),
    "keys": (100, issuer),
    "issuers": (4096, issuers),
    "priorities": (24, priorities),
    "weight": (100_000, lambda n: manifests.workload("a", 80, weight=n)),
    "regex": (30_000, lambda n: regex("a" * (n - 4))),  # every program has four more steps
    "header name": (16_384, lambda n: headers({"a" * n: ""})),
    "header value": (16_384, lambda n: headers({"a": "b" * n})),
    "headers": (250, lambda n: headers({f"a{number}": "" for number in range(n)})),
    "parameter": (1024, lambda n: route(match=[{"queryParams": {"a" * n: {}}}])),
    "body": (2**20, lambda n: route(directResponse={"status": 200, "body": {"string": "a" * n}})),
    "duration": (87_600, lambda n: route(timeout=f"{n}h")),
    "route weights": (2**32 - 1, weights),
    "keepalive time": (32_767, lambda n: keepalive(time=f"{n}s")),
    "keepalive interval": (32_767, lambda n: keepalive(interval=f"{n}s")),
    "keepalive probes": (127, lambda n: keepalive(probes=n)),
    "cookie name": (1024, lambda n: cookie(name="a" * n)),
    "cookie path": (1024, lambda n: cookie(path="a" * n)),
    "hashed header": (1024, lambda n: balancer(consistentHash={"httpHeaderName": "a" * n})),
    "subset": (63, lambda n: destination(subsets=[{"name": "a" * n}])),
    "sni": (255, lambda n: destination(trafficPolicy={"tls": {"mode": "SIMPLE", "sni": "a" * n}})),
    "filter": (4096, log_filter),
    "credential": (246, credential),
}
SPELLINGS = {"body": "1 MiB", "route weights": "2^32"}


@pytest.mark.parametrize("name", LIMITS)
def test_of_a_field(name):
    most, make = LIMITS[name]

    assert config_of(make(most))
    assert SPELLINGS.get(name, str(most)) in refusal(make(most + 1))
    assert refusal(make(min(most * 100, most + 2**21)))


def test_of_the_shortest_duration():
    assert all(config_of(route(timeout=text)) for text in ("1ms", "1000us", "1000000ns"))
    assert "1ms" in refusal(route(timeout="999999ns"))


def test_a_long_unknown_field_is_not_quoted_whole():
    assert "unknown field" in refusal(route(**{"a" * 100_000: 1}))


@pytest.mark.parametrize(
    ("name", "part", "count", "problem"),
    [
        ("slow-to-build", "a{0,1000}", 290, "too complex"),
        ("large-to-expand", "a{0,1000}", 29_000, "too complex"),
        ("slow-to-parse", r"\pL", 87_000, "too complex"),
        ("long", "a?", 1_000_000, "over 262144 bytes"),
    ],
)
def test_a_regex_far_past_the_limit_does_not_hold_istiod_up(istiod, name, part, count, problem):
    save(path := istiod.config / f"{name}.json", json.dumps(regex(part * count)))
    try:
        istiod.wait_for_log(f"{name}.json.*this regex is {problem}")
    finally:
        path.unlink()
    assert "simplify.cc" not in istiod.log
