"""Revocations reach further after an upgrade."""

import json

from tests.istiod.check.checking import assert_says, mesh_map
from tests.istiod.check.test_upgrade import under
from tests.support import pki
from tests.support.cluster import core


def revocations(text):
    return core(
        "ConfigMap", "meshpass-revocations", "istio-system", data={"revocations.json": text}
    )


def test_each_revoked_identity_is_named_until_the_upgrade():
    listed = revocations(json.dumps({"version": 1, "revoked": {pki.WEB: "2026-01-01T00:00:00Z"}}))

    assert_says(under("0.1.0", mesh_map(), listed), ("note", pki.WEB, "gets no calls"))
    assert_says(under("0.1.0", mesh_map(), revocations("{")), ("error", "is damaged"))
    assert under("0.2.0", mesh_map(), listed) == []
