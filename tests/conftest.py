import os
import tempfile
from pathlib import Path

# The tests fork while gRPC has threads, and the children only ever exec.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

from tests.support.world import World  # noqa: E402

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def world():
    # Not tmp_path: a socket's path may have only 107 bytes.
    with tempfile.TemporaryDirectory(prefix="mp-") as folder:
        made = World(Path(folder))
        with made.cleanup:
            yield made
        for program in made.programs:
            print(f"--- {program.folder.name}\n{program.log[-3000:]}")  # shown on a failure
        for program in made.programs:
            assert "Traceback" not in program.log
            assert "PRIVATE KEY-----" not in program.log


@pytest.fixture
def istiod(world):
    return world.istiod().start().ready()


@pytest.fixture
def fake(world):
    return world.fake()
