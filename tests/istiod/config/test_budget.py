"""No resource can cost more than its budget, and one that is over it still fails closed."""

import pytest
import re2

from meshpass_istiod.config import budget, suggestions
from meshpass_istiod.config.validation import Manifest
from meshpass_istiod.sources.parsing import parse_cluster_object, parse_manifest
from tests.support import costly
from tests.support.manifests import manifest


def parsed(item):
    return parse_manifest(made := Manifest(item), made.key())


def conditions(sources, values):
    rule = {
        "from": [{"source": {"principals": [f"a/ns/b/sa/c{n}"]}} for n in range(sources)],
        "when": [{"key": "source.ip", "values": ["10.0.0.1"] * values}],
    }
    return manifest("AuthorizationPolicy", "a", rules=[rule])


STEPS = "over its budget of 250000 steps"
CASES = {
    "regexes": (lambda n: costly.regexes(n, "/[^/]+/items/[0-9]+"), 2000, 4000, STEPS),
    "expressions": (lambda n: costly.expressions(n, "response.code >= 400"), 1000, 7000, STEPS),
    "keys": (costly.key_sets, 2, 25, STEPS),
    "addresses": (costly.blocks, 49_900, 50_000, "limit of 50000 values"),
    "paths": (costly.templates, 1000, 12_501, STEPS),
    "namespaces": (costly.namespaces, 1250, 1251, STEPS),
    "conditions": (lambda n: conditions(n, 100), 400, 500, STEPS),
    "routes": (lambda n: costly.routes(100, n), 1000, 1001, "hosts times matches"),
    "subsets": (costly.subsets, 1000, 1001, "over 1000"),
    "clusters": (lambda n: costly.entry(n, 10), 1000, 1001, "hosts times ports"),
    "endpoints": (lambda n: costly.entry(100, 10, n), 20, 21, "times endpoints"),
    "values": (costly.routes, 100, 7000, "limit of 50000 values"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_large_resource_fits_and_a_larger_one_is_refused(name):
    make, fitting, too_many, reason = CASES[name]

    assert parsed(make(fitting)).error is None
    assert reason in str(parsed(make(too_many)).error)


@pytest.mark.parametrize(
    ("count", "pattern", "most_compiled"),
    [(60, "a{0,1000}" * 14, 0), (1, "(?i)" + r"[\pL\pN]" * 1000, 0), (60, "a{0,1000}" * 2, 24)],
)
def test_costly_regexes_are_refused_before_they_are_compiled(
    count, pattern, most_compiled, monkeypatch
):
    compiled, compile_it = [], re2.compile
    monkeypatch.setattr(re2, "compile", lambda *x: compiled.append(x) or compile_it(*x))
    item = costly.regexes(count, pattern)
    item["spec"]["http"].append({"directResponse": {"status": 403}})  # so it has a placeholder

    result = parsed(item)

    assert "250000" in str(result.error)
    assert result.deny_placeholder
    assert len(compiled) <= most_compiled
    assert parse_cluster_object(item).error.path == result.error.path
    assert parsed(costly.regexes(1, "b")).error is None  # the next resource has its own budget


def test_an_oversized_policy_denies_its_own_workloads_alone():
    item = costly.empty_lists(60_000)
    item["spec"]["selector"] = {"matchLabels": {"app": "a"}}

    result = parse_cluster_object(item)

    assert "limit of 50000 values" in str(result.error)
    assert result.deny_placeholder.spec.selector.match_labels == {"app": "a"}


def test_what_is_too_large_to_read_is_taken_to_restrict():
    assert parsed(costly.routes(7000)).deny_placeholder.spec.http[0].direct_response.status == 403
    assert parsed(costly.subsets(20_000)).deny_placeholder.spec.traffic_policy.tls


@pytest.mark.parametrize(
    ("size", "addresses", "kept", "is_partial"),
    [
        ((1001, 10), 0, (1000, 10, 0), True),
        ((1, 1001), 0, (1, 1000, 0), True),
        ((1, 1), 20_001, (1, 1, 20_000), True),
        ((2000, 1, 25_000), 0, (2000, 1, 0), False),
        ((60_000, 1), 0, (10_000, 1, 0), True),
        ((50, 13_000), 30, (1, 1000, 20), True),
    ],
)
def test_an_entry_over_a_limit_is_closed(size, addresses, kept, is_partial):
    listed = [f"10.0.{n // 256}.{n % 256}" for n in range(addresses)]

    result = parse_cluster_object(costly.entry(*size, location="MESH_INTERNAL", addresses=listed))

    closed = result.deny_placeholder.spec
    assert (len(closed.hosts), len(closed.ports), len(closed.addresses)) == kept
    assert not closed.endpoints
    assert closed.is_partial == is_partial == ("no unknown host" in result.effect)


def test_an_oversized_entry_closes_only_what_may_count_on_tls():
    item = costly.entry(1, 13_000, exportTo=[f"n{n}" for n in range(2000)])
    assert parsed(item).deny_placeholder is None

    item["spec"]["ports"][-1]["targetPort"] = 443

    closed = parsed(item).deny_placeholder.spec
    assert [port.number for port in closed.ports] == [13_999]
    assert len(closed.export_to) == 2000


@pytest.mark.parametrize("more_fields", [0, 40])
def test_an_oversized_virtual_service_refuses_all_its_hosts(more_fields):
    item = costly.routes(7000, 2000)
    item["spec"] |= {f"x{n}": 0 for n in range(more_fields)}

    closed = parse_cluster_object(item).deny_placeholder.spec

    assert list(closed.hosts) == item["spec"]["hosts"]
    assert closed.http[0].direct_response.status == 403


@pytest.mark.parametrize("bulk", ["SIMPLE", "MUTUAL"])
def test_an_oversized_gateway_closes_its_mutual_hosts(bulk):
    def server(mode, *hosts):
        port = {"number": 443, "protocol": "HTTPS"}
        return {"port": port, "hosts": [*hosts], "tls": {"mode": mode, "credentialName": "a"}}

    servers = [server(bulk, f"h{n}.example") for n in range(6000)]
    servers.append(server("MUTUAL", "shop/admin.example", "no host"))

    result = parse_cluster_object(manifest("Gateway", "a", servers=servers, selector={"a": "b"}))

    assert "limit of 50000 values" in str(result.error)
    (closed,) = result.deny_placeholder.spec.servers
    assert "~/admin.example" in closed.hosts
    assert len(closed.hosts) == {"SIMPLE": 1, "MUTUAL": 6001}[bulk]
    assert result.deny_placeholder.spec.selector == {"a": "b"}


def test_only_so_many_unknown_names_are_guessed_at(monkeypatch):
    guesses = []
    monkeypatch.setattr(suggestions.difflib, "get_close_matches", lambda *x: guesses.append(x))

    assert parsed(costly.unknown_fields(3000)).deny_placeholder
    assert len(guesses) <= budget.MOST_GUESSES + 10
