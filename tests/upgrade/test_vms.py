"""From the release to this checkout and back, on VMs with no cluster, under traffic."""

import json
import shutil
from contextlib import contextmanager

import pytest
import yaml

from tests.docs.pages import blocks
from tests.support.manifests import manifest, workload
from tests.support.waiting import until
from tests.upgrade.machines import Machines, in_plain_text, sender
from tests.upgrade.traffic import DENIED, REFUSED, SERVED, Traffic
from tests.upgrade.versions import NEW, OLD
from tests.vm import guide

pytestmark = pytest.mark.system

HOST, ADDRESS = "api.shop.internal", "240.240.0.1"  # as in the guide
CONFIG, STATE = "/etc/meshpass-istiod", "/var/lib/meshpass-istiod"
STORE = "/var/lib/meshpass/etc/istio/proxy/store"
(BACK_UP,) = blocks("guides/backup.md", "Back up a state directory")


class Mesh:
    """The release's guide, with two servers, a caller that gets revoked, and a policy."""

    def __init__(self, world):
        self.site = site = Machines(world)
        self.control_plane = site.control_plane
        self.vms = [site.vm("api-1"), site.vm("api-2", ipv6=False), site.vm("web-1")]
        *self.servers, self.web = self.vms
        self.guest = site.vm("guest-1", ipv6=False)
        for vm in self.servers:
            site.application(vm)
        site.run(self.control_plane, OLD.vm_blocks("With no cluster")[0])
        self.configure("start")
        for vm in (self.vms[1], self.guest):
            self.give_bundle(vm)
        for vm in (*self.vms, self.guest):
            site.join(vm)
        self.verify_proxies_follow_istiod("installed")
        self.traffic = world.keep(Traffic())
        for vm in self.vms:
            requests = {"/": (request(vm), SERVED), "/admin": (request(vm, "/admin"), DENIED)}
            self.traffic.start(vm.name, requests)
        self.traffic.start("an outsider", in_plain_text(self.control_plane.namespace, self.servers))

    def meshpass(self, words, check=True):
        command = f"COLUMNS=200 /opt/meshpass/bin/meshpass {words} --state-dir {STATE}"
        return self.control_plane.shell(command, check)

    def give_bundle(self, vm):
        group, address = vm.name.partition("-")[0], f"--istiod-ip {guide.CONTROL_PLANE_IP}"
        command = f"vm bundle {group} -n shop -o {group} --force {address}"
        until(lambda: self.meshpass(command, check=False).returncode == 0, command, within=60)
        shutil.copytree(self.control_plane.path(group), vm.path("bundle"))

    def configure(self, mark):
        """The route puts `mark` in a header, and the policy allows it as a path."""
        headers = {"request": {"set": {"x-mark": mark}}}
        http = [{"route": [{"destination": {"host": HOST}}], "headers": headers}]
        rule = {"to": [{"operation": {"paths": ["/", f"/{mark}"]}}]}
        objects = [
            manifest("WorkloadGroup", "guest", template={"serviceAccount": "guest"}),
            manifest("VirtualService", "api", hosts=[HOST], http=http),
            manifest("AuthorizationPolicy", "paths", rules=[rule]),
        ]
        self._save("rules.yaml", objects)

    def verify_proxies_follow_istiod(self, mark):
        self.configure(mark)
        for vm in self.vms:

            def reaches_both(vm=vm):
                replies = [request(vm, f"/{mark}")() for _ in range(10)]
                marked = (reply.json for reply in replies if reply.status == 200)
                return len({x["name"] for x in marked if x["headers"].get("x-mark") == mark}) == 2

            until(reaches_both, f"{vm.name} and both servers to follow {mark}", within=90)
            guide.until_answered(vm, f"http://{HOST}/", 200)  # by its DNS proxy

    def change_control_plane(self, version):
        with self.traffic.during(f"restarting istiod as {version.number}"):
            before = self.keys()
            self.site.install(self.control_plane, version)
            self.site.run(self.control_plane, guide.UPGRADE_CONTROL_PLANE)
        assert self.keys() == before

    @contextmanager
    def servers_listed(self):
        """As the changelog says: the release would have no endpoints until they reconnect."""
        entries = [
            workload("api", 8080, address=vm.namespace.ipv4, ports={}) for vm in self.servers
        ]
        for entry, vm in zip(entries, self.servers, strict=True):
            entry["metadata"]["name"] = vm.name
        path = self._save("listed.yaml", entries)
        yield
        path.unlink()

    def keys(self):
        """Returns what istiod says that it has loaded."""

        def status():
            done = self.meshpass("ca status --json", check=False)
            return done.stdout if done.returncode == 0 else print(done.stdout, done.stderr)

        (report,) = json.loads(until(status, "a healthy CA", within=60))["servers"]
        return (
            report["issuer"],
            report["roots"],
            report["revoked"],
            report["progress"]["rotation"]["id"],
        )

    def rotate(self):
        with self.traffic.during("rotating the root"):
            print(self.meshpass("ca rotate --wait").stdout)

    def revoke_guest(self):
        send = request(self.guest)
        until(lambda: all(send().status == 200 for _ in range(10)), "its calls to pass", within=90)
        self.meshpass("ca revoke --identity spiffe://cluster.local/ns/shop/sa/guest")
        until(lambda: all(send().status in REFUSED for _ in range(10)), "its calls to fail")
        self.traffic.start("the revoked", {"/": (send, REFUSED)})

    def lift_revocation(self):
        self.traffic.stop("the revoked")
        self.meshpass("ca revoke --identity spiffe://cluster.local/ns/shop/sa/guest --undo")
        send = request(self.guest)
        until(lambda: all(send().status == 200 for _ in range(10)), "its calls to pass", within=90)

    def without_istiod(self, change, vm):
        """So the agent can only start from what the other version stored."""
        credential = vm.path(f"{STORE}/credential.json").read_text()
        self.site.run(self.control_plane, "systemctl stop meshpass-istiod\n")
        change(vm, self.traffic)
        assert json.loads(vm.path(f"{STORE}/credential.json").read_text()) == json.loads(credential)
        self.site.run(self.control_plane, "systemctl start meshpass-istiod\n")

    def _save(self, name, objects):
        draft = self.control_plane.path(f"{CONFIG}/draft")
        draft.write_text(yaml.safe_dump_all(objects))
        draft.chmod(0o644)
        return draft.rename(draft.parent / "config" / name)


