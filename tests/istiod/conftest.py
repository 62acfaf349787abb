import tempfile
from pathlib import Path

import pytest

from tests.support.world import World


@pytest.fixture(scope="module")
def shared_world():
    """For programs that a module's tests share, as starting them is most of a test's time."""
    with tempfile.TemporaryDirectory(prefix="mp-") as folder:
        made = World(Path(folder))
        with made.cleanup:
            yield made
        for program in made.programs:
            assert "Traceback" not in program.log
            assert "PRIVATE KEY-----" not in program.log


@pytest.fixture(scope="module")
def shared_istiod(shared_world):
    return shared_world.istiod().start().ready()
