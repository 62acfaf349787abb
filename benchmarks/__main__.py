import argparse
import os
import resource
import sys
import tempfile
from pathlib import Path

os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

from functools import partial

from benchmarks import (
    acks,
    agent,
    dns,
    fleet,
    growth,
    issuance,
    latency,
    overload,
    pod,
    policy,
    recovery,
    relay,
    replicas,
    scale,
    signing,
    slow_acks,
    stalls,
)
from benchmarks.report import print_table
from tests.support import upstream
from tests.support.world import World

SUITES = {
    "agent": agent.measure,
    "pod": pod.measure,
    "latency": latency.measure,
    "dns": dns.measure,
    "relay": relay.measure,
    "recovery": recovery.measure,
    "policy": policy.measure,
    "replicas": replicas.measure,
    "signing": signing.measure,
    "issuance": issuance.measure,
    "acks": acks.measure,
    "fleet-200": partial(fleet.measure, size=200),
    "fleet-1000": partial(fleet.measure, size=1000),
    "slow-acks": slow_acks.measure,
    "overload": overload.measure,
    "scale": scale.measure,
    "stalls": stalls.measure,
    "growth": growth.measure,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="benchmarks")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}")
    names = parser.parse_args().suites or list(SUITES)
    if unknown := set(names) - SUITES.keys():
        parser.error(f"there is no suite {unknown.pop()}")
    if upstream.FOLDER is None:
        print(f"Set {upstream.VARIABLE} to a folder with Istio's programs to compare with them.\n")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    within_budget = True
    for name in names:
        with tempfile.TemporaryDirectory(prefix="mp-") as folder:
            world = World(Path(folder))
            with world.cleanup:
                rows = SUITES[name](world)
        print_table(name, rows)
        within_budget &= not any(row.is_over for row in rows)
    return 0 if within_budget else 1


if __name__ == "__main__":
    sys.exit(main())
