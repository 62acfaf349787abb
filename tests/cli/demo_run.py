"""One run of the demo, in a scratch folder by which its processes and files are known."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from tests.support.programs import BIN
from tests.support.waiting import until


class DemoRun:
    def __init__(self, folder, *flags, command=BIN / "meshpass"):
        self.scratch, self._output = folder / "with space", folder / "output"
        self.scratch.mkdir()
        with self._output.open("wb") as output:
            self.process = subprocess.Popen(
                [command, "demo", *flags],
                cwd=self.scratch,
                env={"PATH": os.defpath, "TMPDIR": str(self.scratch), "POD_NAMESPACE": "mine"},
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    @property
    def output(self):
        return self._output.read_text()

    def processes(self):
        """The command line of each process of this run, by its id."""
        found = {}
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (entry / "cwd").readlink().is_relative_to(self.scratch):
                    found[int(entry.name)] = (entry / "cmdline").read_text().replace("\0", " ")
        return found

    def until(self, observe):
        until(lambda: self.process.poll() is not None or observe(), within=90)
        assert self.process.poll() is None, self.output

    def signal(self, number):
        """To its whole group, as a terminal does."""
        os.killpg(self.process.pid, number)

    def clean_ending(self):
        status = self.process.wait(90)
        until(lambda: not self.processes(), "its processes to end", within=2)
        assert list(self.scratch.iterdir()) == []
        assert "Traceback" not in self.output
        return status

    def close(self):
        self.process.send_signal(signal.SIGTERM)
        self.process.wait()
        print(self.output)  # shown on a failure
