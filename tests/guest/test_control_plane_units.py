"""istiod and the template unit for certificates, in one guest. The guide's VMs are stand-ins."""

import re

import pytest

from tests.docs.pages import blocks
from tests.guest.machine import DENY, Machine, until_answered
from tests.vm import guide

pytestmark = pytest.mark.guest

URL = "http://api.shop.internal/"
STATE = "/var/lib/meshpass-istiod"
ISTIOD = "meshpass-istiod"
NGINX = """
server {
    listen 8443 ssl;
    ssl_certificate /var/lib/meshpass-certs/root/cert-chain.pem;
    ssl_certificate_key /var/lib/meshpass-certs/root/key.pem;
}
"""
POSTGRESQL = """
ssl_cert_file = '/var/lib/meshpass-certs/postgres/cert-chain.pem'
ssl_key_file = '/var/lib/meshpass-certs/postgres/key.pem'
"""
# For each application: its user, its unit, and how OpenSSL reaches it.
APPLICATIONS = {
    "postgres": ("postgresql@15-main", "-starttls postgres -connect 127.0.0.1:5432"),
    "root": ("nginx", "-connect 127.0.0.1:8443"),
}


class Mesh:
    def __init__(self, site, host):
        self.site, self.host = site, host
        self.api, self.web = site.vm("api-1"), site.vm("web-1")

    def start(self):
        block = guide.START_CONTROL_PLANE.replace(guide.CONTROL_PLANE_IP, self.host.ipv4)
        # An emulated istiod may need more than the 30 s for which its unit holds others back.
        ready = "until curl -fs 127.0.0.1:15014/ready; do sleep 3; done\nfor group in"
        self.host.run(block.replace("for group in", ready).partition("scp ")[0])
        self.host.run("echo 127.0.0.1 istiod.example.com >> /etc/hosts")
        self.site.application(self.api)
        for group, vm in (("api", self.api), ("web", self.web)):
            self.host.copy_out(f"/root/{group}", vm.path("bundle"))
            self.site.run(vm, guide.JOIN)
        until_answered(self.web, URL, 200)

    def verify_a_new_policy_applies(self, path):
        until_answered(self.web, f"{URL}{path}", 200)
        self.host.write("/etc/meshpass-istiod/new", DENY % f"/{path}")
        self.host.run("mv /etc/meshpass-istiod/{new,config/deny.yaml}")
        until_answered(self.web, f"{URL}{path}", 403)
        until_answered(self.web, URL, 200)

    def root(self):
        return self.host.run(f"cat {STATE}/root-cert.pem").stdout

    def new_token(self, account):
        self.host.run(
            f"/opt/meshpass/bin/meshpass token create --namespace shop --service-account {account} "
            f"--join istiod.example.com:15012 --state-dir {STATE} > token"
        )

    def until_served(self, user, account):
        """Waits until the application shows a valid certificate of this account."""
        client = (
            f"openssl s_client {APPLICATIONS[user][1]} -verify_return_error "
            f"-CAfile {STATE}/root-cert.pem < /dev/null"
        )
        self.host.until(f"{client} | openssl x509 -noout -text | grep 'ns/shop/sa/{account}$'")


@pytest.fixture(scope="module")
def mesh(installed, shared_world, tmp_path_factory):
    site = guide.Site(shared_world)
    with Machine(installed, tmp_path_factory.mktemp("istiod"), network=site.network) as host:
        made = Mesh(site, host)
        made.start()
        yield made


def test_the_sandboxed_istiod_signs_and_follows_its_files(mesh):
    mesh.host.verify_sandboxed(ISTIOD, ISTIOD)
    assert "URI=spiffe://cluster.local/ns/shop/sa/web" in mesh.site.run(mesh.web, guide.CALL)
    mesh.verify_a_new_policy_applies("first")


def test_postgresql_and_nginx_load_each_new_certificate_and_all_return_after_a_reboot(mesh):
    host, root = mesh.host, mesh.root()
    (block,) = blocks("reference/agent-certs.md", "Several workloads on a host")
    host.write("/etc/postgresql/15/main/conf.d/mesh.conf", POSTGRESQL)
    host.write("/etc/nginx/conf.d/mesh.conf", NGINX)
    for_nginx = re.sub(r"=/\S+\.pid", "=/run/nginx.pid", block).replace("postgres", "root")

    for user, commands in (("postgres", block), ("root", for_nginx)):
        certs, unit = f"meshpass-certs@{user}.service", APPLICATIONS[user][0]
        mesh.new_token("first")
        host.run(commands)
        host.until(f"test -e /var/lib/meshpass-certs/{user}/key.pem")
        host.verify_sandboxed(certs, user)
        ties = f"[Unit]\nWants={certs}\nAfter={certs}\n"
        host.write(f"/etc/systemd/system/{unit}.service.d/mesh.conf", ties)
        host.run(f"systemctl enable --now {unit}")
        mesh.until_served(user, "first")

        mesh.new_token("second")
        host.run(f"install -o {user} -m 600 token /etc/meshpass-certs/{user}.token")
        mesh.until_served(user, "second")
        host.run(f"rm /etc/meshpass-certs/{user}.token")

    host.reboot()

    assert mesh.root() == root
    mesh.verify_a_new_policy_applies("rebooted")
    assert host.run("systemctl is-system-running", check=False).stdout == "running\n"
    for user in APPLICATIONS:
        mesh.until_served(user, "second")
        certs = f"meshpass-certs@{user}.service"
        host.verify_sandboxed(certs, user)
        host.verify_stops_cleanly(certs)

    host.verify_stops_cleanly(ISTIOD)
    until_answered(mesh.web, URL, 200)
