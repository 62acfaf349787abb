"""The blocks of docs/guides/vms.md, and a site on which to run them."""

import re
import shlex
import shutil
import socketserver
import threading

import dns.message
import dns.rcode

from tests.support import needs
from tests.support.namespaces import HUB_IPV4, Network
from tests.support.waiting import until
from tests.support.web import Application, fetch
from tests.vm.sandbox import CHECKOUT, Vm

CONTROL_PLANE_IP = "192.0.2.10"
# In their place, a VM links /opt/meshpass to the tests' own installation.
NOT_RUN = "python3 -m venv /opt/meshpass\n/opt/meshpass/bin/pip install '.[istiod]'\n"


def _blocks():
    sections = re.split(r"^## (.*)\n", (CHECKOUT / "docs/guides/vms.md").read_text(), flags=re.M)
    return {
        title: blocks
        for title, text in zip(sections[1::2], sections[2::2], strict=True)
        if (blocks := re.findall(r"^```sh\n(.*?)^```", text, re.M | re.S))
    }


BLOCKS = _blocks()
# By unpacking, so that a block that is added must be given to a test.
(
    [INSTALL],
    [START_CONTROL_PLANE, CALL],
    [EXPOSE, BUNDLE, LIST],
    [JOIN],
    [UPGRADE_CONTROL_PLANE, UPGRADE_MACHINE],
    [LEAVE],
) = BLOCKS.values()


class _NameServer(socketserver.UDPServer):
    """Knows no name, so any that resolves is the mesh's or the bundle's."""

    def __init__(self):
        super().__init__((HUB_IPV4, 53), None)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def finish_request(self, request, client):
        reply = dns.message.make_response(dns.message.from_wire(request[0]), True)
        reply.set_rcode(dns.rcode.NXDOMAIN)
        self.socket.sendto(reply.to_wire(), client)

    def close(self):
        self.shutdown()
        self.server_close()


class Site:
    """Hosts on one network, with no way out. The first is on its hub."""

    def __init__(self, world):
        needs.programs("curl", package="curl")
        self._world, self.network = world, world.keep(Network())
        self.network.hub.ip(f"address add {CONTROL_PLANE_IP}/32 dev lo")
        world.keep(self.network.hub.call(_NameServer))
        self.hosts = {}
        self.control_plane = self._host("control-plane", self.network.hub)

    def vm(self, name, **families):
        return self._host(name, self.network.pod(**families))

    def _host(self, name, namespace):
        self.hosts[name] = Vm(self._world, namespace, name)
        self.install(self.hosts[name])
        return self.hosts[name]

    def install(self, host):
        assert NOT_RUN in INSTALL
        self.run(host, INSTALL.replace(NOT_RUN, ""))

    def run(self, host, block):
        """A shell takes every line but those of systemctl and scp. Returns what it printed."""
        printed = ""
        for part in re.split(r"^((?:systemctl|scp) .*)\n", block, flags=re.M):
            if part.startswith("systemctl "):
                host.systemd.control(*shlex.split(part)[1:])
            elif copy := re.fullmatch(r"scp -rp (\S+) root@(\S+):(\S+)", part):
                shutil.copytree(host.path(copy[1]), self.hosts[copy[2]].path(copy[3]))
            elif part:
                done = host.shell(part)
                printed += done.stdout + done.stderr
        return printed

    def application(self, vm, port=8080):
        """Its probe passes while `is_healthy` is true."""
        made = self._world.keep(vm.namespace.call(Application, vm.name, "0.0.0.0", port))
        made.is_healthy = True
        made.routes["/ready"] = lambda _: (200 if made.is_healthy else 500, b"", {})
        return made


def until_answered(caller, url, status):
    def is_answered():
        return caller.shell(
            f"curl -s -m 5 -o /dev/null -w '%{{http_code}}' {url}", check=False
        ).stdout

    until(lambda: is_answered() == str(status), f"{status} from {url}", within=40)


def plain_text_status(caller, vm, port=8080):
    """Of a request from outside the mesh; 0 if there is no answer."""
    return caller.namespace.call(lambda: fetch(port, address=vm.namespace.ipv4)).status


def verify_leaves_and_returns(application, caller, url):
    application.is_healthy = False
    until_answered(caller, url, 503)
    application.is_healthy = True
    until_answered(caller, url, 200)


def verify_rejoins_with_no_token(vm, caller, url):
    chain = vm.path("/var/lib/meshpass/etc/certs/cert-chain.pem")
    assert not vm.path("/etc/meshpass/istio-token").exists()
    before = chain.read_text()
    # It would serve its kept certificate for hours, and so not ask the CA.
    vm.path("/etc/meshpass/sidecar.env").write_text("MESHPASS_KEEP_CREDENTIAL=false\n")

    vm.reboot()

    until(lambda: chain.read_text() != before, "a new certificate")
    until_answered(caller, url, 200)
