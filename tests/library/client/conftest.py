import itertools
import tempfile
from pathlib import Path

import pytest

from meshpass import Identity
from tests.support import pki
from tests.support.world import World


@pytest.fixture(scope="package")
def agents():
    """Real agents for `web` and `api` in `shop`, and `thief` elsewhere. Tests only read them."""
    with tempfile.TemporaryDirectory(prefix="mp-") as folder:
        world = World(Path(folder))
        with world.cleanup:
            istiod = world.istiod().start().ready()
            made = {
                name: world.agent(istiod, namespace=space, account=name, OUTPUT_CERTS="certs")
                for name, space in (("web", "shop"), ("api", "shop"), ("thief", "street"))
            }
            for agent in made.values():
                agent.start()
            yield {name: agent.ready() for name, agent in made.items()}


@pytest.fixture
def joined(world, agents):
    return lambda name: world.keep(Identity.from_socket(agents[name].socket))


@pytest.fixture
def authority():
    return pki.Authority()


@pytest.fixture
def holding(world):
    """An identity for a leaf that no agent would serve. `more` adds or replaces files."""
    numbers = itertools.count()

    def make(leaf, more=None):
        folder = leaf.write(world.folder / f"leaf{next(numbers)}")
        for name, content in (more or {}).items():
            (folder / name).write_bytes(content)
        return world.keep(Identity.from_files(folder))

    return make
