import pytest

from tests.support import needs
from tests.support.namespaces import Network


@pytest.fixture
def network():
    needs.programs("iptables-legacy", "iptables-nft", package="iptables")
    with Network() as made:
        yield made


@pytest.fixture
def pod(network):
    return network.pod(ipv6=False)


@pytest.fixture(params=["legacy", "nft"])
def back_end(request):
    return request.param
