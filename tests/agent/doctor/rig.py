"""Runs the doctor beside an agent, and holds the manual to what it prints."""

import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import termios
from contextlib import suppress
from pathlib import Path

from tests.support.programs import BIN, run

CHECKOUT = Path(__file__).parents[3]
_SECTIONS = re.split(
    r"^##+ (.*)\n", (CHECKOUT / "docs/guides/troubleshooting.md").read_text(), flags=re.M
)
QUOTES = {
    title: blocks
    for title, text in zip(_SECTIONS[1::2], _SECTIONS[2::2], strict=True)
    if (blocks := re.findall(r"^```text\n(.*?)^```", text, re.M | re.S))
}


def is_quoted(title, printed, number=0):
    """Whether that section's quotation is in `printed`, however its lines are broken."""
    parts = " ".join(QUOTES[title][number].split()).split("...")
    return bool(re.search(".{1,200}".join(map(re.escape, parts)), " ".join(printed.split())))


def beside(agent, *arguments, **variables):
    variables = agent.environment() | variables
    done = run("meshpass-agent", *arguments, cwd=agent.folder, variables=variables)
    assert "Traceback" not in done.stderr
    assert "the check broke" not in done.stdout
    assert "PRIVATE KEY" not in done.stdout + done.stderr
    assert "eyJ" not in done.stdout + done.stderr
    return done


class Report:
    """The doctor's text, as a pipe gets it."""

    def __init__(self, done):
        self.text, self.status = done.stdout, done.returncode
        self.rows = re.findall(r"^(ok|skip|warn|FAIL) +(\w+) +(.*)", self.text, re.M)
        print(self.text, done.stderr)  # shown on a failure
        assert (self.status, done.stderr) == (3 if self.checks("FAIL") else 0, "")

    def checks(self, verdict):
        return {check for found, check, _ in self.rows if found == verdict}

    def said(self, verdict, check):
        return "\n".join(row[2] for row in self.rows if row[:2] == (verdict, check))


def doctor(agent, *arguments, **variables):
    assert not agent.is_forked, "the doctor reads /proc: mark the test with @pytest.mark.cold_start"
    return Report(beside(agent, "doctor", *arguments, **variables))


def settings(agent, *arguments, **variables):
    return json.loads(beside(agent, "config", "--json", *arguments, **variables).stdout)["settings"]


def in_terminal(agent, *arguments):
    """The lines that one of 80 columns shows."""
    reader, writer = pty.openpty()
    fcntl.ioctl(writer, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    command, place = [BIN / "meshpass-agent", *arguments], {"cwd": agent.folder}
    with (
        subprocess.Popen(command, stdout=writer, env=agent.environment(), **place),
        os.fdopen(reader, "rb", 0) as screen,
    ):
        os.close(writer)
        shown = b""
        with suppress(OSError):  # which is how a terminal ends
            while chunk := screen.read(4096):
                shown += chunk
    return shown.decode().split("\r\n")


def files_under(folder):
    return {
        path: (status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        for path in (folder, *folder.rglob("*"))
        for status in [path.lstat()]
    }
