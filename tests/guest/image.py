"""Builds the disk of a Debian guest.

    image = build(folder, packages=["iptables"], prepare=lambda root: run_in(root, "pip ..."))

Emulation is slow, so all software is installed on this machine, into a root folder. Root folders
with Debian's packages are kept in `.guest/`. Delete that folder to get newer packages.
"""

import hashlib
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.support import needs
from tests.support.namespaces import HUB_IPV4, HUB_IPV6

CACHE = Path(__file__).parents[2] / ".guest"
SUITE = os.environ.get("MESHPASS_GUEST_SUITE", "bookworm")
# Each of a network's guests has one of these numbers, which gives it its addresses.
NUMBERS = range(1, 5)

_BASE_PACKAGES = (
    "dbus initramfs-tools iproute2 kmod linux-image-amd64 procps qemu-guest-agent systemd-sysv udev"
)
_ENTER = """
mount -t proc proc "$0/proc"
mount --rbind /dev "$0/dev"
for file in /etc/resolv.conf /etc/hosts; do mount --bind -o ro $file "$0$file"; done
exec chroot "$0" sh -ec "$1"
"""


@dataclass(frozen=True)
class Image:
    disk: Path
    kernel: Path
    initrd: Path


def addresses(number):
    """The MAC, IPv4 and IPv6 addresses of the guest with this number."""
    assert number in NUMBERS
    return f"52:54:00:00:00:0{number}", f"10.77.0.10{number}", f"fd77::10{number}"


def run(*command, **options):
    """Runs a command on this machine, and returns its output."""
    result = subprocess.run(
        list(map(str, command)), stdin=subprocess.DEVNULL, capture_output=True, text=True, **options
    )
    assert result.returncode == 0, f"{command}: {result.stdout[-4000:]}{result.stderr[-4000:]}"
    return result.stdout


def run_in(root, script, **variables):
    """Runs a shell script in a root folder, with this machine's network. It starts no service."""
    environment = {
        "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        "DEBIAN_FRONTEND": "noninteractive",
        "SYSTEMD_OFFLINE": "1",
        **{name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")},
        **variables,
    }
    # The mounts and any process that is left end with these namespaces.
    unshare = ["unshare", "--mount", "--pid", "--uts", "--kill-child"]
    return run(*unshare, "sh", "-ec", _ENTER, root, script, env=environment)


def write(root, path, text, mode=0o644):
    """Writes a file in a root folder, with its parents."""
    file = root / path.lstrip("/")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.unlink(missing_ok=True)  # a link could lead out of the folder
    file.write_text(text)
    file.chmod(mode)


def root_folder(packages=()):
    """A cached root folder that can boot, with these Debian packages too. Do not change it."""
    needs.root("build a Debian guest")
    needs.programs("debootstrap", package="debootstrap")
    base = cached(f"{SUITE}-base", _bootstrap)
    if not packages:
        return base
    names = " ".join(sorted(packages))

    def add_packages(root):
        run("cp", "-a", "--reflink=auto", base, root)
        _install(root, names)

    return cached(f"{SUITE}-{hashlib.sha256(names.encode()).hexdigest()[:8]}", add_packages)


def build(folder, *, packages=(), prepare=None, size="8G"):
    """Makes an image in `folder`. `prepare` is called with its root folder, and may change that."""
    needs.programs("mkfs.ext4", package="e2fsprogs")
    folder.mkdir(parents=True, exist_ok=True)
    image = Image(folder / "disk.raw", folder / "vmlinuz", folder / "initrd.img")
    root = folder / "root"
    run("cp", "-a", "--reflink=auto", root_folder(packages), root)
    _configure(root)
    if prepare:
        prepare(root)
    (root / "usr/sbin/policy-rc.d").unlink()
    shutil.copy(max(root.glob("boot/vmlinuz-*")), image.kernel)
    shutil.copy(max(root.glob("boot/initrd.img-*")), image.initrd)
    # The file is sparse, so nothing needs to be zeroed, here or in the guest.
    run("mkfs.ext4", "-q", "-E", "assume_storage_prezeroed=1", "-d", root, image.disk, size)
    shutil.rmtree(root)
    return image


def cached(name, make):
    """A folder gets its name only when it is whole, so a build that was interrupted is redone."""
    folder, partial = CACHE / name, CACHE / f"{name}.partial"
    if not folder.exists():
        CACHE.mkdir(mode=0o700, exist_ok=True)  # the folders hold setuid programs
        run("rm", "-rf", "--one-file-system", partial)
        make(partial)
        partial.rename(folder)
    return folder


def _bootstrap(root):
    unshare = ["unshare", "--mount", "--pid", "--kill-child", "--mount-proc"]
    run(*unshare, "debootstrap", "--variant=minbase", SUITE, root)
    write(root, "/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n")
    write(root, "/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n", 0o755)
    write(root, "/etc/dpkg/dpkg.cfg.d/guest", "force-unsafe-io\n")
    # A small initrd is unpacked sooner.
    write(root, "/etc/initramfs-tools/conf.d/guest", "MODULES=list\nRESUME=none\nFSTYPE=ext4\n")
    write(root, "/usr/share/initramfs-tools/modules.d/guest", "virtio_pci\nvirtio_blk\next4\n")
    _install(root, _BASE_PACKAGES)


def _install(root, names):
    run_in(root, f"apt-get update; apt-get install -y --no-install-recommends {names}")
    run_in(root, "apt-get clean")


def _configure(root):
    write(root, "/etc/machine-id", "")
    (root / "var/lib/dbus/machine-id").unlink(missing_ok=True)
    (root / "etc/hostname").unlink(missing_ok=True)
    write(root, "/etc/resolv.conf", f"nameserver {HUB_IPV4}\n")
    write(root, "/etc/fstab", "share /mnt/share 9p trans=virtio,msize=512000,nofail 0 0\n")
    for number in NUMBERS:
        mac, ipv4, ipv6 = addresses(number)
        write(
            root,
            f"/etc/systemd/network/guest{number}.network",
            f"[Match]\nMACAddress={mac}\n[Network]\nIPv6AcceptRA=no\n"
            f"Address={ipv4}/24\nGateway={HUB_IPV4}\nAddress={ipv6}/64\nGateway={HUB_IPV6}\n",
        )
    run_in(
        root,
        "systemctl enable systemd-networkd; systemctl mask getty.target apt-daily.timer "
        "apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap fstrim.timer "
        "modprobe@drm modprobe@efi_pstore modprobe@dm_mod modprobe@fuse systemd-logind",
    )
