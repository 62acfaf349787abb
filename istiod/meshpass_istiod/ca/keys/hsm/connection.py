"""istiod's end of the pipe to the worker process of one token."""

import asyncio
import atexit
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache

import msgspec

from meshpass._internal.durations import format_duration
from meshpass_istiod.ca.keys.hsm.messages import HsmError, PinRefusedError, Reply, Request
from meshpass_istiod.ca.keys.hsm.settings import HsmSettings
from meshpass_istiod.ca.keys.hsm.uri import Pkcs11Uri

_WORKER = "meshpass_istiod.ca.keys.hsm.worker"
_LOGOUT_SECONDS = 0.5


class Connection:
    """Sends requests one at a time, and replaces a worker that has died or does not answer."""

    def __init__(self) -> None:
        # A token that hangs must not use up the threads that write istiod's files.
        self.thread = ThreadPoolExecutor(1, "hsm")
        self._lock = threading.Lock()
        self._worker: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        atexit.register(self.close)

    def call(self, request: Request) -> bytes:
        """Blocks until the token answers or the time is up."""
        _verify_off_the_loop()
        settings = HsmSettings.of_process()
        if not settings.module:
            raise HsmError("MESHPASS_PKCS11_MODULE is not set")
        with self._lock:
            if self._worker and self._worker[0].poll() is not None:
                self._stop(0)
            try:
                reply = self._exchange(request, settings.timeout)
            except TimeoutError:
                self._stop(0)
                waited = format_duration(settings.timeout)
                raise HsmError(f"the token did not answer in {waited}") from None
            except (OSError, msgspec.DecodeError) as error:
                status = self._stop(_LOGOUT_SECONDS)
                cause = error if status is None else f"it ended with status {status}"
                raise HsmError(f"the process for the PKCS#11 module failed: {cause}") from None
        if reply.error:
            raise (PinRefusedError if reply.is_pin_refused else HsmError)(reply.error)
        return reply.result

    def close(self) -> None:
        """Logs out. A later call logs in again."""
        with self._lock:
            self._stop(_LOGOUT_SECONDS)

    def _exchange(self, request: Request, seconds: float) -> Reply:
        _, pipe = self._worker = self._worker or _start_worker()
        pipe.settimeout(seconds)
        pipe.sendall(msgspec.json.encode(request) + b"\n")
        with pipe.makefile("rb") as replies:
            return msgspec.json.decode(replies.readline(), type=Reply)

    def _stop(self, patience: float) -> int | None:
        if not self._worker:
            return None
        (process, pipe), self._worker = self._worker, None
        pipe.close()
        with suppress(subprocess.TimeoutExpired):
            return process.wait(patience)
        process.kill()
        with suppress(subprocess.TimeoutExpired):  # a driver can hold it in the kernel
            process.wait(_LOGOUT_SECONDS)
        return process.returncode


@cache
def connection_to(token: Pkcs11Uri) -> Connection:
    return Connection()


def _start_worker() -> tuple[subprocess.Popen[bytes], socket.socket]:
    ours, theirs = socket.socketpair()
    with theirs:
        # With -P, nothing is imported from the working directory. A module's own output is
        # dropped, as one that traces its calls prints the PIN.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", _WORKER],
            stdin=theirs.fileno(),
            stdout=theirs.fileno(),
            stderr=subprocess.DEVNULL,
        )
    return process, ours


def _verify_off_the_loop() -> None:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return
    raise RuntimeError("a call to the HSM would block the event loop")
