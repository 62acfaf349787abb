"""Envoy and gRPC reject an assignment whose weights add up past 32 bits."""

import pytest

from meshpass_istiod.ir.clusters import LbEndpoint
from meshpass_istiod.xds.generators.clusters.endpoints import load_assignment


@pytest.mark.parametrize("localities", ["aaa", "abc"])
def test_weights_are_scaled_to_fit_and_keep_their_ratios(localities):
    hosts = [
        LbEndpoint(locality, "10.0.0.1", 80, weight, False, True)
        for locality, weight in zip(localities, (2**32 - 2, 2**31, 1), strict=True)
    ]

    groups = load_assignment("a", hosts).endpoints

    weights = [x.load_balancing_weight.value or 1 for group in groups for x in group.lb_endpoints]
    assert sum(group.load_balancing_weight.value for group in groups) == sum(weights) < 2**32
    assert weights[0] / weights[1] == pytest.approx(2)
