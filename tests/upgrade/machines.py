"""VMs that have either version installed, and the documented steps between the two."""

import subprocess
import sys
import sysconfig
from contextlib import contextmanager

from tests.support.waiting import until
from tests.support.web import fetch
from tests.upgrade.traffic import REFUSED
from tests.upgrade.versions import NEW, OLD, shell_blocks
from tests.vm import guide
from tests.vm.sandbox import Vm

UPGRADE, ROLL_BACK = shell_blocks(NEW.source / "CHANGELOG.md", "### VMs")
_LIBRARIES = sysconfig.get_path("purelib", vars={"base": "/opt/meshpass"})
_UV = NEW.program("uv")


class Machines(guide.Site):
    """Hosts that start with the release. With a node, they are on its network."""

    def __init__(self, world, node=None):
        self._node, self._wheels, self._applications = node, {}, {}
        for version in (OLD, NEW):
            folder = world.folder / f"wheel-{version.number}"
            subprocess.run(
                [_UV, "build", "-q", "--wheel", "-o", folder, version.source], check=True
            )
            (self._wheels[version],) = folder.glob("*.whl")
        if node:
            self._world, self.hosts = world, {}
        else:
            super().__init__(world)

    def vm(self, name, **families):
        if not self._node:
            return super().vm(name, **families)
        self.hosts[name] = Vm(self._world, self._node.new_network({}), name)
        self.install(self.hosts[name])
        return self.hosts[name]

    def install(self, host, version=OLD):
        """Replaces the files under the running programs, as pip does. Dependencies are lent."""
        host.shell(f"""
            if [ -L /opt/meshpass ]; then rm /opt/meshpass; fi
            {sys.executable} -m venv --without-pip /opt/meshpass
            echo {version.libraries} > {_LIBRARIES}/dependencies.pth
            {_UV} pip install -q --offline --no-cache --no-deps --compile-bytecode \\
                --python /opt/meshpass {self._wheels[version]}
            rm -r deploy
            cp -r {version.source}/deploy .
        """)
        (block,) = version.vm_blocks("Install")
        assert guide.NOT_RUN in block
        self.run(host, block.replace(guide.NOT_RUN, ""))

    def application(self, vm):
        self._applications[vm] = super().application(vm)

    def join(self, vm):
        self.run(vm, *OLD.vm_blocks("Join"))

    def upgrade(self, vm, traffic):
        """A new bundle must be in its home."""
        with traffic.during(f"upgrading {vm.name}"):
            self.install(vm, NEW)
            # Its own calls fail while its agent restarts.
            with self._failing_its_probe(vm), traffic.without(vm.name):
                self.run(vm, UPGRADE + guide.UPGRADE_MACHINE)
        assert "MESHPASS_" in _rules(vm)

    def roll_back(self, vm, traffic):
        with traffic.during(f"rolling {vm.name} back"):
            self.run(vm, ROLL_BACK)
            self.install(vm, OLD)
            with traffic.without(vm.name):
                self.run(vm, guide.UPGRADE_MACHINE)
        assert "MESHPASS_" not in _rules(vm)
        assert not vm.shell("find /etc/systemd -path '*.d/meshpass.conf'").stdout

    @contextmanager
    def _failing_its_probe(self, vm):
        """As the changelog says: the release's agent would stop while callers still use it."""
        if not (application := self._applications.get(vm)):
            yield
            return

        def has_only_probes():
            return all(seen["path"] == "/ready" for seen in application.requests[-5:])

        application.is_healthy = False
        until(has_only_probes, f"{vm.name} to get no calls", within=60)
        yield
        application.is_healthy = True
        until(lambda: not has_only_probes(), f"{vm.name} to get calls", within=60)


def sender(namespace, address, host, path="/", port=80):
    """Returns a function that sends a request from that network namespace, as an application."""
    options = {"address": address, "headers": {"host": host}, "timeout": 30}
    return lambda: namespace.call(lambda: fetch(port, path, **options), uid=1000)


def in_plain_text(outsider, vms):
    """Returns requests to the VMs' applications, none of which may get through."""
    return {
        vm.name: (sender(outsider, vm.namespace.ipv4, vm.name, port=8080), REFUSED) for vm in vms
    }


def _rules(vm):
    return vm.shell("iptables-save; ip6tables-save").stdout
