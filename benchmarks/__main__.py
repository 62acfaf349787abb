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
    first_call,
    fleet,
    gateway_routes,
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
    storm,
)
from benchmarks.report import print_table
from tests.support import upstream
from tests.support.world import World

SUITES = {
    "agent": agent.measure,
    "pod": pod.measure,
    "first-call": first_call.measure,
    "latency": latency.measure,
    "dns": dns.measure,
    "relay": relay.measure,
    "recovery": recovery.measure,
    "policy": policy.measure,
    "gateway-routes": gateway_routes.measure,
    "replicas": replicas.measure,
    "signing": signing.measure,
    "issuance": issuance.measure,
    "acks": acks.measure,
    "fleet-200": partial(fleet.measure, size=200),
    "fleet-1000": partial(fleet.measure, size=1000),
    "fleet-5000": partial(fleet.measure, size=5000, namespaces=50, sides=["on"]),
    "storm": storm.measure,
    "slow-acks": slow_acks.measure,
    "overload": overload.measure,
    "scale": scale.measure,
    "stalls": stalls.measure,
    "growth": growth.measure,
}
# These only show that a suite works. Their figures say little, so no budget fails the command.
SMALL_SUITES = {
    "pod": partial(pod.measure, sizes=(20, 100), starts=1, weighings=1),
    "first-call": partial(first_call.measure, services=50, called=20),
    "fleet": partial(fleet.measure, size=40, namespaces=2),
    "storm": partial(storm.measure, size=20),
    "gateway-routes": partial(gateway_routes.measure, routes=50, changes=6),
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="benchmarks")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}")
    parser.add_argument(
        "--small", action="store_true", help=f"try any of {', '.join(SMALL_SUITES)} at a small size"
    )
    parser.add_argument(
        "--side",
        action="append",
        choices=fleet.SIDES,
        help="run a fleet only with discovery on demand on or off, or under our last release, "
        "Istio or a tuned Istio",
    )
    options = parser.parse_args()
    suites = SMALL_SUITES if options.small else SUITES
    names = options.suites or list(suites)
    if unknown := set(names) - suites.keys():
        parser.error(f"there is no {'small ' * options.small}suite {unknown.pop()}")
    if upstream.FOLDER is None:
        print(f"Set {upstream.VARIABLE} to a folder with Istio's programs to compare with them.\n")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    within_budget = True
    for name in names:
        with tempfile.TemporaryDirectory(prefix="mp-") as folder:
            world = World(Path(folder))
            with world.cleanup:
                chosen = {"sides": options.side} if options.side and "fleet" in name else {}
                within_budget &= print_table(name, suites[name](world, **chosen))
    return 0 if within_budget or options.small else 1


if __name__ == "__main__":
    sys.exit(main())
