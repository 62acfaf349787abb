import logging
from types import SimpleNamespace

import grpc

from meshpass._internal import rpc
from meshpass._internal.errors import UnreachableError
from meshpass._internal.outage import Outage, cause_of
from meshpass_istiod.kube.api import ApiError, ApiUnreachableError


def test_an_outage_is_logged_when_it_starts_changes_and_ends(caplog):
    caplog.set_level(logging.INFO, "example")
    outage = Outage(logging.getLogger("example"), "down", "up")

    for reason in "aab":
        outage.report(reason)
    outage.clear()
    outage.clear()

    assert caplog.messages == ["down: a", "down: b", "up"]


def test_only_a_new_cause_is_logged_and_the_latest_words_are_kept(caplog):
    caplog.set_level(logging.INFO, "causes")
    outage = Outage(logging.getLogger("causes"), "down", "up")
    reasons = [
        rpc.failure("the CA at a:1", grpc.StatusCode.UNAVAILABLE, "Socket closed"),
        UnreachableError("the CA at a:1 has not connected in 10 s"),
        "it is not valid for another 90 seconds (request 3f9a01)",
        rpc.failure("the CA at b:1", grpc.StatusCode.DEADLINE_EXCEEDED, "Deadline Exceeded"),
        "it is not valid for another 88 seconds (request 77b2c4)",
    ]

    for reason in reasons:
        outage.report(reason)
    assert outage.reason == reasons[-1]
    outage.clear()
    outage.report(reasons[1])

    assert caplog.messages == [
        *(f"down: {reasons[n]}" for n in (0, 2)),
        "up",
        f"down: {reasons[1]}",
    ]


def test_those_who_share_the_api_server_log_its_absence_once(caplog):
    caplog.set_level(logging.INFO, "shared")
    pods, nodes = (Outage(logging.getLogger("shared"), name, f"{name} up") for name in "pn")

    pods.report(ApiUnreachableError(0, "the API server at https://a: ReadError"))
    nodes.report(ApiUnreachableError(503, "the API server answered 503: starting"))
    nodes.clear()
    pods.clear()
    nodes.report(ApiError(403, "the API server answered 403: forbidden"))

    assert [text[:4] for text in caplog.messages] == ["p: t", "p up", "n: t"]
    assert "403" in caplog.messages[-1]


def test_a_cause_is_the_same_whatever_its_ports_times_and_ids():
    def failed(port, time, request):
        return cause_of(f"10.0.0.1:{port} refused at 2030-01-01T{time}Z (request {request})")

    assert failed(40312, "10:00:00", "3f9a01") == failed(51877, "10:00:07", "77b2c4")
    assert cause_of("a.yaml:3: bad") != cause_of("a.yaml:4: bad")
    assert cause_of(UnreachableError("reset")) == cause_of(UnreachableError("silent"))


def test_a_duty_has_lapsed_from_its_first_failure_until_it_works(monkeypatch):
    now = SimpleNamespace(monotonic=lambda: 100)
    monkeypatch.setattr("meshpass._internal.outage.time", now)
    log = logging.getLogger("lapses")
    writing, other = Outage(log, "cannot save", "saved", "write"), Outage(log, "cannot", "can")

    def lapses():
        return [lapse for lapse in Outage.lapses(60) if lapse.text.startswith("cannot save")]

    writing.report("the disk is full")
    other.report("it is no duty")
    now.monotonic = lambda: 159
    writing.report("the disk is read-only")
    assert not lapses()
    now.monotonic = lambda: 160
    assert lapses() == [("write", 60, "cannot save: the disk is read-only", True)]
    assert not any("no duty" in lapse.text for lapse in Outage.lapses())
    writing.clear()
    writing.report("the disk is full")
    assert not lapses()
