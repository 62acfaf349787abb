"""Each supported Envoy accepts the golden meshes and the agent's bootstrap.

`--mode validate` builds every listener and cluster, but binds no port and resolves no name. It
reads no xDS, so all that istiod sends is put into one bootstrap as static resources.
"""

import asyncio
import json
import re
import subprocess
from functools import cache

import pytest
from envoy.config.bootstrap.v3.bootstrap_pb2 import Bootstrap
from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.config.route.v3.route_pb2 import RouteConfiguration
from envoy.extensions.bootstrap.internal_listener.v3 import internal_listener_pb2  # noqa: F401
from envoy.extensions.filters.listener.proxy_protocol.v3 import proxy_protocol_pb2  # noqa: F401
from envoy.extensions.resource_monitors.downstream_connections.v3 import (
    downstream_connections_pb2,  # noqa: F401
)
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.json_format import ParseDict
from google.protobuf.message import Message

from meshpass._internal.sidecar import traffic_records
from meshpass._internal.xds import open_connections, type_urls
from meshpass_cli.demo.processes import packaged_envoy
from meshpass_istiod.config.common.header_variables import VARIABLES
from meshpass_istiod.xds.generators.fragments import packed
from meshpass_istiod.xds.generators.listeners import filters
from tests.golden.render import sent_to_proxies
from tests.golden.test_golden import INPUTS, MESHES
from tests.support import needs

OLDER, NEWEST = (36, 37, 38, 39), 40  # the Makefile installs the older ones
# gRPC does not read its successor, and would accept any server.
_GRPCS_ONLY_WAY = (
    "envoy.extensions.transport_sockets.tls.v3.CertificateValidationContext.match_subject_alt_names"
)
_EVERY_FEATURE = {
    "extensions": ["envoy.access_loggers.stats"],
    "more_metadata": {open_connections.METADATA: "true"},
}
_COUNTED_BY_AGENT = {
    "more_metadata": {open_connections.METADATA: "true", traffic_records.METADATA: "1"}
}


@cache
def sent_to(minor):
    """The distinct resources of all meshes by whether gRPC gets them, and then by their bytes."""

    async def gather():
        found = {True: {}, False: {}}
        for path in INPUTS:
            responses = {}
            features = _EVERY_FEATURE | ({} if "metrics" in path.name else _COUNTED_BY_AGENT)
            await sent_to_proxies(path, responses, envoy=minor, **features)
            for response in (item for some in responses.values() for item in some):
                bodies = response.resources if response.type_url != type_urls.NAME_TABLE else ()
                found["proxyless" in path.name] |= {body.value: body for body in bodies}
        return found

    return asyncio.run(gather())


def unpacked(body):
    descriptor = descriptor_pool.Default().FindMessageTypeByName(body.TypeName())
    return message_factory.GetMessageClass(descriptor).FromString(body.value)


def deprecated_in(message):
    if message.DESCRIPTOR.full_name == "google.protobuf.Any" and message.type_url:
        message = unpacked(message)
    for field, value in message.ListFields():
        if field.GetOptions().deprecated:
            yield field.full_name
        is_map = field.message_type and field.message_type.GetOptions().map_entry
        for item in value.values() if is_map else value if field.is_repeated else [value]:
            if isinstance(item, Message):
                yield from deprecated_in(item)
            elif field.enum_type and (named := field.enum_type.values_by_number[item]):
                yield from [f"{field.full_name}={named.name}"] * named.GetOptions().deprecated


@pytest.fixture(scope="module")
def agent(shared_world):
    """It has written its bootstrap, with each optional part that the agent can add."""
    made = shared_world.agent(
        shared_world.fake(), envoy=True, ENVOY_STATUS_PORT_ENABLE_PROXY_PROTOCOL="true"
    )
    made.start().serving().kill()
    return made


def bootstrap_of(agent):
    (path,) = (agent.folder / "etc/istio/proxy").rglob("envoy-rev*.json")
    return ParseDict(json.loads(path.read_text()), Bootstrap())


