"""Requests that go on for the whole of an upgrade, and a record of every wrong answer."""

import itertools
import threading
import time
from collections import Counter
from contextlib import contextmanager

from tests.support.waiting import until

SERVED, DENIED = {200}, {403}
REFUSED = {0, 403, 503}  # by a policy or in the handshake
_PAUSE = 0.05


class Traffic:
    """Each caller has a thread, which takes its requests in turn."""

    def __init__(self):
        self.step, self.wrong, self.sent = "the start", [], Counter()
        self._callers = {}

    def start(self, caller, requests):
        """`requests` maps a name to a function that sends it, and to its right statuses.

        The function returns None if the caller had ended before the answer came.
        """
        done = threading.Event()
        thread = threading.Thread(target=self._send, args=[caller, requests, done], daemon=True)
        self._callers[caller] = requests, thread, done
        thread.start()

    def stop(self, caller):
        requests, thread, done = self._callers.pop(caller)
        done.set()
        assert thread.is_alive(), f"the requests of {caller} had stopped"
        thread.join()
        return requests

    @contextmanager
    def without(self, caller):
        requests = self.stop(caller)
        yield
        self.start(caller, requests)

    @contextmanager
    def during(self, step):
        """Names what happens in the block, and then waits for each request to be sent again."""
        self.step = step
        print(f"{time.strftime('%X')} {step}", flush=True)
        yield
        before = self.sent.copy()
        names = [(caller, name) for caller, (sends, *_) in self._callers.items() for name in sends]
        until(lambda: all(self.sent[x] > before[x] + 2 for x in names), "more traffic", within=120)

    def verify(self):
        self.close()
        print(f"{self.sent.total()} requests, {len(self.wrong)} with a wrong answer")
        assert not self.wrong, "\n".join(f"{n} x {x}" for x, n in Counter(self.wrong).items())

    def close(self):
        for caller in list(self._callers):
            self.stop(caller)

    def _send(self, caller, requests, done):
        for name, (send, statuses) in itertools.cycle(requests.items()):
            if done.wait(_PAUSE):
                return
            if (reply := send()) is None:
                continue
            self.sent[caller, name] += 1
            if reply.status not in statuses:
                text = "" if reply.status == 200 else reply.text[:200]
                self.wrong.append(f"{self.step}: {caller} to {name}: {reply.status} {text}")
                print(time.strftime("%X"), self.wrong[-1], flush=True)
