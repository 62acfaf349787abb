import tempfile
from pathlib import Path

import pytest

from tests.istiod.cluster.keys_mesh import Mesh
from tests.support.cluster import Cluster
from tests.support.world import World


@pytest.fixture(scope="package")
def cluster():
    with tempfile.TemporaryDirectory(prefix="mp-") as folder:
        world = World(Path(folder))
        with world.cleanup:
            yield Cluster(world)


@pytest.fixture
def mesh(world, cluster):
    return Mesh(world, cluster)
