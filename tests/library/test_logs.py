import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.loopback

# Logging is set up once for a whole process, so it gets one of its own.
PROGRAM = """
import argparse, logging
from meshpass._internal.logs import add_log_flags, configure_logging, get_logger
parser = argparse.ArgumentParser()
add_log_flags(parser)
configure_logging(parser.parse_args())
get_logger("ca").info("%s", "one\\nline\\x1b é")
get_logger("ads").debug("detail")
logging.getLogger("library").debug("a header")
"""


def lines(*flags):
    command = [sys.executable, "-c", PROGRAM, *flags]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()


def test_an_event_is_one_line_whatever_it_quotes():
    assert [line.split("\t")[1:] for line in lines()] == [["info", "ca", r"one\nline\x1b é"]]
    assert [json.loads(line)["msg"] for line in lines("--log_as_json")] == ["one\nline\x1b é"]


def test_levels_go_by_scope_and_never_reach_other_libraries():
    (line,) = lines("--log_output_level=default:debug, ca:warn")

    assert line.endswith("debug\tads\tdetail")


@pytest.mark.parametrize(("levels", "count"), [("ca:debug,all:none", 0), ("all:none,ca:info", 1)])
def test_all_overrides_the_scopes_before_it(levels, count):
    assert len(lines(f"--log_output_level={levels}")) == count
