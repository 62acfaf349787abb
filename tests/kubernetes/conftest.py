import pytest

from tests.support.node import Node
from tests.support.world import open_world


@pytest.fixture(scope="module")
def shared_node():
    with open_world() as world:
        yield Node(world)


@pytest.fixture
def node(shared_node):
    yield shared_node
    for pod in list(shared_node.pods.values()):  # shown on a failure
        print(f"--- {pod.namespace}/{pod.name}: {pod.events}")
        print(*(pod.log(name)[-1500:] for name in pod.containers), sep="")
