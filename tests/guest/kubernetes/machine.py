"""The disk of a guest that is a Kubernetes node: containerd, runc, a kubelet and kube-proxy."""

import json
import shutil

from tests.guest import image
from tests.guest.kubernetes.images import PAUSE
from tests.guest.kubernetes.layers import add_images
from tests.support import needs
from tests.support.namespaces import HUB_IPV4

POD_RANGE = "10.88.0.0/24"
KUBECONFIG = "/etc/kubernetes/kubeconfig"
_PACKAGES = ("conntrack", "containerd", "containernetworking-plugins", "iptables", "runc")

_CONTAINERD = f"""
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE}"
stats_collect_period = 3600
cni.bin_dir = "/usr/lib/cni"
[timeouts]
"io.containerd.timeout.shim.cleanup" = "2m"
"io.containerd.timeout.shim.load" = "2m"
"io.containerd.timeout.shim.shutdown" = "2m"
"io.containerd.timeout.task.state" = "2m"
"""
# The node routes between its pods, so that kube-proxy's rules see both directions.
_POD_NETWORK = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [
        {
            "type": "ptp",
            "ipam": {"type": "host-local", "subnet": POD_RANGE, "routes": [{"dst": "0.0.0.0/0"}]},
        }
    ],
}
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "clusterDNS": [HUB_IPV4],
    "clusterDomain": "cluster.local",
    # Only the test's own network reaches the kubelet.
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    # An image that was collected could not be pulled again.
    "imageGCHighThresholdPercent": 100,
    # These spare the emulated processor, or wait for it.
    "localStorageCapacityIsolation": False,
    "nodeStatusUpdateFrequency": "1m",
    "runtimeRequestTimeout": "15m",
}
_FLAGS = {
    "kubelet": "--config=/etc/kubernetes/kubelet.json --housekeeping-interval=1m",
    "kube-proxy": f"--proxy-mode=iptables --cluster-cidr={POD_RANGE} --iptables-sync-period=5m",
}


def build(folder, images):
    """Returns the guest's image. `images` names those of buildah's that it holds."""

    def prepare(root):
        add_images(root, images)
        image.write(root, "/etc/containerd/config.toml", _CONTAINERD)
        image.write(root, "/etc/cni/net.d/pods.conflist", json.dumps(_POD_NETWORK))
        image.write(root, "/etc/kubernetes/kubelet.json", json.dumps(_KUBELET))
        image.write(root, "/etc/sysctl.d/node.conf", "net.ipv4.ip_forward = 1\n")
        for name, flags in _FLAGS.items():
            shutil.copy(needs.tool(name), root / "usr/local/bin")
            command = f"/usr/local/bin/{name} --kubeconfig={KUBECONFIG} {flags}"
            unit = f"[Service]\nEnvironment=GOGC=400\nExecStart={command}\n"
            image.write(root, f"/etc/systemd/system/{name}.service", unit)

    return image.build(folder, packages=_PACKAGES, prepare=prepare)
