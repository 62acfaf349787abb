"""A VirtualService that Envoy would reject, or would quietly misread, is refused by its field."""

import pytest
import yaml

from meshpass_istiod.config.conversion import InvalidError, convert, without_nulls
from meshpass_istiod.config.virtual_service.spec import VirtualService

TO = "{destination: {host: api}}"


def refusal(spec):
    with pytest.raises(InvalidError) as caught:
        convert(spec, VirtualService)
    return str(caught.value.finding)


def with_route(text):
    route = yaml.safe_load(text)
    if not route.keys() & {"redirect", "directResponse", "delegate"}:
        route.setdefault("route", [yaml.safe_load(TO)])
    return {"hosts": ["api"], "http": [route]}


@pytest.mark.parametrize(
    ("route", "field", "problem"),
    [
        ("match: [{uri: {regex: '(?=a)b'}}]", "match[0].uri.regex", "RE2's syntax"),
        ("match: [{uri: {regex: '*'}}]", "match[0].uri.regex", "RE2's syntax"),
        (r"match: [{uri: {regex: '\x{100}'}}]", "match[0].uri.regex", "RE2's syntax"),
        (r"match: [{uri: {regex: '\pL{100}'}}]", "match[0].uri.regex", "too complex"),
        ("match: [{uri: {regex: ''}}]", "match[0].uri.regex", "empty"),
        ("match: [{uri: {exact: /a, prefix: /b}}]", "match[0].uri.prefix", "only one"),
        ("match: [{headers: {a: {regex: '['}}}]", "match[0].headers", "RE2's syntax"),
        ("match: [{headers: {'a b': {}}}]", "match[0].headers", "'a b'"),
        ("match: [{headers: {'@request.auth.claims.a.': {}}}]", "match[0].headers", "the form"),
        ("match: [{headers: {'@request.auth.claims[a': {}}}]", "match[0].headers", "the form"),
        ("match: [{queryParams: {'': {}}}]", "match[0].queryParams", "1024"),
        ("match: [{gateways: [a/b/c]}]", "match[0].gateways", "namespace/name"),
        ("match: [{url: {prefix: /}}]", "match[0].url", "unknown"),
        ("headers: {request: {set: {a: 100%}}}", "headers.request.set", "write %%"),
        ("headers: {request: {set: {a: a%20b%20c}}}", "headers.request.set", "character 2"),
        ("headers: {request: {add: {a: '%ENVIRONMENT(A)%'}}}", "headers.request.add", "variable"),
        ("headers: {request: {add: {a: '%A% %SECRET(a):9%'}}}", "headers.request.add", "secrets"),
        ("headers: {request: {add: {a: '%FILE_CONTENT(/a)%'}}}", "headers.request.add", "secrets"),
        ("headers: {request: {add: {a: '%CEL(xds.node)%'}}}", "headers.request.add", "secrets"),
        *(
            (f"headers: {{response: {{set: {{a: '{value}'}}}}}}", "headers.response.set", "hide")
            for value in (
                r'%%DYNAMIC_METADATA(["\u0025ENVIRONMENT(A)\u0025"])%%',
                r'%PROTOCOL%UPSTREAM_METADATA( ["\u0025ENVIRONMENT(A)\u0025"])%%',
            )
        ),
        ('headers: {response: {set: {a: "b\\r\\nc: d"}}}', "headers.response.set", "line break"),
        ("headers: {request: {set: {':path': /}}}", "headers.request.set", "':path'"),
        ("headers: {request: {remove: [Host]}}", "headers.request.remove", "cannot be removed"),
        ("headers: {response: {set: {host: a}}}", "headers.response", "Host"),
        ("headers: {response: {remove: ['']}}", "headers.response.remove", "name"),
        (f"route: [{TO}, {TO}]", "route", "weights"),
        ("route: []", "route", "exactly one"),
        ("route: [{destination: {host: a}, weight: -1}]", "route[0].weight", ">= 0"),
        ("route: [{destination: {host: 'a:80'}}]", "route[0].destination.host", "not a host"),
        ("route: [{destination: {host: a, subset: 'b|c'}}]", "route[0].destination.subset", "name"),
        (f"{{redirect: {{uri: /}}, route: [{TO}]}}", "route", "exactly one"),
        ("{redirect: {uri: /}, rewrite: {uri: /}}", "rewrite", "cannot go with"),
        ("redirect: {uri: /, redirectCode: 304}", "redirect.redirectCode", "308"),
        ('redirect: {uri: "/\\n"}', "redirect.uri", "line break"),
        ("redirect: {}", "redirect.uri", "give"),
        ("directResponse: {status: 600}", "directResponse.status", "599"),
        ('rewrite: {authority: "a\\n"}', "rewrite.authority", "line break"),
        (
            r"rewrite: {uriRegexRewrite: {match: (a), rewrite: '\2'}}",
            "rewrite.uriRegexRewrite.rewrite",
            "not a group",
        ),
        ("timeout: '5'", "timeout", "duration"),
        ("timeout: 10us", "timeout", "1ms"),
        ("retries: {attempts: 1, retryOn: '5XX'}", "retries.retryOn", "gateway-error"),
        ("retries: {attempts: 1, backoff: 0s}", "retries.backoff", "1ms"),
        ("retries: {retryOn: 5xx}", "retries.attempts", "no retry"),
        ("fault: {delay: {fixedDelay: 0s}}", "fault.delay.fixedDelay", "1ms"),
        ("fault: {delay: {exponentialDelay: 1s}}", "fault.delay.exponentialDelay", "not supported"),
        ("fault: {abort: {httpStatus: 100}}", "fault.abort.httpStatus", "200"),
        ("fault: {abort: {grpcStatus: '14'}}", "fault.abort.grpcStatus", "UNAVAILABLE"),
        ("mirrorPercentage: {value: .nan}", "mirrorPercentage.value", "float"),
        ("corsPolicy: {allowOrigins: [{prefix: ''}]}", "corsPolicy.allowOrigins", "each needs"),
    ],
)
def test_a_bad_route_is_refused(route, field, problem):
    message = refusal(with_route(route))

    assert message.startswith(f"http[0].{field}")
    assert problem in message


