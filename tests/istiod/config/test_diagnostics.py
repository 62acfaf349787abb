"""A finding's severity comes from its code, and no code reads its words."""

import re
from pathlib import Path

import pytest
import yaml

from meshpass_istiod.config.diagnostics import Code, Origin
from meshpass_istiod.config.resources import Key
from tests.istiod.check.checking import gateway, mesh_map, report, rule

ROOT = Path(__file__).parents[3]


def test_each_code_has_an_identifier_of_its_own():
    identifiers = [code.identifier for code in Code.__members__.values()]  # with aliases

    assert len(set(identifiers)) == len(identifiers)
    assert all(re.fullmatch(r"[a-z]+(-[a-z]+)*", name) for name in identifiers)


def test_as_text_it_has_each_of_its_parts():
    key, path = Key("Gateway", "shop", "edge", "networking.istio.io"), ("spec", "servers", 0)
    whole = Code.INVALID_FIELD.at(key, path, "bad", "fix it", effect="it is not served")

    assert str(whole._replace(origin=Origin("a.yaml", 3))) == (
        "a.yaml:3: Gateway shop/edge: spec.servers[0]: bad (fix it); it is not served"
    )
    assert str(Code.OVERRULED.at(key, path, "loses", is_predicate=True)) == (
        "Gateway shop/edge: spec.servers[0] loses"
    )


@pytest.mark.parametrize(
    ("item", "code", "severity", "status"),
    [
        (
            rule(trafficPolicy={"tls": {"mode": "MUTUAL", "credentialName": "client"}}),
            "credential-unusable",
            "warning",
            0,
        ),
        (
            mesh_map(extensionProviders=[{"name": "a", "envoyExtAuthzHttp": {}}]),
            "invalid-authorizer",
            "error",
            3,
        ),
        (mesh_map(proxyListenPort=1), "unsupported-field", "warning", 0),
        (gateway("*", protocol="TCP"), "server-without-route", "note", 0),
    ],
)
def test_rewording_every_message_changes_no_severity(monkeypatch, item, code, severity, status):
    def checked():
        found = report("-", stdin=yaml.safe_dump(item))
        return found["status"], found["findings"]

    def reworded(self, resource, path, message, suggestion="", *, effect="", **rest):
        return original(self, resource, path, "other words", effect=effect and "other", **rest)

    original, before = Code.at, checked()
    monkeypatch.setattr(Code, "at", reworded)
    after = checked()

    assert "other words" in after[1][0]["message"]
    for exit_code, findings in (before, after):
        assert exit_code == status
        assert (findings[0]["code"], findings[0]["severity"]) == (code, severity)


def test_neither_istiod_nor_the_command_listens_to_the_log():
    sources = [*ROOT.glob("istiod/meshpass_istiod/**/*.py"), *ROOT.glob("cli/meshpass_cli/**/*.py")]

    assert sources
    assert [path for path in sources if "addHandler" in path.read_text()] == []
