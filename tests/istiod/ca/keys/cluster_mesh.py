"""A mesh with a namespace and ConfigMap names of its own, so that tests can share a cluster."""

import itertools
import json
from base64 import b64decode, b64encode

from meshpass_istiod.kube import kinds
from tests.support import pki
from tests.support.cluster import ClusterIstiod, core
from tests.support.programs import run
from tests.support.waiting import until

_numbers = itertools.count()


class _Istiod(ClusterIstiod):
    @property
    def root_pem(self):
        where = (self.variables[name] for name in ("POD_NAMESPACE", "PILOT_CA_CERT_CONFIGMAP"))
        path = kinds.CONFIG_MAPS.path(*where)
        return self.until(lambda: self.cluster.get(path), path)["data"]["root-cert.pem"].encode()


class Mesh:
    def __init__(self, world, cluster):
        self.world, self.cluster = world, cluster
        self.namespace = f"mesh{next(_numbers)}"
        self.roots_map, self.crls_map = f"{self.namespace}-roots", f"{self.namespace}-crls"
        cluster.create_namespace(self.namespace)

    def istiod(self, **variables):
        """Not yet started."""
        own = {
            "POD_NAMESPACE": self.namespace,
            "PILOT_CA_CERT_CONFIGMAP": self.roots_map,
            "PILOT_CRL_CONFIGMAP": self.crls_map,
        }
        folder = self.world.new_folder("istiod")
        return self.world.keep(_Istiod(folder, self.cluster, **own | variables))

    def secret(self, name="istio-ca-secret"):
        return self.cluster.get(kinds.SECRETS.path(self.namespace, name))

    def files(self, name="istio-ca-secret"):
        return {key: b64decode(value) for key, value in self.secret(name)["data"].items()}

    def put_secret(self, files, name="istio-ca-secret", annotations=None):
        data = {key: b64encode(value).decode() for key, value in files.items()}
        secret = core("Secret", name, self.namespace, type="istio.io/ca-root", data=data)
        secret["metadata"]["annotations"] = annotations or {}
        return self.cluster.apply(secret)

    def config_map(self, namespace=None, name=None):
        path = kinds.CONFIG_MAPS.path(namespace or self.namespace, name or self.roots_map)
        return self.cluster.get(path)

    def published(self, namespace=None):
        found = self.config_map(namespace) or {}
        return found.get("data", {}).get("root-cert.pem", "").encode()

    def until_published(self, root_pem, namespace=None):
        until(lambda: self.published(namespace) == root_pem, "the root to be published")

    def leader(self):
        lease = self.cluster.get(kinds.LEASES.path(self.namespace, f"meshpass-{self.roots_map}"))
        return lease and lease["spec"].get("holderIdentity", "").partition("/")[2]

    def report(self, istiod):
        """Empty until it has posted one."""
        posted = (self.config_map(name="meshpass-ca-status") or {}).get("data", {})
        reports = (json.loads(text) for text in posted.values())
        return next((item for item in reports if item["server"].endswith(istiod.address)), {})

    def roots_of(self, istiod):
        roots = istiod.until(lambda: self.report(istiod).get("roots"), "its roots")
        return [int(root["serial"], 16) for root in roots]

    def until_problem(self, istiod, text):
        istiod.until(lambda: text in " ".join(self.report(istiod).get("problems", ())), text)

    def until_healthy(self, istiod):
        istiod.until(lambda: self.report(istiod).get("problems") == [], "no problem")

    def status(self, *arguments, kubeconfig=None):
        variables = {"KUBECONFIG": str(kubeconfig or self.cluster.kubeconfig)}
        return run(
            "meshpass", "ca", "status", "-n", self.namespace, *arguments, variables=variables
        )

    def grant(self, account, rules, *, everywhere=False):
        kind, namespace = ("ClusterRole", None) if everywhere else ("Role", self.namespace)
        name, group = f"{self.namespace}-{account}", "rbac.authorization.k8s.io"
        subjects = [{"kind": "ServiceAccount", "name": account, "namespace": self.namespace}]
        role = {"apiGroup": group, "kind": kind, "name": name}
        for item in (
            core(kind, name, namespace, rules=rules),
            core(f"{kind}Binding", name, namespace, subjects=subjects, roleRef=role),
        ):
            self.cluster.apply(item | {"apiVersion": f"{group}/v1"})

    def api_token(self, account):
        return self.cluster.token(self.namespace, account, audiences=())

    def kubeconfig_of(self, account):
        return self.cluster.write_kubeconfig(self.world.folder / account, self.api_token(account))


def files_of(authority):
    root = pki.pem_of(authority.certificate)
    return {"ca-cert.pem": root, "ca-key.pem": pki.key_pem(authority.key), "root-cert.pem": root}


def serials(root_pem):
    return [root.serial_number for root in pki.certificates_in(root_pem)]


def until_unready(istiod, text):
    def says_so():
        reply = istiod.readiness()
        return reply.status == 503 and text in reply.text

    istiod.until(says_so, f"the reason {text!r}")
