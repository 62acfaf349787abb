import gc
import os
import signal

# The tests fork while gRPC has threads, and the children only ever exec.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

from tests.support import upstream, waiting  # noqa: E402
from tests.support.world import open_world  # noqa: E402

pytest_plugins = ["tests.support.tiers", "tests.support.preforked"]
waiting.longest_pause = 0.2
# These take too long for CI. They are collected only when they are named, as by `make test-guest`.
collect_ignore = ["guest", "upgrade"]

# A worker that began one of these last would keep the others waiting.
_LONGEST = ("tests/soak/", "tests/kubernetes/", "tests/vm/")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A background job ignores SIGINT, and nohup SIGHUP. Programs inherit that, but not a handler.
signal.signal(signal.SIGINT, signal.default_int_handler)
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)


def pytest_configure(config):
    config.addinivalue_line("markers", "upstream: needs Istio's programs, and is a system test")


def pytest_collection_finish():
    gc.freeze()  # or each full collection would search every test and all that it imports


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.nodeid.startswith(_LONGEST))
    reason = (
        f"set {upstream.VARIABLE} to a folder with Istio's pilot-agent, pilot-discovery, istioctl "
        "and envoy_bootstrap.json"
    )
    for item in items:
        if item.get_closest_marker("upstream") and not upstream.FOLDER:
            item.add_marker(pytest.mark.skip(reason=reason))


@pytest.fixture
def world():
    with open_world() as made:
        yield made


@pytest.fixture
def istiod(world):
    return world.istiod().start().ready()


@pytest.fixture
def fake(world):
    return world.fake()


@pytest.fixture(scope="module")
def shared_world():
    """For programs that a module's tests share, as starting them is most of a test's time."""
    with open_world() as made:
        yield made


@pytest.fixture(scope="module")
def shared_istiod(shared_world):
    return shared_world.istiod().start().ready()
