"""Runs a guest in QEMU, under software emulation, with no network but the test's own.

    with Network() as network, Guest(image, folder, network=network) as guest:
        guest.copy_in(bundle, "/root/bundle")
        guest.run("systemctl enable --now meshpass-agent")
        guest.reboot()

Commands go to QEMU's guest agent over a serial port, so they work whatever the guest's firewall
does. The guest writes to an overlay, and the image stays as it was built.
"""

import base64
import itertools
import json
import shlex
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path

from tests.guest import image as images
from tests.support import needs

# An emulated machine is some twenty times slower than this one.
PATIENCE = 900

_KERNEL_OPTIONS = (
    "root=/dev/vda rw console=ttyS0 net.ifnames=0 panic=-1 quiet systemd.show_status=error "
    # With random addresses, QEMU would translate the same libraries again for each process.
    "norandmaps mitigations=off cryptomgr.notests init_on_alloc=0 "
    "modprobe.blacklist=cfg80211,drm,evdev,floppy,ata_piix,ata_generic,i2c_piix4,pcspkr,psmouse "
    # A busy host must not look like a broken timer, or like a unit that hangs.
    "no_timer_check tsc=reliable nowatchdog systemd.service_watchdogs=0 "
    f"systemd.default_timeout_start_sec={PATIENCE} systemd.default_device_timeout_sec={PATIENCE}"
)


def eventually(observe, what, within=PATIENCE):
    """The first true value that `observe` returns. It asks seldom, as answers cost a guest much."""
    began = time.monotonic()
    while not (found := observe()):
        waited = time.monotonic() - began
        assert waited < within, f"gave up after {within} s waiting for {what}"
        time.sleep(min(0.2 + waited / 4, 3))
    return found


class GuestAgent:
    """A client of the guest agent whose socket and shared folder are in `folder`."""

    def __init__(self, folder):
        self.folder = folder
        # The guest sees this folder as /mnt/share.
        self.share = folder / "share"
        self._ids = itertools.count(1)
        self._lock = threading.Lock()

    def run(self, script, *, stdin="", check=True, within=PATIENCE):
        """Runs a script as root with `bash -e`, to its end. Returns a CompletedProcess."""
        arguments = {
            "path": "/bin/bash",
            "arg": ["-ec", f"export HOME=/root; cd; {script}"],
            "input-data": base64.b64encode(stdin.encode()).decode(),
            "capture-output": True,
        }
        started = self._ask("guest-exec", arguments)

        def ended():
            status = self._ask("guest-exec-status", started)
            return status["exited"] and status

        status = eventually(ended, f"the end of {script!r}", within)
        out, err = (
            base64.b64decode(status.get(f"{name}-data", "")).decode(errors="replace")
            for name in ("out", "err")
        )
        code = status["exitcode"] if "exitcode" in status else -status["signal"]
        assert not check or code == 0, f"{script!r} ended with {code}:\n{out}{err}"
        return subprocess.CompletedProcess(script, code, out, err)

    def write(self, path, text):
        """Writes a file in the guest, with its parents."""
        self.run(f"install -D -m 644 /dev/stdin {shlex.quote(path)}", stdin=text)

    def copy_in(self, source, path):
        """Copies a file or a folder of this machine to `path` in the guest."""
        with tempfile.TemporaryDirectory(dir=self.share) as folder:
            images.run("cp", "-a", source, f"{folder}/copy")
            self.run(f"cp -aT /mnt/share/{Path(folder).name}/copy {shlex.quote(path)}")

    def copy_out(self, path, target):
        """Copies a file or a folder of the guest to `target` on this machine."""
        with tempfile.TemporaryDirectory(dir=self.share) as folder:
            self.run(f"cp -a {shlex.quote(path)} /mnt/share/{Path(folder).name}/copy")
            images.run("cp", "-aT", f"{folder}/copy", target)

    def answers(self):
        try:
            self._ask("guest-ping", {}, within=2)
        except TimeoutError:
            return False
        return True

    def _ask(self, command, arguments, within=PATIENCE):
        request = {"execute": command, "arguments": arguments, "id": next(self._ids)}
        with self._lock, socket.socket(socket.AF_UNIX) as channel:
            channel.settimeout(within)
            channel.connect(str(self.folder / "agent"))
            channel.sendall(json.dumps(request).encode() + b"\n")
            with channel.makefile("rb") as lines:
                # The answers to requests that were given up on may come first.
                for line in lines:
                    if line.startswith(b'{"') and line.endswith(b'"id": %d}\n' % request["id"]):
                        answer = json.loads(line)
                        assert "return" in answer, f"{command}: {answer}"
                        return answer["return"]
        raise ConnectionError(f"QEMU has ended: see {self.folder}/console.log")


