"""What a container engine does: runs a container's process, and commands beside it."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.support.node.downward import expand
from tests.support.programs import Program

# Those of containerd's that a container has unless it drops them.
_CAPABILITIES = (
    "chown dac_override fsetid fowner mknod net_raw setgid setuid setfcap setpcap "
    "net_bind_service sys_chroot kill audit_write"
)


class ContainerProcess(Program):
    """`mounts` are (path inside, path on the host, whether read-only)."""

    def __init__(self, folder, pod, spec, image, network, variables, mounts):
        security = pod["spec"].get("securityContext", {}) | spec.get("securityContext", {})
        words = (spec.get("command") or image.entrypoint) + spec.get("args", [])
        self._as_its_user = _as_user(security, image.user)
        self._variables = image.variables | {"HOSTNAME": pod["metadata"]["name"]} | variables
        self._pid_file = folder / "pid"
        plan = {
            "image": str(image.folder),
            "scratch": str(folder / "scratch"),
            "mounts": [*mounts, *((path, source, True) for path, source in image.lent.items())],
            "read_only": security.get("readOnlyRootFilesystem", False),
            "hostname": pod["metadata"]["name"],
            "pid_file": str(self._pid_file),
            "directory": spec.get("workingDir", "/"),
            "command": [*self._as_its_user, *(expand(word, variables) for word in words)],
            "variables": self._variables,
        }
        command = ["nsenter", f"--net={network.path}", "unshare", "--mount", "--uts", "--pid"]
        command += ["--kill-child", sys.executable, "-IS", Path(__file__).with_name("enter.py")]
        super().__init__(folder, [*command, folder / "plan.json"])
        (folder / "scratch").mkdir()
        (folder / "plan.json").write_text(json.dumps(plan))

    def start(self):
        self._pid_file.write_text("")
        super().start()
        self.inner_pid = int(self.until(self._pid_file.read_text, "the container's mounts"))
        return self

    def send_signal(self, number):
        if self.is_running:
            with suppress(ProcessLookupError):
                os.kill(self.inner_pid, number)

    def exec(self, *command):
        if not self.is_running:
            return subprocess.CompletedProcess(command, 1, "", "the container has ended")
        enter = [shutil.which("nsenter"), f"--target={self.inner_pid}", "--all", "--root", "--wd"]
        return subprocess.run(
            [*enter, *self._as_its_user, *map(str, command)],
            env=self._variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=100,
        )


def _as_user(security, image_user):
    user = security.get("runAsUser", image_user)
    assert user or not security.get("runAsNonRoot"), "runAsNonRoot, and the user is root"
    assert not security.get("privileged")
    group = security.get("runAsGroup", user if user == image_user else 0)
    groups = {group, security.get("fsGroup", group), *security.get("supplementalGroups", ())}
    added, dropped = (
        {name.lower() for name in security.get("capabilities", {}).get(change, ())}
        for change in ("add", "drop")
    )
    kept = set() if "all" in dropped else set(_CAPABILITIES.split()) - dropped
    return [
        *(shutil.which("setpriv"), f"--reuid={user}", f"--regid={group}", "--pdeathsig=keep"),
        f"--groups={','.join(map(str, groups))}",
        f"--bounding-set={',+'.join(['-all', *kept | added])}",
        *["--no-new-privs"] * (security.get("allowPrivilegeEscalation") is False),
    ]
