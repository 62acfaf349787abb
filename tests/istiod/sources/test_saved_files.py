"""Files as people save them. `meshpass check` and a starting istiod must say the same of each."""

import json

import pytest

from meshpass._internal.settings import Layer
from meshpass_agent.settings.proxy_config import ProxyConfig
from meshpass_istiod.config.mesh.settings import parse_mesh_config
from meshpass_istiod.inject.options import parse_options
from meshpass_istiod.sources.files import FileRegistry
from tests.istiod.check.checking import invoke
from tests.support.manifests import manifest


def resource(kind, spec, metadata="namespace: bank"):
    group = "security" if "Auth" in kind else "networking"
    head = f"apiVersion: {group}.istio.io/v1\nkind: {kind}\n"
    return f"{head}metadata:\n  name: ledger\n  {metadata}\nspec:\n  {spec}\n"


def strict(metadata="namespace: bank"):
    return resource("PeerAuthentication", "mtls: {mode: STRICT}", metadata)


def entry(address="10.0.0.1", metadata="namespace: bank"):
    spec = "{hosts: [ledger.test], resolution: STATIC, ports: [{name: http, number: 80}],"
    return resource("ServiceEntry", f"{spec} endpoints: [{{address: {address}}}]}}", metadata)


def denying(operation):
    spec = f"{{action: DENY, rules: [to: [operation: {{{operation}}}]]}}"
    return resource("AuthorizationPolicy", spec)


def selecting(labels):
    return resource("AuthorizationPolicy", f"selector:\n    matchLabels:\n      {labels}")


def routing(value):
    route = "route: [destination: {host: ledger.test}]"
    http = f"[{{match: [headers: {{x-at: {{exact: {value}}}}}], {route}}}]"
    return resource("VirtualService", f"{{hosts: [ledger.test], http: {http}}}")


def strict_json(name="ledger", **annotations):
    item = manifest("PeerAuthentication", name, name, mtls={"mode": "STRICT"})
    item["metadata"]["annotations"] = annotations
    return json.dumps(item, indent=2)


def load(folder, files):
    """Returns what istiod serves, its diagnostics as text, and the result of the check."""
    for name, content in files.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    registry = FileRegistry(folder)
    registry.load()
    return registry.config.value, "\n".join(map(str, registry.diagnostics)), invoke(folder)


RARELY = {
    "route": [{"destination": {"host": "ledger.test"}}],
    "fault": {"abort": {"httpStatus": 503, "percentage": {"value": 2e-06}}},
}
RARE_FAULT = manifest("VirtualService", "ledger", "bank", hosts=["ledger.test"], http=[RARELY])
TYPED_LIST = """\
apiVersion: security.istio.io/v1
kind: PeerAuthenticationList
items: [{metadata: {name: ledger}, spec: {mtls: {mode: STRICT}}}]
"""
# The files, how many resources they hold, and a part of what is served.
READ = {
    "escaped emoji": ({"a.json": strict_json(note="\U0001f512")}, 1, "STRICT"),
    "exponent": ({"a.json": json.dumps(RARE_FAULT), "b.yaml": entry()}, 2, "value=2e-06"),
    "JSON stream": ({"a.json": f"{strict_json('a')}\n{strict_json('b')}\n"}, 2, "STRICT"),
    "IPv6": ({"a.yaml": entry("2001:0:0:0:0:0:0:9")}, 1, "address='2001:"),
    "equals sign": ({"a.yaml": routing("="), "b.yaml": entry()}, 2, "exact='='"),
    "time": ({"a.yaml": routing("12:30"), "b.yaml": entry()}, 2, "exact='12:30'"),
    "date": ({"a.yaml": strict("labels: {since: 2025-11-30}")}, 1, "'since': '2025-11-30'"),
    "two byte order marks": ({"a.yaml": f"\ufeff{entry()}---\n\ufeff{strict()}"}, 2, "STRICT"),
    "keys": ({"a.yaml": selecting("{off: a, 2.50: n}")}, 1, "{'off': 'a', '2.50': 'n'}"),
    "empty namespace": ({"a.yaml": strict("namespace: ''")}, 1, "namespace='default'"),
    "list of one kind": ({"a.yaml": TYPED_LIST}, 1, "STRICT"),
    "policy with a kustomization's name": ({"kustomization.yaml": strict()}, 1, "STRICT"),
    "other files": ({"a.yaml": strict(), "notes.txt": "a", "a.yaml~": strict()}, 1, "STRICT"),
}


@pytest.mark.parametrize("case", READ)
def test_it_is_read(case, tmp_path):
    files, count, part = READ[case]

    config, said, checked = load(tmp_path, files)

    assert (len(config), said, checked.exit_code) == (count, "", 0)
    assert part in repr(list(config))
    assert "warning:" not in checked.stdout


