"""The hub's packet filter: a Service in front of the replicas, and rules that spoil a link."""

import threading
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.web import fetch

SERVICE_PORT = 15012
_TABLE = """
table ip soak {
  chain service { type nat hook prerouting priority dstnat; }
  chain senders { type filter hook output priority 0; }
  chain faults { type filter hook input priority 0; }
}
"""


class Wiring:
    """As in Kubernetes, a dead replica gets new connections until a probe has failed."""

    def __init__(self, hub, replicas, users):
        self._hub, self._replicas, self._offered = hub, replicas, None
        self._closed = threading.Event()
        with suppress(FileNotFoundError):  # with it on, a reset misses the Service's translation
            hub.call(Path("/proc/sys/net/bridge/bridge-nf-call-iptables").write_text, "0")
        marks = (f"add rule ip soak senders meta skuid {uid} meta mark set {uid}" for uid in users)
        self._nft(_TABLE, *marks)
        self._offer(replicas)
        self._prober = threading.Thread(target=hub.call, args=[self._keep_probing])
        self._prober.start()

    @contextmanager
    def rule(self, text):
        """For packets that arrive in the hub. A replica's have its user's id as a mark."""
        self._nft(f"add rule ip soak faults {text}")
        try:
            yield
        finally:
            self._nft("flush chain ip soak faults")

    def close(self):
        self._closed.set()
        self._prober.join()

    def _keep_probing(self):
        while not self._closed.wait(1):
            ready = [it for it in self._replicas if _is_ready(it)]
            self._offer(ready or self._replicas)

    def _offer(self, replicas):
        if replicas != self._offered:
            rules = [
                f"add rule ip soak service tcp dport {SERVICE_PORT}"
                f" numgen random mod {len(replicas) - passed} 0 redirect to :{replica.port}"
                for passed, replica in enumerate(replicas)
            ]
            self._nft("flush chain ip soak service", *rules)
            self._offered = replicas

    def _nft(self, *lines):
        self._hub.run("nft", "-f", "-", stdin="\n".join(lines) + "\n")


def _is_ready(replica):
    return fetch(replica.http_port, "/ready", timeout=1).status == 200
