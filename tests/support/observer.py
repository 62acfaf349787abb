"""What a running istiod tells a proxy that connects now."""

from contextlib import closing

from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.endpoint.v3.endpoint_pb2 import ClusterLoadAssignment

from meshpass._internal.xds import type_urls
from tests.support import xds


class Observer:
    def __init__(self, istiod, namespace="shop"):
        self.istiod, self.namespace = istiod, namespace

    def connect(self, account="observer", address="10.9.9.9", *, pod=None, **metadata):
        """A proxy's stream, which has asked for nothing yet."""
        token = self.istiod.token(self.namespace, account, **({"pod": pod} if pod else {}))
        node_id = f"sidecar~{address}~{pod or 'vm'}.{self.namespace}~{self.namespace}.svc.local"
        return xds.Stream(
            self.istiod.channel(),
            headers=[("authorization", f"Bearer {token}")],
            as_node=xds.node(node_id, **metadata),
        )

    def join(self, account, address, **metadata):
        """A stream that has been answered."""
        stream = self.connect(account, address, **metadata)
        stream.subscribe(type_urls.CLUSTER)
        stream.receive()
        return stream

    def refusal(self, account, address, **metadata):
        with closing(self.connect(account, address, **metadata)) as stream:
            stream.subscribe(type_urls.CLUSTER)
            return stream.ending()

    def ask(self, type_url, *names, **node):
        with closing(self.connect(**node)) as stream:
            stream.subscribe(type_url, *names)
            return stream.receive()

    def hosts(self, **node):
        clusters = xds.unpack(self.ask(type_urls.CLUSTER, **node), Cluster)
        return {item.name.split("|")[3] for item in clusters if item.name.startswith("outbound|")}

    def endpoints(self, host, port=80):
        """Each address, with its region."""
        response = self.ask(type_urls.ENDPOINTS, f"outbound|{port}||{host}")
        return {
            entry.endpoint.address.socket_address.address: group.locality.region
            for assignment in xds.unpack(response, ClusterLoadAssignment)
            for group in assignment.endpoints
            for entry in group.lb_endpoints
        }

    def inbound(self, **node):
        """The bytes of its listeners, which differ as its policies do."""
        return [body.value for body in xds.bodies(self.ask(type_urls.LISTENER, **node))]


def report_health(stream, fault=None):
    detail = {"error_detail": {"code": 13, "message": fault}} if fault else {}
    stream.send(type_url=type_urls.HEALTH, **detail)
