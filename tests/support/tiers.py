"""The pytest plugin that puts each test in one tier, and holds it to that tier's limits.

| Tier     | Its tests                                       | They may                        |
|----------|-------------------------------------------------|---------------------------------|
| guest    | are marked `guest`, and are in tests/guest      | also boot a guest in QEMU       |
| system   | are marked `system`                             | use root, a cluster, Prometheus |
| loopback | use a `world` fixture, or are marked `loopback` | start processes, as any user    |
| unit     | are all the others                              | do neither                      |

The first row that matches decides. `--tier` selects tiers.
"""

import sys

import pytest

TIERS = ("unit", "loopback", "system", "guest")
_WORLDS = {"world", "shared_world"}
_PROCESS_EVENTS = {"subprocess.Popen", "os.fork", "os.posix_spawn", "os.system"}

_running = None  # the tier of the test that runs, with its fixtures; None outside pytest


def tier_of(item):
    if item.get_closest_marker("guest"):
        return "guest"
    if item.get_closest_marker("system") or item.get_closest_marker("upstream"):
        return "system"
    if item.get_closest_marker("loopback") or _WORLDS.intersection(item.fixturenames):
        return "loopback"
    return "unit"


def require(tier, need):
    """Fails the running test if it is in a tier below `tier`."""
    if _running and TIERS.index(_running) < TIERS.index(tier):
        pytest.fail(f"this {_running} test {need}: mark it with @pytest.mark.{tier}")


def _audit(event, _):
    if event in _PROCESS_EVENTS:
        require("loopback", "starts a process")


def pytest_addoption(parser):
    parser.addoption(
        "--tier", action="append", choices=TIERS, help="run only this tier; may be repeated"
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "loopback: starts processes, and needs no root or cluster")
    config.addinivalue_line("markers", "system: needs root or a cluster, or takes long")
    config.addinivalue_line("markers", "guest: boots a guest in QEMU, and is not run by CI")
    sys.addaudithook(_audit)


def pytest_collection_modifyitems(config, items):
    if wanted := config.getoption("tier"):
        config.hook.pytest_deselected(items=[item for item in items if tier_of(item) not in wanted])
        items[:] = [item for item in items if tier_of(item) in wanted]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    return (yield from _within_tier(item))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    return (yield from _within_tier(item))


def _within_tier(item):
    """Teardown is exempt, as the last test of a module also ends what other tests started."""
    global _running
    _running = tier_of(item)
    try:
        return (yield)
    finally:
        _running = None
