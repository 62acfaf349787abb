"""A real etcd and kube-apiserver, with no kubelet and no controllers."""

import http.client
import json
import shutil
import ssl
import subprocess
from contextlib import closing

from meshpass_istiod.kube import kinds
from tests.support import chart, needs, pki
from tests.support.ports import free_port
from tests.support.programs import Istiod, Program, save

ADMIN_TOKEN = "the-tests-own-token"
ISSUER = "https://kubernetes.default.svc.cluster.local"


def path_of(item):
    """Of the collection that `item` belongs in."""
    plural = item["kind"].lower().removesuffix("y") + ("ies" if item["kind"].endswith("y") else "s")
    plural = plural.replace("gatewaies", "gateways").replace("sss", "sses")
    return kinds.Kind(item["apiVersion"], plural).path(item["metadata"].get("namespace", ""))


class Cluster:
    """With `inside`, a network namespace, it runs there. `server` can be stopped and started."""

    token_seconds = 3600

    def __init__(self, world, *flags, inside=None):
        self.folder = folder = world.new_folder("cluster")
        self.port, client_port, peer_port = free_port(), free_port(), free_port()
        self.inside = inside
        self._istiod_tokens = {}
        self.kubeconfig = folder / "kubeconfig"
        self._root = pki.Authority().leaf("127.0.0.1").write(folder) / "root-cert.pem"
        self.signing_key = folder / "accounts.pem"
        save(self.signing_key, pki.key_pem(pki.new_rsa_key()))
        save(folder / "tokens.csv", f"{ADMIN_TOKEN},admin,admin,system:masters\n")
        self.write_kubeconfig(self.kubeconfig, ADMIN_TOKEN)
        prefix, etcd = inside.prefix() if inside else [], f"http://127.0.0.1:{client_port}"
        peers = f"http://127.0.0.1:{peer_port}"
        store = [
            *(needs.tool("etcd"), "--unsafe-no-fsync", "--log-level=error"),
            *(f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"),
            *(f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"),
            f"--initial-cluster=default={peers}",
        ]
        server = [
            *(needs.tool("kube-apiserver"), f"--etcd-servers={etcd}", f"--secure-port={self.port}"),
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"),
            *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/16"),
            *("--tls-cert-file=cert-chain.pem", "--tls-private-key-file=key.pem"),
            *("--token-auth-file=tokens.csv", "--authorization-mode=RBAC"),
            f"--service-account-issuer={ISSUER}",
            "--service-account-key-file=accounts.pem",
            "--service-account-signing-key-file=accounts.pem",
            *flags,
        ]
        self._etcd_url, self._peer_url = etcd, peers
        self.etcd = world.keep(_Killed(folder / "etcd", [*prefix, *store])).start()
        self.server = world.keep(_Killed(folder, [*prefix, *server]))
        self.start()
        self.create_namespace("istio-system")

    def start(self):
        self.server.start().until(lambda: self.request("GET", "/readyz")[0] == 200, within=90)
        return self

    def snapshot(self):
        self._etcdctl(f"--endpoints={self._etcd_url}", "snapshot", "save", "snapshot.db")

    def restore(self):
        """Puts the snapshot back as etcd's manual says, so the revisions go backwards."""
        self.server.kill()
        self.etcd.kill()
        shutil.rmtree(data := self.etcd.folder / "default.etcd")
        peers = f"--initial-advertise-peer-urls={self._peer_url}"
        members = f"--initial-cluster=default={self._peer_url}"
        self._etcdctl("snapshot", "restore", "snapshot.db", f"--data-dir={data}", peers, members)
        self.etcd.start()
        self.start()

    def _etcdctl(self, *arguments):
        command = [needs.tool("etcdctl"), *arguments]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True, timeout=60)

    def write_kubeconfig(self, path, token, port=None):
        server = {
            "server": f"https://127.0.0.1:{port or self.port}",
            "certificate-authority": str(self._root),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        }
        save(path, json.dumps(config))
        return path

    def request(self, method, path, body=None):
        """The status, which is 0 if there was no answer, and the body."""
        if self.inside:
            return self.inside.call(self._request, method, path, body)
        return self._request(method, path, body)

    def call(self, method, path, body=None):
        status, content = self.request(method, path, body)
        assert 200 <= status < 300, (status, content)
        return json.loads(content)

    def get(self, path):
        """None if there is no such object."""
        status, content = self.request("GET", path)
        return None if status == 404 else json.loads(content)

    def apply(self, *items):
        """Create or replace each, and return the last."""
        for item in items:
            path = f"{path_of(item)}/{item['metadata']['name']}"
            if old := self.get(path):
                version = {"resourceVersion": old["metadata"]["resourceVersion"]}
                made = self.call("PUT", path, item | {"metadata": item["metadata"] | version})
            else:
                made = self.call("POST", path_of(item), item)
        return made

    def delete(self, item):
        self.call("DELETE", f"{path_of(item)}/{item['metadata']['name']}?gracePeriodSeconds=0")

    def create_namespace(self, name, **labels):
        return self.apply(core("Namespace", name, namespace=None, labels=labels))

    def create_account(self, namespace, name):
        """And its namespace."""
        if not self.get(kinds.NAMESPACES.path(name=namespace)):
            self.create_namespace(namespace)
        return self.get(kinds.SERVICE_ACCOUNTS.path(namespace, name)) or self.apply(
            core("ServiceAccount", name, namespace)
        )

    def create_pod(self, namespace, name, account, address=None, labels=None, ports=()):
        """With an address, it is running and ready."""
        self.create_account(namespace, account)
        made = self.apply(item := pod(namespace, name, account, labels, ports))
        return self.run_pod(item, address) if address else made

    def run_pod(self, item, address):
        status = {
            "phase": "Running",
            "podIP": address,
            "podIPs": [{"ip": address}],
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        path = f"{path_of(item)}/{item['metadata']['name']}/status"
        return self.call("PATCH", path, {"status": status})

    def token(self, namespace, account, *, pod=None, audiences=("istio-ca",)):
        self.create_account(namespace, account)
        spec = {"audiences": list(audiences), "expirationSeconds": self.token_seconds}
        if pod:
            spec["boundObjectRef"] = {"apiVersion": "v1", "kind": "Pod", "name": pod}
        path = f"{kinds.SERVICE_ACCOUNTS.path(namespace, account)}/token"
        return self.call("POST", path, {"spec": spec})["status"]["token"]

    def istiod_token(self, variables):
        """Of the chart's account for an istiod with those variables. What exists is kept."""
        account, *roles = chart.permissions(variables)
        if (key := json.dumps(roles)) not in self._istiod_tokens:
            names = account["metadata"]["namespace"], account["metadata"]["name"]
            self._istiod_tokens[key] = self.token(*names, audiences=())
            for item in roles:
                assert self.request("POST", path_of(item), item)[0] in (201, 409)
        return self._istiod_tokens[key]

    def _request(self, method, path, body):
        tls = ssl.create_default_context(cafile=self._root)
        headers = {
            "authorization": f"Bearer {ADMIN_TOKEN}",
            "content-type": f"application/{'merge-patch+' * (method == 'PATCH')}json",
        }
        with closing(
            http.client.HTTPSConnection("127.0.0.1", self.port, timeout=60, context=tls)
        ) as link:
            try:
                link.request(method, path, None if body is None else json.dumps(body), headers)
                reply = link.getresponse()
                return reply.status, reply.read()
            except (OSError, http.client.HTTPException) as error:
                return 0, repr(error).encode()


class _Killed(Program):
    """A clean stop would take many seconds."""

    def environment(self):
        return {"GOGC": "800"} | super().environment()  # a third less CPU for each start

    def close(self):
        if self.is_running:
            self.kill()


def core(kind, name, namespace, labels=None, **fields):
    metadata = {
        "name": name,
        **({"namespace": namespace} if namespace else {}),
        "labels": labels or {},
    }
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields}


def pod(namespace, name, account, labels=None, ports=()):
    container = {"name": "app", "image": "app", "ports": list(ports)}
    spec = {"serviceAccountName": account, "containers": [container]}
    return core("Pod", name, namespace, labels, spec=spec)


def service(name, namespace="shop", **spec):
    """From port 80 to port 8080 of the pods with the label app=<name>."""
    ports = [{"name": "http", "port": 80, "targetPort": 8080}]
    return core("Service", name, namespace, spec={"selector": {"app": name}, "ports": ports} | spec)


def endpoint_slice(service_name, pods, namespace="shop", name=None):
    """`pods` maps each address to its pod's name, or to None."""
    endpoints = [
        {"addresses": [address], **({"targetRef": {"kind": "Pod", "name": pod}} if pod else {})}
        for address, pod in pods.items()
    ]
    labels, ports = {"kubernetes.io/service-name": service_name}, [{"name": "http", "port": 8080}]
    fields = {"addressType": "IPv4", "ports": ports, "endpoints": endpoints}
    item = core("EndpointSlice", name or service_name, namespace, labels, **fields)
    return item | {"apiVersion": kinds.ENDPOINT_SLICES.api_version}


class ClusterIstiod(Istiod):
    """Ours, with no state directory, as the chart's service account.

    Another --kubeconfig among the flags makes it someone else.
    """

    def __init__(self, folder, cluster, *flags, **variables):
        self.kubeconfig = folder / "kubeconfig"
        super().__init__(folder, f"--kubeconfig={self.kubeconfig}", *flags, **variables)
        self.command.remove(f"--state-dir={self.state}")
        self.cluster = cluster

    def start(self):
        given = [str(word) for word in self.command if str(word).startswith("--kubeconfig")]
        if given == [f"--kubeconfig={self.kubeconfig}"]:
            token = self.cluster.istiod_token(self.environment())
            self.cluster.write_kubeconfig(self.kubeconfig, token)
        return super().start()

    @property
    def root_pem(self):
        """As its own namespace's ConfigMap has it."""
        namespace = self.variables.get("POD_NAMESPACE", "istio-system")
        path = kinds.CONFIG_MAPS.path(namespace, "istio-ca-root-cert")
        return self.until(lambda: self.cluster.get(path), path)["data"]["root-cert.pem"].encode()

    def token(self, namespace="shop", account="web", **options):
        return self.cluster.token(namespace, account, **options)