@pytest.mark.parametrize(
    ("spec", "start"),
    [
        ("hosts: [a]", "http: give"),
        (
            "{hosts: [a], http: [{match: [{headers: {'@request.auth.claims.a': {}}}], redirect: "
            "{uri: /}}]}",
            "http: only a gateway",
        ),
        (f"{{hosts: ['*'], http: [{{route: [{TO}]}}]}}", "hosts: '*' is for gateways"),
        (f"{{hosts: ['a/b'], http: [{{route: [{TO}]}}]}}", "hosts: 'a/b'"),
        (f"{{tcp: [{{route: [{TO}]}}]}}", "hosts: only a delegate"),
        ("{http: [{delegate: {name: a}}]}", "hosts: only a delegate"),
        (f"{{hosts: [a], exportTo: ['a b'], tcp: [{{route: [{TO}]}}]}}", "exportTo: 'a b'"),
        (f"{{hosts: [a], tls: [{{match: [{{sniHosts: [b]}}], route: [{TO}]}}]}}", "tls: 'b'"),
        (f"{{hosts: [a], tls: [{{match: [{{}}], route: [{TO}]}}]}}", "tls[0].match[0].sniHosts"),
        (
            f"{{hosts: [a], tcp: [{{match: [{{destinationSubnets: [a]}}], route: [{TO}]}}]}}",
            "tcp[0].match[0].destinationSubnets",
        ),
    ],
)
def test_a_bad_rule_is_refused(spec, start):
    assert refusal(yaml.safe_load(spec)).startswith(start)


def test_what_is_over_envoys_limits_is_refused_and_never_quoted():
    body = with_route(f"directResponse: {{status: 200, body: {{string: {'a' * (2**20 + 1)}}}}}")
    header = with_route(f"headers: {{request: {{set: {{token: {'secret' * 3000}}}}}}}")

    assert refusal(body) == "http[0].directResponse.body.string: a body can have up to 1 MiB"
    assert refusal(header).endswith("set: the value of 'token' is over 16384 bytes")


def test_a_field_with_no_effect_is_reported():
    text = f"{{hosts: [a], tcp: [{{match: [{{sourceSubnet: 10.0.0.0/8}}], route: [{TO}]}}]}}"

    spec = convert(yaml.safe_load(text), VirtualService)

    assert list(spec.ignored_fields()) == [("tcp", 0, "match", 0, "sourceSubnet")]


@pytest.mark.parametrize(
    ("field", "percent"),
    [("mirror_percent: 5", 5), ("mirrorPercent: 0", 0), ("mirrorPercentage: {value: 0.5}", 0.5)],
)
def test_each_spelling_of_a_mirrors_share(field, percent):
    [route] = convert(with_route(f"{{mirror: {{host: b}}, {field}}}"), VirtualService).http

    assert [mirror.percentage.value for mirror in route.all_mirrors] == [percent]


@pytest.mark.parametrize("field", ["headers", "withoutHeaders", "queryParams", "sourceLabels"])
def test_a_condition_with_no_value_does_not_widen_a_match(field):
    assert f"match[0].{field}" in refusal(
        without_nulls(with_route(f"match: [{{{field}: {{a: }}}}]"))
    )