INVALID = {
    "comma": (denying("methods: ['PUT, PATCH']"), "has a comma"),
    "lower case": (denying("methods: [patch]"), "is not in capitals"),
    "no slash": (denying("paths: [audit*]"), "does not start with /"),
    "inner star": (denying("paths: [/v1/*/audit]"), "no wildcard"),
    "curly quotes": (denying("paths: [\u201c/audit\u201d]"), "curly quotes"),
    "no-break space": (selecting("app: ledger\xa0"), "would select nothing"),
}


@pytest.mark.parametrize("case", INVALID)
def test_a_policy_that_cannot_match_is_an_error(case, tmp_path):
    text, reason = INVALID[case]

    config, said, checked = load(tmp_path, {"a.yaml": text})

    assert (len(config), checked.exit_code) == (1, 3)
    assert reason in said
    assert reason in checked.stdout


def test_a_field_with_no_space_after_its_colon_is_an_error(tmp_path):
    rule = resource("DestinationRule", "{host: ledger.test, trafficPolicy: {tls: {mode:SIMPLE}}}")

    _, said, checked = load(tmp_path, {"a.yaml": entry(), "b.yaml": rule})

    assert checked.exit_code == 3
    assert "mode:SIMPLE" in said


UNREADABLE = {
    "empty": (b"", 1, "is empty"),
    "only a byte order mark": ("\ufeff", 1, "is empty"),
    "star": (denying("hosts: [*.bank.test]"), 7, "line 7 has a value that starts with *"),
    "template": (strict("namespace: {{ .Values.team }}"), 5, "line 5 has a template's {{ }}"),
    "UTF-16": (strict().encode("utf-16"), 1, "line 1 is in UTF-16"),
    "Windows-1252": (f"{strict()}# Zoë\n".encode("cp1252"), 8, "line 8 has a character in another"),
}


@pytest.mark.parametrize("case", UNREADABLE)
def test_a_file_that_keeps_istiod_unready_fails_the_check(case, tmp_path):
    content, line, reason = UNREADABLE[case]

    config, said, checked = load(tmp_path, {"a.yaml": entry(), "b.yaml": content})

    assert (config, checked.exit_code) == (None, 3)
    assert reason in said
    assert reason in checked.stdout
    assert f"b.yaml:{line}: error" in checked.stdout


@pytest.mark.parametrize(
    ("name", "content", "warning"),
    [
        ("mtls.yaml.txt", strict(), "its name does not end in .yaml"),
        ("mtls.txt", strict().encode("utf-16"), "its name does not end in .yaml"),
        ("mtls.ymal", strict(), "its name does not end in .yaml"),
        ("mtls", strict_json(), "its name does not end in .yaml"),
        ("kustomization.yaml", "namespace: bank\nresources: [a.yaml]", "namespace is in default"),
        ("kustomization.yml", "patches: [path: b.patch]", "a kustomization is not applied"),
    ],
    ids=["Notepad", "UTF-16", "typo", "no suffix", "namespace", "patches"],
)
def test_what_is_skipped_is_named(name, content, warning, tmp_path):
    config, said, checked = load(tmp_path, {"a.yaml": entry(metadata=""), name: content})

    assert ([item.key.namespace for item in config], checked.exit_code) == (["default"], 0)
    for text in (said, checked.stdout):
        assert f"{name}:1: " in text
        assert warning in text


@pytest.mark.parametrize(
    "variables", ["{RELEASE: 2.50, ACCOUNT: 001234567012}", '{"RELEASE": 2.50, "ACCOUNT": 1e3}']
)
def test_variables_stay_as_typed_wherever_they_are_set(variables, tmp_path):
    typed = dict(pair.split(": ") for pair in variables.strip("{}").replace('"', "").split(", "))
    text = f'{{"proxyMetadata": {variables}}}'
    (mesh_file := tmp_path / "mesh").write_text(f'{{"defaultConfig": {text}}}')
    nothing = Layer("", {})

    mesh, _ = parse_mesh_config(mesh_file.read_text(), "mesh")

    assert json.loads(mesh.default_config.as_json)["proxyMetadata"] == typed
    assert parse_options(f"version: 1\nimage: a\nenv: {variables}", "settings").env == typed
    for loaded in (
        ProxyConfig.load(mesh_file, nothing, {}),
        ProxyConfig.load(None, Layer("", {"PROXY_CONFIG": text}), {}),
        ProxyConfig.load(None, nothing, {"proxy.istio.io/config": text}),
    ):
        assert loaded.metadata == typed
