import pytest

from tests.support.cluster import Cluster
from tests.support.world import open_world


@pytest.fixture(scope="package")
def cluster():
    with open_world() as world:
        yield Cluster(world)
