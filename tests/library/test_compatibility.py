"""The table of statuses agrees with what the code declares, and everything reports from it."""

import json
import re

import msgspec
import pytest

from meshpass._internal.compatibility import Status, names, parse, sections
from meshpass_agent.capture.options import CaptureOptions
from meshpass_agent.settings.configuration import VARIABLES as AGENT_VARIABLES
from meshpass_agent.settings.proxy_config import ProxyConfig
from meshpass_istiod.config.conversion import InvalidError, convert
from meshpass_istiod.config.mesh.settings import ProxyDefaults, parse_mesh_config
from meshpass_istiod.config.names import annotations_of, node_warnings
from meshpass_istiod.config.telemetry.spec import TracingDefaults
from meshpass_istiod.model.instances import Instance
from meshpass_istiod.sources.parsing import parse_cluster_object
from meshpass_istiod.variables import VARIABLES as ISTIOD_VARIABLES
from scripts.compatibility_page import models
from tests.docs.pages import ROOT
from tests.istiod.check.checking import assert_says, deployment, istiod, lines, route
from tests.support.cluster import service
from tests.support.manifests import manifest

FIELDS = sections("resources")["fields"]
# The agent's part of the table has the fields of these two.
MODELS = [model for model in models() if model not in (ProxyDefaults, TracingDefaults)]


def declared(*groups):
    found = {setting.name for group in groups for setting in group.declared()}
    return {name for name in found if not name.startswith("MESHPASS_")}


def honoured(entries):
    return {name for name in entries.having(Status.HONOURED) if not name.endswith("*")}


def source_of(*folders):
    return "".join(path.read_text() for x in folders for path in (ROOT / x).rglob("*.py"))


def test_each_honoured_field_is_declared_and_each_declared_field_has_a_status():
    assert len({model.__name__ for model in MODELS}) == len(MODELS)
    assert FIELDS.keys() <= {model.__name__ for model in MODELS}
    for model in MODELS:
        entries = names("resources", "fields", model.__name__)
        assert honoured(entries) <= set(model.__struct_encode_fields__) <= set(entries), model


def test_a_model_accepts_each_unsupported_field_unless_it_is_refused():
    for model in MODELS:
        if model.__name__ not in ("MeshConfig", "ExtensionProvider"):  # their loader sifts them
            entries = names("resources", "fields", model.__name__).values()
            accepted = {entry.name for entry in entries if not entry.is_refused}
            assert accepted <= set(model.__struct_encode_fields__), model


def test_a_model_refuses_each_refused_field():
    valid = {
        "Delay": {"fixedDelay": "1s"},
        "Abort": {"httpStatus": 500},
        "Ingress": {"port": {"number": 80, "protocol": "HTTP"}},
        "TargetRef": {"kind": "Service", "name": "web"},
    }
    for model in MODELS:
        entries = names("resources", "fields", model.__name__).values()
        for name in (entry.name for entry in entries if entry.is_refused):
            convert(given := valid.get(model.__name__, {}), model)
            types = {field.encode_name: str(field.type) for field in msgspec.structs.fields(model)}
            kind = types.get(name, "")
            value = ["a"] if "tuple" in kind else {} if "dict" in kind else "1s"
            with pytest.raises(InvalidError, match=f"{name}.*(not supported|unknown field)"):
                convert(given | {name: value}, model)


def test_the_honoured_variables_are_the_declared_ones():
    metadata = {f"ISTIO_META_{name}" for name in honoured(names("istiod", "metadata"))}
    capture = {name for flag in CaptureOptions.declared() for name in flag.names.split()}
    agents, listed = declared(*AGENT_VARIABLES), honoured(names("agent", "variables"))

    assert agents - metadata == listed - (capture - agents) - {"PROXY_CONFIG"}
    assert all(names("agent", "variables").find(x) for x in capture if x.startswith("ISTIO_"))
    assert declared(*ISTIOD_VARIABLES) == honoured(names("istiod", "variables")) - {"KUBECONFIG"}


def test_the_honoured_fields_of_proxy_config_are_the_declared_ones():
    istiods = set(ProxyDefaults.__struct_encode_fields__) - {"asJson"}
    istiods |= {f"tracing.{name}" for name in TracingDefaults.__struct_encode_fields__}
    injectors = {"proxyMetadata", "interceptionMode", "holdApplicationUntilProxyStarts"}

    assert honoured(names("agent", "ProxyConfig")) == declared(ProxyConfig) | istiods | injectors


def test_the_code_reads_each_honoured_annotation_label_and_metadata():
    source = source_of("agent", "istiod", "meshpass")
    kinds = sections("kubernetes")["annotations"]
    listed = {name for kind in kinds for name in honoured(annotations_of(kind))}
    listed |= honoured(names("kubernetes", "labels")) | honoured(names("istiod", "metadata"))
    # The code joins some names from a prefix and an ending.
    endings = {x: re.sub(r".*/(statsInclusion)?|^TLS_CLIENT_", "", x) for x in listed}

    assert {name for name, ending in endings.items() if f'{ending}"' not in source} == set()


