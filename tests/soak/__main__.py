"""Runs a small mesh under traffic and faults. See docs/soak.md."""

import argparse
import itertools
import random
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from meshpass._internal.durations import parse_duration
from tests.soak.run import Run
from tests.soak.schedule import rounds
from tests.support import needs
from tests.support.disk import keep_mounts_private
from tests.support.world import World


def main():
    parser = argparse.ArgumentParser(prog="make soak ARGS=", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="default: any")
    parser.add_argument("--length", type=duration, default="30m", help="default: 30m")
    parser.add_argument("--first-round", type=int, default=1, help="skip the rounds before it")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    needs.root("make namespaces")
    needs.programs("nft", package="nftables")
    needs.programs("iptables", package="iptables")
    keep_mounts_private()

    folder, has_passed = Path(tempfile.mkdtemp(prefix="mp-soak-")), False
    print(f"Seed {options.seed}, for {options.length} s. The logs are in {folder}.")
    schedule = itertools.dropwhile(lambda it: it.number < options.first_round, rounds(options.seed))
    try:
        has_passed = soak(World(folder), schedule, options.length)
    finally:
        if has_passed:
            shutil.rmtree(folder)
        else:
            again = f"--seed {options.seed} --length {options.length}s"
            again += f" --first-round {options.first_round}"
            print(f"FAILED. The logs stay in {folder}. To repeat it: make soak ARGS='{again}'")
    return 0 if has_passed else 1


def duration(text):
    return round(parse_duration(text))


def soak(world, schedule, seconds):
    with world.cleanup:
        has_passed = Run(world, seconds).play(schedule)
    crashed = [program for program in world.programs if "Traceback" in program.log]
    for program in crashed:
        trace = program.log[program.log.index("Traceback") :]
        print(f"{program.folder.name} logged an exception:\n{trace[:3000]}")
    return has_passed and not crashed


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (pytest.skip.Exception, pytest.fail.Exception) as lack:
        sys.exit(f"Cannot run here: {lack}")
