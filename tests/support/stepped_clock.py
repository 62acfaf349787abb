"""Steps the wall clock of chosen programs with libfaketime. The machine's own is never set."""

from pathlib import Path

from tests.support import needs
from tests.support.programs import save


class SteppedClock:
    """Give `variables` to a program before it starts."""

    def __init__(self, folder):
        found = sorted(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
        library = found[0] if found else needs.unavailable("install libfaketime")
        self._file = folder / "clock-offset"
        self.variables = {
            "LD_PRELOAD": library,
            "FAKETIME_TIMESTAMP_FILE": self._file,
            "FAKETIME_NO_CACHE": 1,
            "FAKETIME_DONT_FAKE_MONOTONIC": 1,
            "NO_FAKE_STAT": 1,
        }
        self.set(0)

    def set(self, seconds_ahead):
        save(self._file, f"{round(seconds_ahead):+d}\n")