def request(vm, path="/"):
    return sender(vm.namespace, ADDRESS, HOST, path)


def test_no_request_fails_in_an_upgrade_or_its_rollback(world):
    mesh = Mesh(world)
    site, traffic, (first, second, web) = mesh.site, mesh.traffic, mesh.vms
    mesh.rotate()
    mesh.revoke_guest()
    check = f"{NEW.program('meshpass')} check {CONFIG}/config --mesh-config {CONFIG}/mesh.yaml"
    print(mesh.control_plane.shell(check).stdout)
    with mesh.servers_listed():  # the backup stops istiod
        site.run(mesh.control_plane, BACK_UP)
        mesh.verify_proxies_follow_istiod("backed-up")

    mesh.change_control_plane(NEW)
    mesh.verify_proxies_follow_istiod("all-old-under-new")
    for vm in mesh.vms:
        mesh.give_bundle(vm)
    site.upgrade(first, traffic)
    mesh.verify_proxies_follow_istiod("mixed-under-new")
    mesh.lift_revocation()
    mesh.rotate()
    mesh.revoke_guest()
    site.upgrade(second, traffic)
    mesh.without_istiod(site.upgrade, web)
    mesh.verify_proxies_follow_istiod("all-new-under-new")

    mesh.without_istiod(site.roll_back, web)
    with mesh.servers_listed():
        mesh.change_control_plane(OLD)
        mesh.verify_proxies_follow_istiod("new-servers-under-old")
    site.roll_back(first, traffic)
    mesh.verify_proxies_follow_istiod("mixed-under-old")
    site.roll_back(second, traffic)
    mesh.verify_proxies_follow_istiod("all-old-under-old")
    mesh.lift_revocation()
    mesh.rotate()

    traffic.verify()
    logs = "".join(program.log for program in world.programs)
    assert "ignoring " not in logs
