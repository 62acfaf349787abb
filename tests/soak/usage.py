"""The daemons' memory and open files, from /proc."""

import os
import re
from pathlib import Path
from typing import NamedTuple


class Usage(NamedTuple):
    megabytes: float
    files: int
    age: float  # a daemon that was killed starts afresh


def usage_in(mesh):
    pids = {name: replica.pid for name, replica in mesh.replicas.items()}
    for name, sidecar in mesh.sidecars.items():
        lists = Path(f"/proc/{sidecar.pid}/task").glob("*/children")
        [envoy] = [pid for children in lists for pid in children.read_text().split()]
        pids |= {f"{name}'s agent": sidecar.pid, f"{name}'s Envoy": envoy}
    return {name: _usage_of(Path(f"/proc/{pid}")) for name, pid in pids.items()}


def _usage_of(process):
    kilobytes = int(re.search(r"VmRSS:\s*(\d+)", (process / "status").read_text())[1])
    start_ticks = int((process / "stat").read_text().rpartition(")")[2].split()[19])
    uptime = float(Path("/proc/uptime").read_text().split()[0])
    age = uptime - start_ticks / os.sysconf("SC_CLK_TCK")
    return Usage(kilobytes / 1024, len(list((process / "fd").iterdir())), age)
