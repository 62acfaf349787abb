"""The guide's VM `api-1` under systemd. The control plane and `web-1` are stand-ins.

The tests share the VM, and each leaves it in the mesh, but for the last.
"""

import time
from contextlib import contextmanager

import pytest

from tests.guest.machine import DENY, Machine, until_answered
from tests.guest.qemu import eventually
from tests.support.programs import save
from tests.support.web import fetch, traffic
from tests.vm import guide

pytestmark = pytest.mark.guest

URL = "http://api.shop.internal/"
WAIT = "/opt/meshpass/bin/meshpass-agent wait"
SETTINGS = "/etc/meshpass/sidecar.env"
CHAIN = "/var/lib/meshpass/etc/certs/cert-chain.pem"
# It listens from before the network is up until after it is down, so it shows any open window.
APPLICATION_UNIT = """
[Unit]
Wants=network-pre.target
Before=network-pre.target
[Service]
Type=forking
ExecStart=nginx -c /etc/application.conf
[Install]
WantedBy=multi-user.target
"""
APPLICATION = """
events {}
http { server { listen 8080; listen [::]:8080; return 200 $http_x_forwarded_client_cert; } }
"""


class Mesh:
    def __init__(self, site, api):
        self.site, self.api, self.istiod = site, api, site.control_plane
        self.web = site.vm("web-1")

    def join(self):
        self.api.write("/etc/application.conf", APPLICATION)
        self.api.write("/etc/systemd/system/application.service", APPLICATION_UNIT)
        self.api.run("systemctl enable --now application")
        assert self.is_open()
        start = guide.START_CONTROL_PLANE.replace("scp -rp api root@api-1:bundle\n", "")
        self.istiod.shell("mkdir -p /etc/meshpass-istiod/config")
        self.deny("/private")
        self.site.run(self.istiod, start)
        self.istiod.shell("echo 'accessLogFile: /dev/stdout' >> /etc/meshpass-istiod/mesh.yaml")
        self.site.run(self.web, guide.JOIN)
        self.api.copy_in(self.istiod.path("api"), "/root/bundle")
        self.api.run(patiently(guide.JOIN))
        self.verify_serves()

    def deny(self, path):
        save(self.istiod.path("/etc/meshpass-istiod/config/deny.yaml"), DENY % path)

    def is_open(self, timeout=60):
        """Whether the application answers a caller outside the mesh, in either IP version."""
        return any(
            self.site.network.hub.call(lambda to=to: fetch(8080, address=to, timeout=timeout))[0]
            for to in (self.api.ipv4, self.api.ipv6)
        )

    def verify_serves(self):
        until_answered(self.web, URL, 200)
        until_answered(self.web, f"{URL}private", 403)
        assert not self.is_open()

    def verify_ssh_answers(self):
        with self.site.network.hub.connect(self.api.ipv4, 22) as connection:
            connection.settimeout(300)
            assert connection.recv(4) == b"SSH-"

    @contextmanager
    def staying_closed(self):
        def knock():
            time.sleep(1)  # each call costs the guest time
            return self.is_open(timeout=2)

        with traffic(knock) as answers:
            yield
        assert set(answers) == {False}


def patiently(block):
    """An emulated agent may need more than the minute that `wait` gives it."""
    assert WAIT in block
    return block.replace(WAIT, f"{WAIT} --timeoutSeconds 800 --periodMillis 3000")


@pytest.fixture(scope="module")
def mesh(installed, shared_world, tmp_path_factory):
    site = guide.Site(shared_world)
    folder = tmp_path_factory.mktemp("api")
    with Machine(installed, folder, network=site.network, name="api-1") as api:
        made = Mesh(site, api)
        made.join()
        yield made


def test_the_sandboxed_sidecar_carries_mutual_tls_both_ways(mesh):
    api = mesh.api
    api.verify_sandboxed("meshpass-agent", "meshpass")
    inbound = mesh.site.run(mesh.web, guide.CALL)
    assert inbound.startswith("By=spiffe://cluster.local/ns/shop/sa/api;")
    assert inbound.endswith("URI=spiffe://cluster.local/ns/shop/sa/web")
    assert api.run(guide.CALL).stdout.endswith("URI=spiffe://cluster.local/ns/shop/sa/api")
    mesh.verify_ssh_answers()

    assert "ns/shop/sa/api" in api.run(f"openssl x509 -in {CHAIN} -noout -text").stdout
    key = CHAIN.replace("cert-chain", "key")
    assert api.run(f"stat -L -c '%U %a' {key}").stdout == "meshpass 600\n"
    assert api.run("test -e /etc/meshpass/istio-token", check=False).returncode == 1
    eventually(lambda: '"GET /private' in api.journal("meshpass-agent"), "the access log")
    # An emulated doctor may need more than the 10 s that it gives the CA.
    doctor = "/opt/meshpass/bin/meshpass-agent doctor --unit"
    eventually(lambda: "Nothing fails." in api.run(doctor, check=False).stdout, "the doctor")


def test_only_root_and_the_agents_user_reach_envoys_admin_port(mesh):
    curl = "curl -s -o /dev/null -w '%{http_code}' 127.0.0.1:15000/ready"
    for user, status in (("root", "200"), ("meshpass", "200"), ("nobody", "403")):
        as_user = f"setpriv --reuid={user} --regid=65534 --clear-groups"
        assert mesh.api.run(f"{as_user} {curl}").stdout == status


