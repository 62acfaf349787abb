import pytest

from tests.support.world import open_world


@pytest.fixture(scope="package")
def shared_istiod():
    """For the tests that leave it as it is."""
    with open_world() as world:
        yield world.istiod().start().ready()


@pytest.fixture
def agent(world, shared_istiod):
    """Not yet started."""
    return world.agent(shared_istiod)
