"""A cluster of one node, in network namespaces that have no way out.

    node = Node(world)
    node.run("helm", "install", "meshpass", "deploy/helm/meshpass", "-n", "istio-system")
    node.apply(deployment)
    (web,) = node.ready_pods("shop", {"app": "web"})
    web.exec("app", "curl", "http://api")

The API server, the controllers and kube-proxy are Kubernetes' own. This package stands in for the
kubelet, the container engine, the scheduler, DNS and a cloud's load balancers. It applies no
resource limit and no seccomp profile, has IPv4 alone, and raises on a volume, probe or field that
it does not know.
"""

from tests.support.node.node import Node

__all__ = ["Node"]
