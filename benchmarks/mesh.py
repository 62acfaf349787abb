"""Services, their pods and their rules on a real API server."""

import http.client
import ipaddress
import json
import ssl
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from meshpass_istiod.kube import kinds
from tests.support import cluster as kube
from tests.support import manifests, xds
from tests.support.cluster import Cluster, path_of
from tests.support.crds import install_crds

ENDPOINTS_EACH, CALLED_EACH = 3, 10
ROUTED_ONE_IN = 5  # of the services, where there are rules
_RULE_KINDS = ("Sidecar", "VirtualService", "DestinationRule", "PeerAuthentication")
_ENVOY = {
    "user_agent_build_version": {"version": {"major_number": 1, "minor_number": 40}},
    "extensions": [{"name": "envoy.access_loggers.stats"}],
}

Manifest = dict[str, Any]


class QuickCluster(Cluster):
    """Keeps a connection for each thread, as a large mesh takes tens of thousands of calls."""

    _own = threading.local()

    def call(self, method: str, path: str, body: Manifest | None = None) -> Any:
        if threading.current_thread() is threading.main_thread():
            return super().call(method, path, body)  # its connection would idle until it closed
        if not hasattr(self._own, "link"):
            tls = ssl.create_default_context(cafile=self._root)
            self._own.link = http.client.HTTPSConnection("127.0.0.1", self.port, context=tls)
        headers = {
            "authorization": f"Bearer {kube.ADMIN_TOKEN}",
            "content-type": f"application/{'merge-patch+' * (method == 'PATCH')}json",
        }
        self._own.link.request(method, path, body and json.dumps(body).encode(), headers)
        reply = self._own.link.getresponse()
        content = reply.read()
        assert 200 <= reply.status < 300, (reply.status, content)
        return json.loads(content)


