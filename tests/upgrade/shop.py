"""A mesh from the release's chart: Pods, a gateway and two VMs, under STRICT and a policy."""

import http.client
import json
import shutil
import socket
import ssl
from contextlib import closing

from tests.istiod.translate.gateways import edge
from tests.support import pki
from tests.support.chart import HOME
from tests.support.cluster import core, service
from tests.support.manifests import manifest, mtls
from tests.support.node.workloads import deployment
from tests.support.web import Reply
from tests.upgrade.machines import Machines, in_plain_text, sender
from tests.upgrade.traffic import DENIED, REFUSED, SERVED, Traffic
from tests.upgrade.two_versions_node import TwoVersionsNode
from tests.upgrade.versions import OLD
from tests.vm.guide import until_answered

PODS = ("early", "late")  # only the first is restarted
SERVERS = (*PODS, "ledger")  # the last is the VMs
GATEWAY = "meshpass-ingressgateway"
_TO_REVOKE = ("first", "second")
_INSTALL = (
    f"helm install meshpass deploy/helm/meshpass -n {HOME} --create-namespace --wait"
    f" --set machines.host=istiod.example.com --set gateways.ingressgateway.replicas=1"
)


def identity(account):
    return f"spiffe://cluster.local/ns/shop/sa/{account}"


class Shop:
    def __init__(self, world):
        self.node = node = TwoVersionsNode(world)
        self.machines, self._addresses = Machines(world, node), {}
        self._certificate = pki.Authority().leaf("*.example.com").write(node.folder / "public")
        self._trust = ssl.create_default_context(cafile=self._certificate / "root-cert.pem")
        node.shell(_INSTALL, OLD)
        node.shell(
            f"cd {self._certificate}\n"
            f"kubectl create secret tls shop -n {HOME} --cert=cert-chain.pem --key=key.pem"
        )
        node.apply(*_workloads(), *_configuration("start"))
        self.vms = [self.machines.vm(f"ledger-{number}") for number in (1, 2)]
        for vm in self.vms:
            self.machines.application(vm)
            self.give_bundle(vm, OLD)
            self.machines.join(vm)
        for name in (*PODS, *_TO_REVOKE):
            node.ready_pods("shop", {"app": name})
        self.traffic = world.keep(Traffic())

    def give_bundle(self, vm, version):
        folder = self.node.folder / "bundle"
        balancer = self._service("meshpass-machines", HOME)["status"]["loadBalancer"]
        self.node.shell(
            f"meshpass vm bundle ledger -n shop -o {folder} --force"
            f" --istiod-ip {balancer['ingress'][0]['ip']}",
            version,
        )
        shutil.copytree(folder, vm.path("bundle"))

    def start_traffic(self):
        for caller in self._callers():
            requests = {name: (self.request(caller, name), SERVED) for name in SERVERS}
            for name in SERVERS:
                requests[f"{name}/admin"] = self.request(caller, name, "/admin"), DENIED
            self.traffic.start(caller, requests)
        requests = in_plain_text(self.node.hub, self.vms)
        for name in PODS:
            requests[name] = sender(self.node.hub, self._address(name), name), REFUSED
        self.traffic.start("an outsider", requests)

    def revoke(self, account, version):
        """From then on, none of its requests may get through."""
        requests = {name: (self.request(account, name), REFUSED) for name in SERVERS}
        self._until_all(requests, SERVED)
        self.node.shell(f"meshpass ca revoke --identity {identity(account)}", version)
        self._until_all(requests, REFUSED)
        self.traffic.start(account, requests)

    def lift_revocation(self, account, version):
        requests = self.traffic.stop(account)
        self.node.shell(f"meshpass ca revoke --identity {identity(account)} --undo", version)
        self._until_all(requests, SERVED)

    def verify_proxies_follow_istiod(self, mark):
        """A new route must reach every caller, and a new policy every server."""
        self.node.apply(*_configuration(mark))
        for caller in self._callers():
            for server in SERVERS:
                send = self.request(caller, server, f"/{mark}")

                def is_marked(send=send):
                    reply = send()
                    return reply and reply.status == 200 and mark in reply.json["headers"].values()

                self.node.until(is_marked, f"{caller} and {server} to follow {mark}")
        for vm in self.vms:
            until_answered(vm, "http://early.shop.svc.cluster.local/", 200)  # by its DNS proxy

    def restart(self, name):
        with self.traffic.during(f"restarting {name}"):
            (old,) = self.node.pods_of("shop", {"app": name})
            self.node.shell(f"kubectl rollout restart deployment {name} -n shop")
            self.node.until(lambda: old.phase == "Succeeded", f"{old.name} to end", within=200)

    def request(self, caller, server, path="/"):
        """Returns a function that sends it."""
        if caller == GATEWAY:
            address = self._address(GATEWAY, HOME)
            return lambda: self.node.hub.call(self._https, address, f"{server}.example.com", path)
        target = self._address(server), f"{server}.shop.svc.cluster.local", path
        if vm := self.machines.hosts.get(caller):
            return sender(vm.namespace, *target)

        def send():
            pods = [pod for pod in self.node.pods_of("shop", {"app": caller}) if pod.is_ready]
            reply = sender(pods[-1].network, *target)() if pods else None
            return reply if pods and pods[-1].containers["app"].is_running else None

        return send

    def stored(self, plural, name):
        return self.node.cluster.get(f"/api/v1/namespaces/{HOME}/{plural}/{name}")

    def ca_status(self, version):
        """Returns each replica's report, once all is healthy."""

        def reports():
            done = self.node.shell("meshpass ca status --json", version, check=False)
            servers = done.returncode == 0 and json.loads(done.stdout)["servers"]
            return servers if servers and len(servers) == 2 else print(done.stdout)

        return self.node.until(reports, "a healthy CA")

    def _callers(self):
        return (*PODS, GATEWAY, *self.machines.hosts)

    def _until_all(self, requests, statuses):
        for name, (send, _) in requests.items():

            def is_settled(send=send):  # a Service may have two endpoints
                return all((reply := send()) and reply.status in statuses for _ in range(8))

            self.node.until(is_settled, f"{statuses} from {name}")

    def _service(self, name, namespace):
        return self.node.cluster.get(f"/api/v1/namespaces/{namespace}/services/{name}")

    def _address(self, name, namespace="shop"):
        if name not in self._addresses:
            self._addresses[name] = self._service(name, namespace)["spec"]["clusterIP"]
        return self._addresses[name]

    def _https(self, address, host, path):
        with closing(http.client.HTTPConnection(host)) as link:
            try:
                plain = socket.create_connection((address, 443), 30)
                link.sock = self._trust.wrap_socket(plain, server_hostname=host)
                link.request("GET", path)
                reply = link.getresponse()
                return Reply(reply.status, reply.read(), {})
            except (OSError, http.client.HTTPException) as error:
                return Reply(0, repr(error).encode(), {})


