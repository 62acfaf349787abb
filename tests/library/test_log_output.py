"""A log's reader that stalls holds nobody up, and learns what it missed."""

import logging
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from meshpass._internal import log_output
from meshpass._internal.log_output import DROPPED, LogOutput


@pytest.mark.parametrize("can_write_at_once", [True, False])
def test_a_flood_drops_ordinary_lines_and_says_how_many(can_write_at_once, monkeypatch):
    monkeypatch.setitem(log_output.ROOM, "ordinary", 10_000)
    if not can_write_at_once:
        monkeypatch.delattr(os, "RWF_NOWAIT")
    reader, writer = os.pipe()
    output, before = LogOutput(writer), DROPPED.copy()

    for number in range(3000):
        output.handle(logging.makeLogRecord({"msg": f"{number} {'x' * 100}"}))
        output.handle(logging.makeLogRecord({"msg": f"issued {number}", "kind": "audit"}))
    with os.fdopen(reader) as pipe, ThreadPoolExecutor() as pool:
        text = pool.submit(pipe.read)
        output.flush()
        os.close(writer)
        lines = text.result().splitlines()

    assert [x for x in lines if x.startswith("issued")] == [f"issued {n}" for n in range(3000)]
    kept = [int(line.split()[0]) for line in lines if line.endswith("x" * 100)]
    reported = sum(map(int, re.findall(r"dropped (\d+) log lines", text.result())))
    assert kept == sorted(kept)
    assert reported == 3000 - len(kept) > 0
    assert DROPPED - before == {"ordinary": reported}


PROGRAM = """
import argparse
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import configure_logging, get_logger
from meshpass._internal.program import run_program
def body():
    configure_logging(argparse.Namespace(log_as_json="false", log_output_level=""))
    for _ in range(2000):
        get_logger("a").warning("x" * 1000)
    raise MeshpassError("the end")
run_program("a", body, failure=7)
"""


@pytest.mark.loopback
def test_a_program_runs_and_ends_though_nobody_reads_its_log():
    with subprocess.Popen([sys.executable, "-c", PROGRAM], stderr=subprocess.PIPE) as program:
        try:
            assert program.wait(30) == 7
        finally:
            program.kill()