class Mesh:
    """Service number n is `s<n>`, with an account and three pods. Namespaces take turns."""

    def __init__(self, cluster: Cluster, namespaces: int = 1) -> None:
        self.cluster = cluster
        self.size = 0
        self._namespaces = [f"shop{number or ''}" for number in range(namespaces)]
        self._pods: set[tuple[int, int]] = set()
        self._rules: list[Manifest] = []
        install_crds(cluster, *_RULE_KINDS, "AuthorizationPolicy")
        _in_parallel(cluster.create_namespace, self._namespaces)

    def grow_to(self, size: int) -> None:
        _in_parallel(self.create_pods, range(self.size, size))
        _in_parallel(self.add_service, range(self.size, size))
        self.size = size

    def add_rules(self) -> None:
        """Each namespace sees itself alone, and some of its services have routes and a policy."""
        for namespace in self._namespaces:
            own = [{"hosts": ["./*", "istio-system/*"]}]
            self._rules.append(manifests.manifest("Sidecar", "default", namespace, egress=own))
            self._rules.append(manifests.mtls("STRICT", namespace=namespace))
        for service in range(self.size):
            if service // len(self._namespaces) % ROUTED_ONE_IN == 0:
                self._rules += (self.routes(service), self.subsets(service), self.policy(service))
        _in_parallel(self.create, self._rules)

    def remove_rules(self) -> None:
        _in_parallel(self.cluster.delete, self._rules)
        self._rules = []

    def sees(self, client: int, service: int) -> bool:
        return not self._rules or self.are_neighbours(client, service)

    def are_neighbours(self, one: int, other: int) -> bool:
        return self.namespace(one) == self.namespace(other)

    def namespace(self, service: int) -> str:
        return self._namespaces[service % len(self._namespaces)]

    def host(self, service: int) -> str:
        return f"s{service}.{self.namespace(service)}.svc.cluster.local"

    def create(self, item: Manifest) -> None:
        self.cluster.call("POST", path_of(item), item)

    def create_pods(self, service: int, count: int = ENDPOINTS_EACH) -> None:
        name, namespace = f"s{service}", self.namespace(service)
        labels = {"app": name, "version": "v1", "security.istio.io/tlsMode": "istio"}
        if (service, 0) not in self._pods:
            self.create(kube.core("ServiceAccount", name, namespace))
        for replica in range(count):
            if (service, replica) not in self._pods:
                self._pods.add((service, replica))
                self.create(pod := kube.pod(namespace, f"{name}-{replica}", name, labels))
                self.cluster.run_pod(pod, address(service, replica))

    def add_service(self, service: int) -> None:
        self.create(self._slice(service, range(ENDPOINTS_EACH)))
        self.create(kube.service(f"s{service}", self.namespace(service)))

    def remove_service(self, service: int) -> None:
        self.cluster.delete(kube.service(f"s{service}", self.namespace(service)))
        self.cluster.delete(self._slice(service, ()))

    def set_endpoints(self, service: int, replicas: Iterable[int]) -> None:
        changed = self._slice(service, replicas)
        self.cluster.call("PATCH", f"{path_of(changed)}/s{service}", changed)

    def routes(self, service: int, path: str = "/next") -> Manifest:
        default = {"destination": {"host": f"s{service}"}}
        subset = {"destination": {"host": f"s{service}", "subset": "v1"}}
        http = [{"match": [{"uri": {"prefix": path}}], "route": [subset]}, {"route": [default]}]
        return self._rule("VirtualService", service, hosts=[f"s{service}"], http=http)

    def subsets(self, service: int) -> Manifest:
        subsets = [{"name": "v1", "labels": {"version": "v1"}}]
        return self._rule("DestinationRule", service, host=f"s{service}", subsets=subsets)

    def policy(self, service: int) -> Manifest:
        selector = {"matchLabels": {"app": f"s{service}"}}
        rules = [{"from": [{"source": {"namespaces": [self.namespace(service)]}}]}]
        return self._rule("AuthorizationPolicy", service, selector=selector, rules=rules)

    def token(self, service: int) -> str:
        """Of its first pod, which is the one with a sidecar."""
        pod = {"apiVersion": "v1", "kind": "Pod", "name": f"s{service}-0"}
        spec = {"audiences": ["istio-ca"], "expirationSeconds": 3600, "boundObjectRef": pod}
        account = kinds.SERVICE_ACCOUNTS.path(self.namespace(service), f"s{service}")
        return str(self.cluster.call("POST", f"{account}/token", {"spec": spec})["status"]["token"])

    def tokens(self, count: int) -> list[str]:
        return _in_parallel(self.token, range(count))

    def callees(self, client: int) -> list[int]:
        """Returns the services that it calls, which are spread evenly over those that it sees."""
        seen = range(self.size)
        if self._rules:
            seen = seen[client % len(self._namespaces) :: len(self._namespaces)]
        own, stride = seen.index(client), max(1, len(seen) // CALLED_EACH)
        places = (own + 1 + call * stride for call in range(min(CALLED_EACH, len(seen))))
        return [seen[place % len(seen)] for place in places]

    def node(self, service: int) -> Manifest:
        own, namespace = address(service, 0), self.namespace(service)
        return _ENVOY | xds.node(
            f"sidecar~{own}~s{service}-0.{namespace}~{namespace}.svc.cluster.local",
            NAMESPACE=namespace,
            SERVICE_ACCOUNT=f"s{service}",
            INSTANCE_IPS=own,
            CLUSTER_ID="Kubernetes",
            ISTIO_VERSION="1.29.6",
            MESHPASS_COUNTS_TRAFFIC="1",
            LABELS={"app": f"s{service}"},
        )

    def _rule(self, kind: str, service: int, **spec: object) -> Manifest:
        return manifests.manifest(kind, f"s{service}", self.namespace(service), **spec)

    def _slice(self, service: int, replicas: Iterable[int]) -> Manifest:
        pods = {address(service, replica): f"s{service}-{replica}" for replica in replicas}
        item = kube.endpoint_slice(f"s{service}", pods, self.namespace(service))
        for endpoint in item["endpoints"]:
            endpoint["conditions"] = {"ready": True}
            endpoint["targetRef"]["namespace"] = self.namespace(service)
        return item


def address(service: int, replica: int) -> str:
    return str(ipaddress.ip_address("10.128.0.100") + service * 256 + replica)


def _in_parallel(do: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(do, items))