def _workloads():
    yield core("Namespace", "shop", None, {"istio-injection": "enabled"})
    # The application exits at once on SIGTERM, so it waits until its callers know that it ends.
    for name in PODS:
        probe = {"httpGet": {"port": 8080}, "periodSeconds": 2}
        lifecycle = {"preStop": {"sleep": {"seconds": 10}}}
        yield from deployment(name, "shop", readinessProbe=probe, lifecycle=lifecycle)
    for name in _TO_REVOKE:
        account, _, pods = deployment(name, "shop")
        yield from (account, pods)
    yield from (core("ServiceAccount", "ledger", "shop"), service("ledger"))
    yield manifest(
        "WorkloadGroup",
        "ledger",
        metadata={"labels": {"app": "ledger"}},
        template={"serviceAccount": "ledger"},
        probe={
            "httpGet": {"port": 8080, "path": "/ready"},
            "periodSeconds": 1,
            "timeoutSeconds": 5,
        },
    )


def _configuration(mark):
    """The routes put `mark` in a header, and the policy allows it as a path."""
    callers = [identity(name).removeprefix("spiffe://") for name in (*SERVERS, *_TO_REVOKE)]
    rule = {
        "from": [{"source": {"principals": [*callers, f"cluster.local/ns/{HOME}/sa/{GATEWAY}"]}}],
        "to": [{"operation": {"paths": ["/", f"/{mark}"]}}],
    }
    server = edge.server(443, "HTTPS", "*.example.com", mode="SIMPLE", credentialName="shop")
    del server["bind"]
    yield mtls("STRICT")
    yield manifest("AuthorizationPolicy", "callers", rules=[rule])
    yield manifest("Gateway", "edge", selector={"istio": "ingressgateway"}, servers=[server])
    for name in SERVERS:
        headers = {"request": {"set": {"x-mark": mark}}}
        http = [{"route": [{"destination": {"host": name}}], "headers": headers}]
        yield edge.bound(name, name, f"{name}.example.com", gateways=["mesh", "edge"], http=http)
