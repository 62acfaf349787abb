"""The series that says why a proxy rejects its configuration."""

from meshpass._internal.xds.type_urls import CLUSTER
from meshpass_istiod.xds.server.metrics import REJECTING, Rejections


def reasons_of(node):
    labels = (sample.labels for family in REJECTING[CLUSTER].collect() for sample in family.samples)
    return [item["err"] for item in labels if item["node"] == node]


def test_a_rejection_stays_until_the_last_of_a_nodes_streams_ends():
    old, new = Rejections("twice.shop"), Rejections("twice.shop")
    old.set(CLUSTER, "bad")
    new.set(CLUSTER, "bad")

    old.close()
    assert reasons_of("twice.shop") == ["bad"]

    new.close()
    assert reasons_of("twice.shop") == []
