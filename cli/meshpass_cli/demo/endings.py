"""Signals that end the demo.

A handler only takes note. An exception from it could land between a fork and its record, in the
clean-up, or in a callback where Python discards it.
"""

import signal


class Endings:
    def __init__(self) -> None:
        self._received = 0
        signal.signal(signal.SIGINT, self._note)
        signal.signal(signal.SIGTERM, self._note)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal.SIGHUP, self._note)

    def exit_if_asked(self) -> None:
        if self._received:
            raise SystemExit(128 + self._received)

    def _note(self, number: int, _: object) -> None:
        self._received = self._received or number
