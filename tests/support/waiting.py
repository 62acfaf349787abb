"""Waits on conditions. The deadlines are generous: they catch a hang, and time nothing."""

import time

PATIENCE = 20
_SHORTEST_PAUSE = 0.02
# conftest.py raises this for the tests, to save CPU. The benchmarks time their waits, and keep it.
longest_pause = _SHORTEST_PAUSE


def until(observe, what="the condition", *, within=PATIENCE):
    """The first true value that `observe` returns. It asks less often as the wait grows long."""
    began = time.monotonic()
    while not (found := observe()):
        waited = time.monotonic() - began
        assert waited < within, f"gave up after {within} s waiting for {what}"
        time.sleep(max(_SHORTEST_PAUSE, min(waited / 10, longest_pause, within - waited)))
    return found
