import pytest

from tests.guest.kubernetes import images, machine
from tests.guest.kubernetes.node import GuestNode
from tests.support.world import open_world


@pytest.fixture(scope="module")
def shared_node():
    with open_world() as world:
        yield GuestNode(world, machine.build(world.folder / "disk", images.build_all()))


@pytest.fixture
def node(shared_node):
    yield shared_node
    for kind in ("pods", "events"):  # These are shown on a failure.
        print(shared_node.kubectl("get", kind, "--all-namespaces"))
