"""Our copies of Envoy's messages agree with Envoy's, and no name of ours can clash."""

import importlib
import pkgutil

import pytest
from envoy.config.cluster.v3 import cluster_pb2
from envoy.config.listener.v3 import listener_pb2
from envoy.config.route.v3 import route_pb2
from envoy.extensions.filters.network.http_connection_manager.v3 import http_connection_manager_pb2
from envoy.extensions.filters.network.tcp_proxy.v3 import tcp_proxy_pb2
from envoy.extensions.transport_sockets.proxy_protocol.v3 import upstream_proxy_protocol_pb2
from envoy.extensions.transport_sockets.tls.v3 import secret_pb2 as envoy_secret
from envoy.extensions.transport_sockets.tls.v3 import tls_spiffe_validator_config_pb2
from envoy.service.discovery.v3 import discovery_pb2 as envoy_discovery

from meshpass import _proto
from meshpass._proto import discovery_pb2, routing_pb2, secret_pb2


def shape_of(field):
    oneof, message = field.containing_oneof, field.message_type
    return (
        field.number,
        field.type,
        field.is_repeated,
        oneof and oneof.name,
        message and message.name,
    )


def differences(ours, theirs):
    for field in ours.fields:
        twin = theirs.fields_by_name.get(field.name)
        if twin is None or shape_of(field) != shape_of(twin):
            yield field.full_name
        elif field.message_type and field.message_type is not twin.message_type:
            yield from differences(field.message_type, twin.message_type)


@pytest.mark.parametrize(
    ("ours", "envoys", "name"),
    [
        (discovery_pb2, envoy_discovery, "DiscoveryRequest"),
        (discovery_pb2, envoy_discovery, "DiscoveryResponse"),
        (discovery_pb2, envoy_discovery, "DeltaDiscoveryRequest"),
        (discovery_pb2, envoy_discovery, "DeltaDiscoveryResponse"),
        (secret_pb2, envoy_secret, "Secret"),
        (secret_pb2, tls_spiffe_validator_config_pb2, "SPIFFECertValidatorConfig"),
        (routing_pb2, route_pb2, "RouteConfiguration"),
        (routing_pb2, listener_pb2, "Listener"),
        (routing_pb2, cluster_pb2, "Cluster"),
        (routing_pb2, tcp_proxy_pb2, "TcpProxy"),
        (routing_pb2, http_connection_manager_pb2, "HttpConnectionManager"),
        (routing_pb2, upstream_proxy_protocol_pb2, "ProxyProtocolUpstreamTransport"),
    ],
)
def test_each_field_has_envoys_name_number_and_type(ours, envoys, name):
    assert not list(differences(getattr(ours, name).DESCRIPTOR, getattr(envoys, name).DESCRIPTOR))


def test_a_field_that_we_lack_is_written_out_again():
    sent = envoy_discovery.DeltaDiscoveryResponse(
        control_plane={"identifier": "istiod"}, resources=[{"name": "a", "ttl": {"seconds": 5}}]
    )

    relayed = discovery_pb2.DeltaDiscoveryResponse.FromString(sent.SerializeToString())

    assert envoy_discovery.DeltaDiscoveryResponse.FromString(relayed.SerializeToString()) == sent


def test_every_file_and_package_is_named_for_meshpass():
    names = [module.name for module in pkgutil.iter_modules(_proto.__path__, "meshpass._proto.")]
    files = [importlib.import_module(name).DESCRIPTOR for name in names]

    assert {file.package for file in files} == {"meshpass.v1"}
    assert all(file.name.startswith("meshpass/") for file in files)
