"""Writes log lines without ever waiting for their reader."""

import logging
import os
import select
import stat
import threading
from collections import Counter, deque
from contextlib import suppress
from typing import Literal

LineKind = Literal["ordinary", "audit"]

# The bytes that may wait for a reader. Each kind has its own room, so a flood of ordinary lines
# cannot push out the record of an issued certificate.
ROOM: dict[LineKind, int] = {"ordinary": 2**20, "audit": 16 * 2**20}
DROPPED: Counter[LineKind] = Counter()  # since the program started
_LAST_WAIT_SECONDS = 1


class LogOutput(logging.Handler):
    """Writes a line at once if the reader has room for it, and otherwise leaves it to a thread.

    The descriptor stays in blocking mode, because Envoy and other programs share it.
    """

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._descriptor = descriptor
        self._is_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
        self._state = threading.Condition()
        self._waiting: deque[tuple[LineKind | None, bytes]] = deque()  # until they are written
        self._sizes: Counter[LineKind | None] = Counter()
        self._unreported: Counter[LineKind] = Counter()
        self._writer: threading.Thread | None = None
        self._batches_written = 0
        self._given_up_at: int | None = None

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self.write(self.format(record), getattr(record, "kind", "ordinary"))
        except Exception:  # as for any handler, a faulty log call must not end the program
            self.handleError(record)

    def write(self, line: str, kind: LineKind | None = None) -> None:
        """A line of no kind is never dropped for lack of room."""
        data = _encoded(line)
        with self._state:
            if not self._waiting:
                if not (data := data[self._write_at_once(data, kind) :]):
                    return
            elif kind and self._sizes[kind] + len(data) > ROOM[kind]:
                self._count_dropped(kind)
                return
            self._queue(kind, data)

    def flush(self) -> None:
        """Waits for as long as the reader goes on reading. Python calls this at exit."""
        with self._state:
            while self._waiting and self._given_up_at != self._batches_written:
                if not self._state.wait(_LAST_WAIT_SECONDS):
                    self._given_up_at = self._batches_written

    def _write_at_once(self, data: bytes, kind: LineKind | None) -> int:
        """Returns how many bytes are dealt with."""
        try:
            if self._is_file:
                return os.write(self._descriptor, data)
            return os.pwritev(self._descriptor, [data], -1, os.RWF_NOWAIT)
        except BrokenPipeError:
            self._count_dropped(kind)
            return len(data)
        except (OSError, AttributeError, NotImplementedError):
            return 0  # it is full, or this system or device has no such write

    def _queue(self, kind: LineKind | None, data: bytes) -> None:
        self._waiting.append((kind, data))
        self._sizes[kind] += len(data)
        if not self._writer:
            self._writer = threading.Thread(target=self._write_waiting, name="log", daemon=True)
            self._writer.start()

    def _count_dropped(self, kind: LineKind | None) -> None:
        if kind:
            DROPPED[kind] += 1
            self._unreported[kind] += 1

    def _write_waiting(self) -> None:
        while True:
            with self._state:
                if not (batch := self._next_batch()):
                    self._writer = None
                    return
            is_written = self._write_all(b"".join(data for _, data in batch))
            with self._state:
                for kind, data in batch:
                    self._waiting.popleft()
                    self._sizes[kind] -= len(data)
                    if not is_written:
                        self._count_dropped(kind)
                if is_written and self._unreported and not self._sizes[None]:
                    self._queue(None, _encoded(self.format(self._take_report())))
                self._batches_written += 1
                self._state.notify_all()

    def _next_batch(self) -> list[tuple[LineKind | None, bytes]]:
        """Returns as many lines as a pipe takes in one piece, so that no other writer cuts in."""
        batch: list[tuple[LineKind | None, bytes]] = []
        size = 0
        for item in self._waiting:
            size += len(item[1])
            if batch and size > select.PIPE_BUF:
                break
            batch.append(item)
        return batch

    def _write_all(self, data: bytes) -> bool:
        with suppress(OSError):
            while data:
                try:
                    data = data[os.write(self._descriptor, data) :]
                except BlockingIOError:  # another program has made the descriptor non-blocking
                    select.select([], [self._descriptor], [])
        return not data

    def _take_report(self) -> logging.LogRecord:
        counts, self._unreported = self._unreported, Counter()
        message = (
            f"dropped {counts.total()} log lines that could not be written, "
            f"of which {counts['audit']} recorded an issued certificate"
        )
        return logging.makeLogRecord({"name": "log", "levelno": logging.ERROR, "msg": message})


def _encoded(line: str) -> bytes:
    return f"{line}\n".encode(errors="backslashreplace")
