import pytest

from tests.support.world import open_world


@pytest.fixture(scope="module")
def shared_world():
    """For programs that a module's tests share, as starting them is most of a test's time."""
    with open_world() as made:
        yield made


@pytest.fixture(scope="module")
def shared_istiod(shared_world):
    return shared_world.istiod().start().ready()
