"""CDS for what is no service: the proxy's own application, and the ways out for other traffic."""

from envoy.config.cluster.v3.cluster_pb2 import Cluster

from meshpass._internal.addresses import Address
from meshpass._internal.xds.resource import Resource
from meshpass_istiod.config.protocols import Protocol
from meshpass_istiod.discovery.generators.clusters import DEFAULTS, http_options
from meshpass_istiod.discovery.generators.fragments import socket_address
from meshpass_istiod.discovery.generators.sharing import shared


@shared
def application_cluster(port: int, application: Address | str, protocol: Protocol) -> Resource:
    name = f"inbound|{port}||"
    if isinstance(application, Address):
        address = socket_address(application)
    else:
        address = {"pipe": {"path": application}}
    cluster = Cluster(
        name=name,
        **DEFAULTS,
        type="STATIC",
        load_assignment={
            "cluster_name": name,
            "endpoints": [{"lb_endpoints": [{"endpoint": {"address": address}}]}],
        },
        typed_extension_protocol_options=http_options(protocol),
    )
    return Resource(name, cluster)
