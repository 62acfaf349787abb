"""A guest on which the VM guide has installed Meshpass."""

import re
import shutil
import sys

from meshpass_cli.demo.processes import packaged_envoy
from tests.guest import image
from tests.guest.qemu import Guest, eventually
from tests.vm import guide
from tests.vm.sandbox import CHECKOUT

# A policy for the guide's `api` VMs, to be filled in with the paths that it denies.
DENY = """
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: private, namespace: shop}
spec:
  action: DENY
  rules: [{to: [{operation: {ports: ["8080"], paths: [%s]}}]}]
"""
# Each of these is off until a test starts it.
_OPTIONAL = "firewalld netfilter-persistent nftables nginx systemd-resolved"
_PACKAGES = (
    "curl firewalld iptables iptables-persistent nftables nginx openssh-server postgresql "
    "python3-venv systemd-resolved"
)


def build(folder):
    return image.build(folder, packages=_PACKAGES.split(), prepare=_install)


def _install(root):
    """Runs the guide's commands in a copy of the checkout, which is root's home."""
    listed = image.run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=CHECKOUT)
    for name in filter(lambda name: (CHECKOUT / name).is_file(), listed.split("\0")):
        (root / "root" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, root / "root" / name)
    # This machine's pip fetches the wheels, as only it knows this machine's index.
    python = re.search(r"3\.\d+", image.run_in(root, "python3 --version"))[0]
    image.run(
        *(sys.executable, "-m", "pip", "download", "--only-binary=:all:", "--python-version"),
        *(python, "--dest", root / "wheels", "-c", "requirements-dev.txt", ".[istiod]"),
        "hatchling",
        cwd=CHECKOUT,
    )
    image.run_in(root, f"cd /root\n{guide.INSTALL}", PIP_NO_INDEX="1", PIP_FIND_LINKS="/wheels")
    shutil.copy(packaged_envoy(), root / "usr/local/bin/envoy")
    image.run_in(root, f"systemctl disable postgresql {_OPTIONAL}")


class Machine(Guest):
    def show(self, unit, name):
        """Returns one of a unit's properties."""
        return self.run(f"systemctl show --value -p {name} {unit}").stdout.strip()

    def journal(self, unit):
        """Returns what the unit has logged since the boot."""
        return self.run(f"journalctl --sync; journalctl -b -o cat -u {unit}").stdout

    def until(self, condition):
        """Waits until a shell command succeeds."""
        self.run(f"until {condition}; do sleep 3; done")

    def until_jobs_are_done(self):
        self.until('[ -z "$(systemctl list-jobs --no-legend)" ]')

    def verify_sandboxed(self, unit, user):
        """Reads from the kernel what the unit's main process may do."""
        folder = f"/proc/{self.show(unit, 'MainPID')}"
        lines = self.run(f"cat {folder}/status").stdout.splitlines()
        status = {name: value.split() for name, _, value in (x.partition(":") for x in lines)}
        assert set(status["Uid"]) == {self.run(f"id -u {user}").stdout.strip()}
        assert int(status["CapBnd"][0], 16) == 0
        assert (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"])
        assert "Read-only" in self.run(f"touch {folder}/root/etc/new", check=False).stderr

    def verify_stops_cleanly(self, unit):
        self.run(f"systemctl stop {unit}")
        assert self.show(unit, "Result") == "success", self.journal(unit)


def until_answered(caller, url, status):
    """The caller is one of the stand-ins for a VM."""
    curl = f"curl -s -m 60 -o /dev/null -w '%{{http_code}}' {url}"
    eventually(lambda: caller.shell(curl, check=False).stdout == str(status), f"{status}: {url}")