def test_it_stays_closed_through_a_stop_an_upgrade_and_a_crash(mesh):
    api = mesh.api
    with mesh.staying_closed():
        api.verify_stops_cleanly("meshpass-agent")
        mesh.verify_ssh_answers()
        api.run(patiently(guide.UPGRADE_MACHINE))
        mesh.verify_serves()

        killed = api.show("meshpass-agent", "MainPID")
        api.run(f"kill -KILL {killed}")
        eventually(lambda: api.show("meshpass-agent", "MainPID") not in ("0", killed), "a restart")
        mesh.verify_serves()
    assert api.run("pgrep -c -x envoy").stdout == "1\n"


def test_a_reload_changes_the_excluded_ports_and_keeps_the_agent(mesh):
    api, agent = mesh.api, mesh.api.show("meshpass-agent", "MainPID")
    api.run(f"echo ISTIO_LOCAL_EXCLUDE_PORTS=8080 > {SETTINGS}; systemctl reload meshpass-capture")
    assert mesh.is_open()
    api.run(f"rm {SETTINGS}; systemctl reload meshpass-capture")
    mesh.verify_serves()
    assert api.show("meshpass-agent", "MainPID") == agent


@pytest.mark.parametrize("unit", ["nftables", "netfilter-persistent"])
def test_the_rules_return_after_another_firewall_has_flushed_them(mesh, unit):
    api, agent = mesh.api, mesh.api.show("meshpass-agent", "MainPID")
    for version in (4, 6):
        api.write(f"/etc/iptables/rules.v{version}", "*filter\nCOMMIT\n*nat\nCOMMIT\n")
    for verb in ("start", "reload", "stop") if unit == "nftables" else ("start",):
        api.run(f"systemctl {verb} {unit}")
        api.until_jobs_are_done()
        assert not mesh.is_open(), verb
    mesh.verify_serves()
    assert api.show("meshpass-agent", "MainPID") == agent


def test_a_mistake_in_a_variable_does_not_let_another_firewall_open_the_ports(mesh):
    api = mesh.api
    api.write(SETTINGS, "ISTIO_LOCAL_EXCLUDE_PORTS=http\n")
    try:
        api.run("systemctl start nftables")
        api.until_jobs_are_done()
        assert not mesh.is_open()

        # This is how the unit starts at a boot.
        api.run("systemctl restart meshpass-firewall || true; systemctl stop nftables")
        api.until_jobs_are_done()
        assert not mesh.is_open()
        mesh.verify_ssh_answers()
    finally:
        api.run(f"rm {SETTINGS}; systemctl reload meshpass-capture")
    mesh.verify_serves()


def test_it_reboots_with_no_open_window_while_istiod_is_down(mesh):
    api = mesh.api
    api.run("systemctl stop nftables; systemctl enable nftables")
    api.until_jobs_are_done()
    mesh.istiod.systemd.control("stop", "meshpass-istiod")
    try:
        with mesh.staying_closed():
            api.reboot()
            mesh.verify_serves()
    finally:
        mesh.istiod.systemd.control("start", "meshpass-istiod")
    assert api.run("systemctl is-system-running", check=False).stdout == "running\n"
    assert api.show("nftables", "ActiveState") == "active"
    assert "ordering cycle" not in api.run("journalctl -b -p warning").stdout

    mesh.deny("/private, /later")
    until_answered(mesh.web, f"{URL}later", 403)


def test_it_joins_when_its_address_comes_after_network_online(mesh):
    """Debian's default for an interface, allow-hotplug, does not hold that target back."""
    api = mesh.api
    api.run("systemctl stop meshpass-capture; networkctl down eth0; ip address flush dev eth0")
    assert api.show("meshpass-agent", "ActiveState") == "inactive"
    try:
        assert api.run("systemctl start meshpass-agent", check=False).returncode
        assert "no interface has an address" in api.journal("meshpass-capture")
        assert api.show("meshpass-agent", "MainPID") == "0"
    finally:
        api.run("networkctl up eth0")
    mesh.verify_serves()


def test_it_returns_from_a_power_cut_and_resolves_names_through_systemd_resolved(mesh):
    api = mesh.api
    api.write("/etc/systemd/resolved.conf.d/guest.conf", "[Resolve]\nDNS=10.77.0.1\nLLMNR=no\n")
    api.run(
        "systemctl enable systemd-resolved; "
        "ln -sf /run/systemd/resolve/stub-resolv.conf /etc/resolv.conf; sync"
    )
    api.cut_power()
    with mesh.staying_closed():
        api.start()
        mesh.verify_serves()
    assert "nameserver 127.0.0.53" in api.run("cat /etc/resolv.conf").stdout
    assert api.run(guide.CALL).stdout.endswith("URI=spiffe://cluster.local/ns/shop/sa/api")
    # Only systemd-resolved knows this name.
    assert "10.77.0.1 " in api.run("getent -s dns ahostsv4 _gateway").stdout


def test_it_leaves_the_mesh(mesh):
    api = mesh.api
    api.run(guide.LEAVE)
    assert mesh.is_open()
    assert api.run("test -e /var/lib/meshpass", check=False).returncode == 1

    api.run("systemctl restart nftables")
    api.until_jobs_are_done()
    assert "-A" not in api.run("iptables-save; ip6tables-save").stdout
