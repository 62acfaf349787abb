import pytest

from tests.guest import machine


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """An image on which the VM guide has installed Meshpass."""
    return machine.build(tmp_path_factory.mktemp("image"))
