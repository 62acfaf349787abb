"""Envoy takes the most that validation lets through."""

import json

from tests.support import manifests
from tests.support.ports import free_port
from tests.support.web import fetch

MOST = 2**31 - 1
LONGEST = "87600h"


def headers(prefix):
    many = {f"{prefix}{number}": "" for number in range(249)}
    operations = {"set": many | {"!#$%&'*+.^_`|~": "é" * 8192}, "add": many | {"a": "\t%%"}}
    return {"request": operations, "response": operations}


def test_a_rule_at_every_limit_is_taken(world):
    to = {"destination": {"host": "api.shop.mesh"}}
    empty = {"exact": ""}
    odd = [
        {"uri": empty, "name": "\x01 é", "statPrefix": ". \n"},
        {"uri": {"regex": "(a|bc){999}" * 6}, "method": {}},
        {"headers": {"a": empty, ":path": {"prefix": ""}}, "queryParams": {"é" * 512: empty}},
    ]
    retries = {"attempts": MOST, "perTryTimeout": "0s", "backoff": LONGEST, "retryOn": " 599, "}
    http = [
        {"match": odd, "headers": headers("a"), "route": [to | {"headers": headers("b")}]},
        {"match": odd, "route": [to | {"weight": weight} for weight in (MOST, MOST, 1)]},
        {"match": odd, "route": [to], "timeout": LONGEST, "retries": retries, "corsPolicy": {}},
        {"match": odd, "route": [to], "fault": {"abort": {"grpcStatus": "OK"}}},
        {"match": odd, "route": [to], "fault": {"delay": {"fixedDelay": LONGEST, "percent": 100}}},
        {"match": odd, "route": [to], "rewrite": {"uri": "%é", "authority": "% "}},
        {"match": odd, "route": [to], "rewrite": {"uriRegexRewrite": {"match": "a"}}},
        {"match": odd, "redirect": {"derivePort": "FROM_PROTOCOL_DEFAULT"}},
        {"match": odd, "redirect": {"uri": "%?é", "port": 65535}},
        {"directResponse": {"status": 599, "body": {"string": "a" * 2**20}}},
    ]
    istiod, port = world.istiod(), free_port()
    hosts = ["api.shop.mesh", "API.shop.mesh", "*.other.mesh", "::1", "127.0.0.1"]
    istiod.apply(
        manifests.service("api", port, addresses=["127.0.0.1"]),
        manifests.sidecar("web", egress=[manifests.egress(port)]),
    )
    rule = manifests.manifest("VirtualService", "api", hosts=hosts, http=http)
    (istiod.config / "rule.json").write_text(json.dumps(rule, ensure_ascii=False))

    agent = world.agent(istiod.start().ready(), envoy=True).start().ready()

    assert "not served" not in istiod.log
    assert "rejected" not in agent.log
    assert fetch(port)[:2] == (599, b"a" * 2**20)
