"""A network namespace with a file system of its own, standing in for a VM.

Whatever it writes to /etc, /opt, /usr/local, /var/lib and /run stays in its own memory.
"""

import shlex
import subprocess
import sys
from pathlib import Path

from meshpass_cli.demo.processes import packaged_envoy
from tests.support import needs
from tests.support.namespaces import HUB_IPV4
from tests.support.programs import Program
from tests.vm.systemd import Systemd

CHECKOUT = Path(__file__).resolve().parents[2]
HOME = "/run/home"
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def _opened_to_other_users():
    """Shell lines. Python or the checkout may lie in a folder that is root's alone."""
    needed = {Path(path).resolve() for path in (sys.prefix, sys.base_prefix, CHECKOUT)}
    on_the_way = {folder for path in needed for folder in (path, *path.parents)}
    closed = sorted(folder for folder in on_the_way if not folder.stat().st_mode & 0o001)
    for number, folder in enumerate(closed):
        stash = Path(f"/run/stash{number}")
        yield f"mkdir {stash}"
        yield shlex.join(["mount", "--rbind", str(folder), str(stash)])
        yield shlex.join(["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", str(folder)])
        for child in folder.iterdir():
            if child in on_the_way or (folder in needed and child.is_dir()):
                yield shlex.join(["mkdir", str(child)])
                yield shlex.join(["mount", "--rbind", str(stash / child.name), str(child)])


def _set_up(name):
    opened = "\n".join(_opened_to_other_users())
    return f"""
        umask 022
        mount -t tmpfs -o mode=755 tmpfs /run
        for folder in /etc /opt /usr/local /var/lib; do
            own=/run/layers$folder
            mkdir -p $own/upper $own/work
            mount -t overlay -o lowerdir=$folder,upperdir=$own/upper,workdir=$own/work own $folder
        done
        {opened}
        hostname {name}
        rm -rf /etc/hosts /etc/resolv.conf /usr/local/bin/envoy /opt/meshpass
        rm -rf /etc/meshpass /etc/meshpass-istiod /var/lib/meshpass /var/lib/meshpass-istiod
        echo '127.0.0.1 localhost' > /etc/hosts
        echo 'nameserver {HUB_IPV4}' > /etc/resolv.conf
        ln -s {shlex.quote(str(packaged_envoy()))} /usr/local/bin/envoy
        ln -s {shlex.quote(sys.prefix)} /opt/meshpass
        mkdir {HOME}
        cp -r {shlex.quote(str(CHECKOUT / "deploy"))} {HOME}
        echo booted
        exec sleep infinity
    """


class Vm:
    def __init__(self, world, namespace, name):
        needs.programs("iptables-restore", package="iptables")
        self.namespace, self.name, self.variables = namespace, name, {}
        unshare = ["unshare", "--mount", "--uts", "--propagation=private"]
        command = ["nsenter", f"--net={namespace.path}", *unshare, "sh", "-ec", _set_up(name)]
        self._holder = world.keep(Program(world.new_folder(name), command)).start()
        self._holder.wait_for_log("^booted$")
        self.systemd = Systemd(world, self)

    def prefix(self, variables=None):
        variables = {"PATH": _PATH, **(variables or {})}
        words = ["nsenter", f"--target={self._holder.pid}", "--net", "--mount", "--uts"]
        return [*words, "env", "-i", f"--chdir={HOME}", *map("=".join, variables.items())]

    def path(self, inside):
        return Path(f"/proc/{self._holder.pid}/root", Path(HOME, inside).relative_to("/"))

    def shell(self, script, check=True):
        """As root, in its home."""
        result = subprocess.run(
            [*self.prefix(self.variables), "sh", "-ec", f"umask 022\n{script}"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=90,
        )
        assert not check or result.returncode == 0, f"{script}\n{result.stdout}{result.stderr}"
        return result

    def reboot(self, before_network=lambda: None):
        """As after a power cut: nothing is stopped gracefully, and the kernel forgets."""
        self.systemd.lose_power()
        self.flush_tables()
        self.systemd.boot(before_network)

    def flush_tables(self):
        self.shell(
            "for tool in iptables ip6tables; do for table in nat raw filter; do"
            " $tool -t $table -F; $tool -t $table -X; done; done"
        )
