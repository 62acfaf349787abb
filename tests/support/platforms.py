"""What managed platforms do to a cluster, done to a test's real API server."""

import base64
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from meshpass_istiod.inject.registration import MUTATING, VALIDATING
from meshpass_istiod.kube import kinds
from tests.support import pki
from tests.support.cluster import core
from tests.support.crds import gateway_crd
from tests.support.namespaces import HUB_IPV4

FIRST_ID, LAST_ID = 1000680000, 1000689999
ID_RANGES = {
    "openshift.io/sa.scc.uid-range": f"{FIRST_ID}/10000",
    "openshift.io/sa.scc.supplemental-groups": f"{FIRST_ID}/10000",
}
MAY_CAPTURE = "example.com/may-capture"  # stands for a constraint that lets istio-init be root
AKS_REQUIREMENTS = [
    {"key": "control-plane", "operator": "NotIn", "values": ["true"]},
    {"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]},
]


def enforce_as_aks(cluster, name):
    """It ignores the annotation that opts out, which a configuration of 0.1.0 lacks."""

    def write():
        found = cluster.get(path := MUTATING.path(name=name))
        for hook in found["webhooks"]:
            given = hook["namespaceSelector"]["matchExpressions"]
            given += [item for item in AKS_REQUIREMENTS if item not in given]
        return cluster.request("PUT", f"{path}?fieldManager=admissionsenforcer", found)[0]

    while (status := write()) == 409:
        pass
    assert status == 200


def add_gke_firewall(node):
    """The API server shares the node's network, so the ports of probes and callers stay open."""
    node.run(
        *("iptables", "-A", "OUTPUT", "-p", "tcp", "--syn", "!", "-d", HUB_IPV4, "-o", "hub"),
        *("-m", "multiport", "!", "--dports", "443,10250,80,8080,15020,15021", "-j", "REJECT"),
    )


class OpenShift:
    """Its API group, and its `restricted-v2` constraint on ids, as a pair of webhooks."""

    def __init__(self, node):
        self._cluster = cluster = node.cluster
        files = pki.Authority().leaf("127.0.0.1").write(node.folder / "openshift")
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(files / "cert-chain.pem", files / "key.pem")
        self._server = server = node.hub.call(ThreadingHTTPServer, ("127.0.0.1", 0), _Constraint)
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        bundle = base64.b64encode((files / "root-cert.pem").read_bytes()).decode()
        for kind, name in (MUTATING, "Mutating"), (VALIDATING, "Validating"):
            url = f"https://127.0.0.1:{server.server_port}/{name}"
            rule = {"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"]}
            hook = {
                "name": "constraint.example.com",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "clientConfig": {"url": url, "caBundle": bundle},
                "rules": [rule | {"resources": ["pods"]}],
            }
            # Its name sorts first, as OpenShift assigns ids before any webhook is called.
            item = core(f"{name}WebhookConfiguration", "0-openshift", None, webhooks=[hook])
            cluster.apply(item | {"apiVersion": kind.api_version})
        definition = gateway_crd("GatewayClass")
        names = {"kind": "SecurityContextConstraints", "plural": "securitycontextconstraints"}
        definition["metadata"] = {"name": f"{names['plural']}.security.openshift.io"}
        definition["spec"] |= {"group": "security.openshift.io", "names": names}
        cluster.apply(definition)
        node.until(lambda: "security.openshift.io" in json.dumps(cluster.get("/apis")))

    def create_namespace(self, name, labels=None):
        item = core("Namespace", name, None, labels)
        item["metadata"]["annotations"] = ID_RANGES
        self._cluster.apply(item)
        self._cluster.request("POST", kinds.SERVICE_ACCOUNTS.path(name), _account(name))

    def close(self):
        self._server.shutdown()
        self._server.server_close()


def _account(namespace):
    return core("ServiceAccount", "default", namespace)


class _Constraint(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["content-length"])))
        request = review.pop("request")
        judge = _assign_ids if self.path.startswith("/Mutating") else _verify_ids
        review["response"] = {"uid": request["uid"], **judge(request["object"])}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", len(body := json.dumps(review).encode()))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _containers(spec):
    return [*spec.get("initContainers", ()), *spec["containers"]]


def _assign_ids(pod):
    spec = pod["spec"]
    shared = spec.setdefault("securityContext", {})
    shared.setdefault("fsGroup", FIRST_ID)
    for container in _containers(spec):
        own = container.setdefault("securityContext", {})
        own.setdefault("runAsUser", shared.get("runAsUser", FIRST_ID))
    patch = json.dumps([{"op": "replace", "path": "/spec", "value": spec}]).encode()
    return {"allowed": True, "patchType": "JSONPatch", "patch": base64.b64encode(patch).decode()}


def _verify_ids(pod):
    spec, may_capture = pod["spec"], MAY_CAPTURE in pod["metadata"].get("annotations", {})
    refused = [
        item["name"]
        for item in _containers(spec)
        if not FIRST_ID <= item["securityContext"]["runAsUser"] <= LAST_ID
        if not (may_capture and item["name"] == "istio-init")
    ]
    refused += ["fsGroup"] * (spec["securityContext"]["fsGroup"] != FIRST_ID)
    return {"allowed": not refused, "status": {"message": f"not in the range: {refused}"}}
