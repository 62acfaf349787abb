"""The first process of a container: mounts its files, enters them, and becomes its command.

Its one argument is a JSON file. It starts in new mount and process namespaces, so the host sees
none of its mounts.
"""

import ctypes
import json
import os
import signal
import socket
import sys
from pathlib import Path

READ_ONLY, REMOUNT, BIND = 1, 32, 4096
_libc = ctypes.CDLL(None, use_errno=True)


def mount(source, target, kind="", flags=0, options=""):
    source, path, kind, options = map(os.fsencode, (source, target, kind, options))
    if _libc.mount(source, path, kind, ctypes.c_ulong(flags), options):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(target))


def seal(target):
    mount("", target, flags=REMOUNT | BIND | READ_ONLY)


def bind(source, target):
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.mkdir() if Path(source).is_dir() else target.touch()
    mount(source, target, flags=BIND)


def mounted_root(image, scratch):
    """The image, with a layer for what the container writes, and the host's /usr under its own."""
    mount("tmpfs", scratch, "tmpfs")
    root, upper, work = (scratch / name for name in ("root", "upper", "work"))
    for folder in (root, upper, work):
        folder.mkdir()
    mount("overlay", root, "overlay", options=f"lowerdir={image},upperdir={upper},workdir={work}")
    mount("overlay", root / "usr", "overlay", READ_ONLY, f"lowerdir={image}/usr:/usr")
    mount("proc", root / "proc", "proc")
    mount("sysfs", root / "sys", "sysfs", READ_ONLY)
    mount("tmpfs", root / "dev/shm", "tmpfs")
    for device in ("null", "zero", "random", "urandom"):
        bind(f"/dev/{device}", root / "dev" / device)
    return root


def main():
    plan = json.loads(Path(sys.argv[1]).read_text())
    os.umask(0o022)
    root = mounted_root(plan["image"], Path(plan["scratch"]))
    resolved = [((root / target.lstrip("/")).resolve(), *rest) for target, *rest in plan["mounts"]]
    for target, source, _ in sorted(resolved):  # a folder comes before what is in it
        assert target.is_relative_to(root), target
        bind(source, target)
    for target, _, read_only in [*resolved, (root, None, plan["read_only"])]:
        if read_only:
            seal(target)
    socket.sethostname(plan["hostname"])
    with Path(plan["pid_file"]).open("w") as pid_file:
        pid_on_the_host = Path("/proc/self").readlink()
        os.chroot(root)
        os.chdir(plan["directory"])
        pid_file.write(str(pid_on_the_host))
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(plan["command"][0], plan["command"], plan["variables"])


if __name__ == "__main__":
    main()