def test_the_metadata_that_istiod_reads_is_honoured():
    source = (ROOT / "istiod/meshpass_istiod/translate/node.py").read_text()
    read = set(re.findall(r'metadata\.get\("(\w+)"', source))

    assert {"NAMESPACE"} <= read <= honoured(names("istiod", "metadata"))


def test_the_agent_reads_only_its_own_part():
    source = source_of("agent", "meshpass")

    assert set(re.findall(r'\b(?:names|sections)\("(\w+)"', source)) == {"agent"}


def test_the_newer_locality_label_wins():
    given = manifest("WorkloadEntry", "vm", address="10.0.0.1")
    given["spec"]["labels"] = {"istio-locality": "a.b", "topology.istio.io/locality": "c.d"}

    assert Instance.of_entry(parse_cluster_object(given).resource).workload.locality == "c/d"


def test_a_rows_values_and_note():
    row = parse("[a]\nrefused  B: x y=true\n  z* -- it is\n  absent\n")["a"]["B"]

    assert [row["x"].is_unmet_by(x) for x in ("", "0", False, {}, "on")] == [0, 0, 0, 0, 1]
    assert [row["y"].is_unmet_by(x) for x in ("", "1", True, "false")] == [0, 0, 0, 1]
    assert row.find("zone").note == "it is absent"
    with pytest.raises(ValueError, match="x has two rows"):
        parse("[a]\nhonoured x\nharmless x")


def test_a_resources_annotations_and_labels_are_reported():
    given = route()
    given["metadata"] |= {
        "annotations": {"istio.io/dry-run": "true", "example.com/a": "b"},
        "labels": {"istio.io/rew": "a", "operator.istio.io/version": "1"},
    }

    parsed = parse_cluster_object(given)

    assert parsed.resource
    assert [warning.detail for warning in parsed.warnings] == [
        "metadata.annotations.istio.io/dry-run: unknown, and has no effect",
        "metadata.labels.istio.io/rew: unknown, and has no effect",
    ]


def test_a_mesh_field_is_reported_only_if_it_asks_for_something():
    text = "proxyListenPort: 15001\nproxyHttpPort: 8\nconfigSources: [{address: 'k8s://'}]\nnew: 1"

    _, warnings = parse_mesh_config(text, "mesh")

    assert [warning.path for warning in warnings] == [("new",), ("proxyHttpPort",)]


def test_a_nodes_metadata_cannot_fill_the_log():
    found = list(node_warnings({f"{index}{x * 999}": "" for index in range(99) for x in "X\n"}))

    assert len(found) == 16
    assert all(len(str(item)) < 200 and "\n" not in str(item) for item in found)


def test_check_reports_from_each_part_of_the_table():
    variables = {"ISTIO_META_HTTP_PROXY_PORT": "80", "ISTIO_META_DNS_CAPTRUE": "true"}
    variables |= {"ISTIO_META_MESH_ID": "m", "ISTIO_DUALSTACK": "true", "TZ": "UTC"}
    fields = {"proxyMetadata": variables, "tracing": {"samplng": 1}}
    web = service("web")
    web["metadata"]["labels"] = {"istio.io/persistent-session": "a", "istio.io/use-waypoint": "w"}

    assert_says(
        lines(
            deployment(annotations={"proxy.istio.io/config": json.dumps(fields)}),
            istiod(PILOT_PUSH_THROTTLE="9", XDS_AUTH="true", PILOT_X="1", SHARED_MESH_CONFIG="a"),
            web,
        ),
        ("warning", "ISTIO_META_HTTP_PROXY_PORT is not supported"),
        ("warning", "ISTIO_META_DNS_CAPTRUE is unknown", "did you mean DNS_CAPTURE?"),
        ("warning", "ISTIO_DUALSTACK is not a known variable"),
        ("warning", "tracing.samplng", "not a known field"),
        ("warning", "PILOT_X is not a known variable"),
        ("error", "SHARED_MESH_CONFIG is set"),
        ("warning", "persistent-session", "use consistentHash"),
        ("error", "use-waypoint", "ambient"),
    )


def test_istiod_refuses_a_variable_that_would_restrict(world):
    refusal = world.istiod(BLOCKED_CIDRS_IN_JWKS_URIS="10.0.0.0/8").refusal()

    assert "BLOCKED_CIDRS_IN_JWKS_URIS is set, and is not supported" in refusal


def test_istiod_reports_a_proxys_metadata_but_none_of_the_agents_own(world):
    control_plane = world.istiod().start().ready()

    world.agent(control_plane, envoy=True, ISTIO_META_HTTP_PROXY_PORT="80").start().ready()

    control_plane.wait_for_log("ISTIO_META_HTTP_PROXY_PORT is not supported")
    assert "is unknown" not in control_plane.log
