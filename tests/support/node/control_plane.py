"""Kubernetes' own programs, in the hub of a network, where pods can reach them."""

from tests.support import needs, pki
from tests.support.cluster import Cluster, _Killed
from tests.support.namespaces import HUB_IPV4

NODE = "node"
API_SERVICE, SERVICE_RANGE = "10.96.0.1", "10.96.0.0/16"
_CONTROLLERS = (
    "deployment-controller,replicaset-controller,job-controller,endpointslice-controller,"
    "serviceaccount-controller,root-ca-certificate-publisher-controller,"
    "garbage-collector-controller,disruption-controller,namespace-controller"
)


def start_control_plane(world, hub, *flags):
    """Starts etcd, the API server with `flags`, and the controllers. Returns the Cluster."""
    for_pods = pki.Authority().leaf(API_SERVICE).write(world.new_folder("api-service"))
    cluster = Cluster(
        world,
        *("--bind-address=0.0.0.0", f"--advertise-address={HUB_IPV4}"),
        "--endpoint-reconciler-type=lease",
        f"--tls-sni-cert-key={for_pods}/cert-chain.pem,{for_pods}/key.pem:{HUB_IPV4}",
        *flags,
        inside=hub,
    )
    start_client(
        world,
        cluster,
        "kube-controller-manager",
        *(f"--controllers={_CONTROLLERS}", f"--root-ca-file={for_pods}/root-cert.pem"),
        *("--leader-elect=false", "--secure-port=0", "--kube-api-qps=500"),
    )
    return cluster


def start_kube_proxy(world, cluster):
    cluster.inside.ip(f"route add {SERVICE_RANGE} dev hub")
    start_client(
        world,
        cluster,
        "kube-proxy",
        *(f"--hostname-override={NODE}", "--proxy-mode=iptables", "--iptables-min-sync-period=0"),
        # These leave the host's settings alone.
        *("--conntrack-max-per-core=0", "--oom-score-adj=0"),
    )


def start_client(world, cluster, name, *flags):
    """Starts one of Kubernetes' programs beside the API server, as its administrator."""
    command = [needs.tool(name), f"--kubeconfig={cluster.kubeconfig}", *flags]
    world.keep(_Killed(world.new_folder(name), [*cluster.inside.prefix(), *command])).start()
