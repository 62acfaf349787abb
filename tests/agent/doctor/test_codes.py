"""The doctor goes by the agent's codes, and does without them for an older agent."""

from types import SimpleNamespace

import pytest

from meshpass._internal.errors import MeshpassError
from meshpass_agent.doctor import keys
from meshpass_agent.doctor.running import Page


@pytest.mark.parametrize(
    ("faults", "status", "verdict"),
    [
        ({"codes": ["no_certificate"]}, 503, "skip"),
        ({"codes": []}, 503, "fail"),
        ({}, 503, "skip"),
        ({}, 200, "fail"),
    ],
)
def test_a_socket_that_serves_no_certificate(monkeypatch, faults, status, verdict):
    def silent(*_):
        raise MeshpassError("nothing came")

    monkeypatch.setattr(keys, "is_live", lambda _: True)
    monkeypatch.setattr(keys, "served_credential", silent)
    monkeypatch.setattr(keys, "faults_of", lambda _: faults)
    monkeypatch.setattr(keys, "readiness_of", lambda *_: Page(status, "in any words"))
    sidecar = SimpleNamespace(
        config=SimpleNamespace(workload_socket="socket"),
        plan=SimpleNamespace(external_sds=False),
        is_up=True,
        patience=1,
    )

    assert [finding.verdict for finding in keys.check_served(sidecar)] == [verdict]
