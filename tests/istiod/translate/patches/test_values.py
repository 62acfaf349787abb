"""What admission takes as a patch, and what it says of the rest."""

import re
import subprocess
import sys
from functools import reduce
from math import inf

import pytest

from meshpass_istiod.sources.parsing import parse_cluster_object
from tests.support.extensions import LUA, at, envoy_filter, lua, patch, typed

LIMIT = "http.local_ratelimit.v3.LocalRateLimit"


def limit(config):
    return patch({"name": "limit", "typed_config": config})


def struct(type_url, **value):
    kind = "type.googleapis.com/udpa.type.v1.TypedStruct"
    return {"@type": kind, "type_url": type_url, "value": value}


def values_of(item):
    parsed = parse_cluster_object(item)
    assert parsed.error is None
    return parsed.resource.spec.values


def test_every_spelling_gives_the_same_bytes():
    bucket = {"max_tokens": 1, "fill_interval": "90s"}
    snake = {"stat_prefix": "a", "token_bucket": bucket, "enable_x_ratelimit_headers": 1}
    camel = {
        "statPrefix": "a",
        "tokenBucket": {"maxTokens": 1, "fillInterval": "1m30s"},
        "enableXRatelimitHeaders": "draft_version_03",
    }
    expected = values_of(envoy_filter(limit(typed(LIMIT, **snake))))
    entry = limit(struct(typed(LIMIT)["@type"], **snake))
    entry["apply_to"] = entry.pop("applyTo")

    assert b"LocalRateLimit" in expected[0]
    assert values_of(envoy_filter(limit(typed(LIMIT, **camel)))) == expected
    assert values_of(envoy_filter() | {"spec": {"config_patches": [entry]}}) == expected


def test_a_struct_of_an_unknown_type_is_left_to_envoy():
    assert b"acme.Gate" in values_of(envoy_filter(limit(struct("acme.Gate", any=1))))[0]


ROUTE = {"match": {"prefix": "/"}, "direct_response": {"status": 200}}


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (limit(typed(LIMIT, stat_prefx="a")), "typed_config.stat_prefx: .* mean stat_prefix"),
        (limit(struct(typed(LIMIT)["@type"], stat_prefx="a")), "value.stat_prefx: .* no such"),
        (limit(typed(LIMIT)), "stat_prefix: this is missing"),
        (limit(typed(LIMIT, stat_prefix=1)), "typed_config.stat_prefix: "),
        (limit(typed(LIMIT, stat_prefix="a", statPrefix="b")), "not both"),
        (limit(typed(LIMIT, stat_prefix="a", stage=11)), "stage: expected at most 10"),
        (limit(typed(LIMIT, token_bucket={"fill_interval": 5})), "fill_interval: .* duration"),
        (limit(typed("http.nothing.v3.Nothing")), "not a known type"),
        (limit({"@type": "os.path"}), "not a known type"),
        (limit({"@type": f"envoy{'.a' * 2000}.v3.A"}), r"@type: envoy\.a"),
        (patch({"\ud800": 1}), "no such field"),
        (limit({"@type": "envoy.config.filter.http.lua.v2.Lua"}), "use the v3 type"),
        (limit(struct("type.googleapis.com/stats.PluginConfig")), "only Istio's build"),
        (limit({"stat_prefix": "a"}), "@type: expected a type"),
        (patch({"typed_config": LUA["typed_config"]}), "value.name: this is missing"),
        (patch({"match": {"prefix": "/"}}, "HTTP_ROUTE"), "give one of route, "),
        (
            patch(ROUTE | {"match": {"safe_regex": {"regex": "("}}}, "HTTP_ROUTE"),
            "safe_regex.regex",
        ),
        (patch({"domains": "a"}, "VIRTUAL_HOST", "MERGE"), "value.domains: "),
        (patch({"connect_timeout": {"nanos": 2 * 10**9}}, "CLUSTER", "MERGE"), "a duration"),
        (patch({"metadata": {"filter_metadata": {"a": {"b": inf}}}}, "CLUSTER", "MERGE"), "Infin"),
        (patch({"routes": {}}, "VIRTUAL_HOST", "MERGE"), "routes: expected a list"),
        (patch(ROUTE, "HTTP_ROUTE", "REPLACE"), "HTTP_ROUTE has no REPLACE"),
        (patch(None, operation="REMOVE"), "name the filter to remove"),
        (patch(None), "patch.value: this is missing"),
        (patch(cluster={"name": "a"}), "match.cluster: this cannot match"),
        (patch(apply_to="NETWORK_FILTER", listener=at("a")), "subFilter: this is only for"),
        (patch(proxy={"proxyVersion": "("}), "proxyVersion"),
    ],
)
def test_a_fault_is_named_with_its_field(entry, words):
    error = parse_cluster_object(envoy_filter(entry)).error

    assert error.path[:3] == ("spec", "configPatches", 0)
    assert re.search(words, str(error))


def test_what_would_be_copied_for_each_service_is_limited():
    large = lua("a", "-" * 70_000)

    assert "over 65536" in str(parse_cluster_object(envoy_filter(patch(large))).error)
    assert values_of(envoy_filter(patch(large, context="SIDECAR_INBOUND")))


@pytest.mark.parametrize(
    "value",
    [
        {"filter_chains": [{}] * 20_000},
        {"listener_filters": [{"name": "a", "typed_config": struct("envoy.a.v3.A")}] * 1000},
    ],
)
def test_empty_messages_and_unknown_types_count_against_the_budget(value):
    entry = patch(value, "LISTENER", "MERGE", context="GATEWAY")

    assert "over its budget" in str(parse_cluster_object(envoy_filter(entry)).error)


def test_a_value_that_protobuf_could_not_read_back_is_refused():
    nested = reduce(lambda inner, _: {"a": inner}, range(35), {})
    entry = patch({"metadata": {"filter_metadata": {"a": nested}}}, "CLUSTER", "MERGE")

    assert "nested too deeply" in str(parse_cluster_object(envoy_filter(entry)).error)


@pytest.mark.loopback
def test_istiod_loads_only_the_protos_that_a_patch_names():
    script = """
import sys
import meshpass_istiod.app.server
from meshpass_istiod.config.envoy_filter.envoy_types import message_class
def loaded(): return [x in str(list(sys.modules)) for x in ("http.oauth2", "http.csrf")]
print(loaded(), message_class("envoy.extensions.filters.http.oauth2.v3.OAuth2") and loaded())
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout

    assert printed == b"[False, False] [True, False]\n"