class Guest(GuestAgent):
    """Its `eth0` is on the bridge of `network`, a Network. With none, it has only loopback.

    `folder` gets its overlay and `console.log`. Its path must be short, as it holds a socket.
    """

    def __init__(self, image, folder, *, network=None, number=1, memory="2G", name="guest"):
        needs.programs("qemu-system-x86_64", package="qemu-system-x86")
        needs.programs("qemu-img", package="qemu-utils")
        super().__init__(folder)
        self.share.mkdir(parents=True)
        mac, self.ipv4, self.ipv6 = images.addresses(number)
        overlay = folder / "overlay.qcow2"
        images.run("qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", image.disk, overlay)
        options = f"{_KERNEL_OPTIONS} systemd.hostname={name}"
        if network:
            tap = f"guest{number}"
            network.hub.ip(f"tuntap add dev {tap} mode tap", f"link set dev {tap} master hub up")
            prefix = network.hub.prefix()
            card = ["-netdev", f"tap,id=net,ifname={tap},script=no,downscript=no"]
            card += ["-device", f"virtio-net-pci,netdev=net,mac={mac},romfile="]
        else:
            prefix, card = ["unshare", "--net"], []
            options += " systemd.mask=systemd-networkd-wait-online.service"
        self._command = [
            *prefix,
            *("setpriv", "--pdeathsig=KILL", "qemu-system-x86_64", "-nodefaults"),
            *("-accel", "tcg", "-cpu", "Westmere", "-smp", "1", "-m", memory, "-display", "none"),
            *("-kernel", image.kernel, "-initrd", image.initrd, "-append", options, "-no-reboot"),
            *("-drive", f"file={overlay},if=virtio,cache=unsafe", "-device", "virtio-rng-pci"),
            *("-chardev", f"file,id=console,path={folder}/console.log,append=on"),
            *("-serial", "chardev:console", "-device", "virtio-serial-pci"),
            *("-chardev", f"socket,id=agent,path={folder}/agent,server=on,wait=off"),
            *("-device", "virtserialport,chardev=agent,name=org.qemu.guest_agent.0"),
            *("-virtfs", f"local,path={self.share},mount_tag=share,security_model=none"),
            *card,
        ]
        self.process = None

    def start(self):
        """Returns when systemd has finished booting, even if a unit has failed."""
        (self.folder / "agent").unlink(missing_ok=True)
        self.process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL)

        def booted():
            assert self.process.poll() is None, f"QEMU has ended: see {self.folder}/console.log"
            return (self.folder / "agent").exists() and self.answers()

        eventually(booted, "the guest's agent")
        self.run("systemctl is-system-running --wait", check=False)
        return self

    def shut_down(self):
        """Has systemd stop every unit, and waits until the machine is off."""
        self.run("systemd-run --quiet --on-active=1 --timer-property=AccuracySec=1ms reboot")
        self.process.wait(PATIENCE)

    def reboot(self):
        self.shut_down()
        self.start()

    def cut_power(self):
        """The guest loses whatever it has not written to its disk."""
        if self.process:
            # Unlike SIGKILL, this lets QEMU save the overlay's own tables.
            self.process.terminate()
            self.process.wait()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.cut_power()
            raise

    def __exit__(self, *_):
        self.cut_power()