def add_as_static(resources, body):
    message, number = unpacked(body), len(resources.listeners) + len(resources.clusters)
    match body.type_url:
        case type_urls.CLUSTER:
            message.name += f"#{number}"
            resources.clusters.append(message)
            return
        case type_urls.ENDPOINTS:
            resources.clusters.append(Cluster(name=f"#{number}", load_assignment=message))
            return
        case type_urls.ROUTES:
            message.validate_clusters.value = False
            message = _listener_with(filters.http_proxy("a", "BASE", (), route_config=message))
        case type_urls.FILTERS:
            entry = {"name": message.name, "typed_config": message.typed_config}
            if message.name.startswith("http"):
                entry = filters.http_proxy("a", "BASE", [entry], route_config=RouteConfiguration())
                message = _listener_with(entry)
            else:
                message = _listener_with(entry, filters.tcp_proxy("a"))
    message.name += f"#{number}"
    for address in (message.address, *(item.address for item in message.additional_addresses)):
        address.socket_address.port_value = 1000 + number
    for chain in (*message.filter_chains, message.default_filter_chain):
        for item in chain.filters:
            _skip_check_of_clusters(item)
    resources.listeners.append(message)


def _skip_check_of_clusters(network_filter):
    """Envoy would look for the clusters of an inline route table under their own names."""
    if network_filter.typed_config.TypeName().endswith("HttpConnectionManager"):
        manager = unpacked(network_filter.typed_config)
        if manager.HasField("route_config"):
            manager.route_config.validate_clusters.value = False
            network_filter.typed_config.value = manager.SerializeToString()


def _listener_with(*network_filters):
    address = {"socket_address": {"address": "127.0.0.1"}}
    return Listener(address=address, filter_chains=[{"filters": network_filters}])


@pytest.mark.parametrize(
    ("is_for_grpc", "expected"), [(False, set()), (True, {_GRPCS_ONLY_WAY})], ids=["Envoy", "gRPC"]
)
def test_istiod_sends_no_deprecated_field(is_for_grpc, expected):
    bodies = sent_to(NEWEST)[is_for_grpc].values()

    assert {name for body in bodies for name in deprecated_in(body)} == expected


def test_the_bootstrap_has_no_deprecated_field(agent):
    assert set(deprecated_in(bootstrap_of(agent))) == set()


@pytest.mark.parametrize(
    "minor", [*(pytest.param(minor, marks=pytest.mark.system) for minor in OLDER), NEWEST]
)
def test_envoy_accepts_every_mesh_and_the_bootstrap(agent, minor):
    program = packaged_envoy()
    if minor != NEWEST:
        program = needs.TOOLS.parent / f"envoy/1.{minor}/envoy/_bin/envoy"
        if not program.exists():
            needs.unavailable(f"there is no Envoy 1.{minor}: run 'make envoys'")
    assert f"/1.{minor}." in subprocess.check_output([program, "--version"], text=True)
    bootstrap = bootstrap_of(agent)
    for body in sent_to(minor)[False].values():
        add_as_static(bootstrap.static_resources, body)
    every = [{"header": {"key": "a", "value": f"%{name}%"}} for name in VARIABLES]
    add_as_static(
        bootstrap.static_resources, packed(RouteConfiguration(request_headers_to_add=every))
    )
    path = agent.folder / f"1.{minor}.pb"
    path.write_bytes(bootstrap.SerializeToString())

    result = subprocess.run(
        [program, "--mode", "validate", "--log-level", "warn", "-c", path],
        cwd=agent.folder,
        capture_output=True,
        text=True,
    )

    # From 1.39, this mode can crash as it exits, after it has given its verdict.
    assert result.stdout.strip() == f"configuration '{path}' OK", result.stderr[-3000:]
    assert re.findall(r"(?i).*(?:deprecated|unknown field).*", result.stderr) == []


@pytest.mark.parametrize(
    ("mesh", "first", "warning"),
    [("telemetry-tracing", 37, "it traces nothing"), ("policy-allow-deny", 39, "speaks first")],
)
async def test_what_an_older_envoy_lacks_is_reported(mesh, first, warning, caplog, tmp_path):
    path = tmp_path / "on-tcp.yaml"
    text = (MESHES / f"{mesh}.in.yaml").read_text()
    path.write_text(
        text.replace("{name: http, port: 80, targetPort", "{name: tcp, port: 80, targetPort")
    )

    await sent_to_proxies(path, envoy=first)
    assert warning not in caplog.text

    await sent_to_proxies(path, envoy=first - 1)
    assert warning in caplog.text
