"""What a process uses, as Linux counts it."""

import ctypes
import re
import time
from pathlib import Path


def resident_mb(pid: int, field: str = "VmRSS") -> float:
    (kib,) = re.findall(rf"{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(kib) / 1024


def cpu_seconds(pid: int) -> float:
    """Of all its threads, to the nanosecond. /proc counts in hundredths of a second."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise ProcessLookupError(pid)
    return time.clock_gettime(clock.value)
