"""Waits on conditions. The deadlines are generous: they catch a hang, and time nothing."""

import time

PATIENCE = 20


def until(observe, what="the condition", *, within=PATIENCE):
    """The first true value that `observe` returns."""
    deadline = time.monotonic() + within
    while not (found := observe()):
        assert time.monotonic() < deadline, f"gave up after {within} s waiting for {what}"
        time.sleep(0.02)
    return found
