import pytest

from tests.istiod.translate.authz.lab import Lab
from tests.support.upstream import needs_upstream


@pytest.fixture(scope="module")
def ours(shared_world):
    return Lab(shared_world)


@pytest.fixture(scope="module")
def istios(shared_world):
    return Lab(shared_world, is_upstream=True)


@pytest.fixture(scope="module", params=["ours", pytest.param("istios", marks=needs_upstream)])
def lab(request):
    return request.getfixturevalue(request.param)
