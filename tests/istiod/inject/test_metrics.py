"""What istiod counts of the API server's calls to its webhooks."""

from collections import Counter
from contextlib import contextmanager

import pytest

from tests.istiod.inject.conftest import pod
from tests.istiod.inject.test_validation import resource
from tests.support.cluster import path_of

pytestmark = pytest.mark.system


@contextmanager
def counted(webhooks, prefix):
    """Yields the series that grew meanwhile, once the block has ended."""
    before, grown = Counter(webhooks.istiod.metrics()), {}
    yield grown
    for name, amount in (Counter(webhooks.istiod.metrics()) - before).items():
        if name.startswith(prefix) and "_seconds_bucket" not in name and "_sum" not in name:
            grown[name.removeprefix(prefix)] = amount


def test_injections_are_counted_by_outcome(webhooks):
    with counted(webhooks, "sidecar_injection_") as grown:
        webhooks.admit(pod())
        webhooks.admit(pod(hostNetwork=True))
        webhooks.refusal(pod(annotations={"sidecar.istio.io/proxyCPU": "much"}))

    assert grown == {
        "requests_total": 3,
        "time_seconds_count": 3,
        "success_total": 2,
        "skip_total": 1,
        "failure_total": 1,
    }


def test_validations_are_counted_by_kind(webhooks):
    faulty = resource("networking", "ServiceEntry", {"hosts": ["no host"]})

    with counted(webhooks, "galley_validation_") as grown:
        webhooks.admit(resource("security", "AuthorizationPolicy", {}))
        webhooks.refusal(faulty)  # a dry run
        assert webhooks.cluster.request("POST", path_of(faulty), faulty)[0] == 400

    assert grown == {
        'passed{group="security.istio.io",resource="authorizationpolicies",version="v1"}': 1,
        'failed{group="networking.istio.io",reason="invalid_resource",'
        'resource="serviceentries",version="v1"}': 1,
    }
