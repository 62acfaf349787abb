"""Free ports, from a range that no other test process and no outgoing connection uses.

A port is bound some time after it is chosen, so probing it is not enough.
"""

import atexit
import itertools
import random
import socket
from contextlib import suppress

# Istio's own ports are from 15,000, and the demo has those from 20,000.
_FIRSTS = [*range(16_000, 20_000, 1000), *range(11_000, 15_000, 1000)]
_claim = socket.socket(socket.AF_UNIX)  # its name is held for as long as this process runs
atexit.register(_claim.close)


def _own_range():
    for first in _FIRSTS:
        with suppress(OSError):
            _claim.bind(f"\0meshpass-test-ports-{first}")
            return range(first, first + 1000)
    return range(11_000, 15_000)  # with more processes than ranges, some must share


_candidates = itertools.cycle(random.sample(_own_range(), 1000))


def free_port():
    for port in _candidates:
        with socket.socket() as probe:
            try:
                probe.bind(("", port))
            except OSError:
                continue
        return port
    raise AssertionError
