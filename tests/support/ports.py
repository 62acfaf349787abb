"""Free ports, from a range that no other test worker and no outgoing connection uses."""

import itertools
import os
import random
import socket

_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_RANGE = range(16_000, 20_000)[_WORKER % 4 :: 4]  # the demo has those above
_candidates = itertools.cycle(random.sample(_RANGE, len(_RANGE)))


def free_port():
    for port in _candidates:
        with socket.socket() as probe:
            try:
                probe.bind(("", port))
            except OSError:
                continue
        return port
    raise AssertionError
