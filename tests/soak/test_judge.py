"""What is excused, and what is not."""

from types import SimpleNamespace

import pytest

from tests.soak.judge import Judge
from tests.soak.record import Record, Span
from tests.soak.traffic import Call, Result

ALLOWED, DENIED = Call("web", 8080, "/"), Call("web", 8080, "/denied/admin")


def violations(*results, looks=(), arrived=(), may_lapse=True, of="api"):
    """`looks` are the expiries that one Envoy was seen to hold, each with the time of the look."""
    records = {name: Record() for name in ("web", "api", "guest")}
    for expiry, now in looks:
        records[of].note_certificate(expiry, now)
    judge = Judge(records, [SimpleNamespace(requests=[{"path": path} for path in arrived])])
    judge.weigh(results, may_lapse=may_lapse)
    return [text.partition(":")[0] for text in judge.violations]


def request(call, start, status):
    return Result(call, Span(start, start + 0.1), status, b"")


@pytest.mark.parametrize(
    ("start", "is_excused"), [(9.8, False), (10, True), (11.9, True), (12.1, False)]
)
def test_a_failure_is_excused_only_while_envoy_holds_an_expired_certificate(start, is_excused):
    found = violations(request(ALLOWED, start, 503), looks=[(10, 9), (10, 11), (22, 12)])

    assert found == ([] if is_excused else ["an allowed request failed"])


def test_neither_a_certificate_that_was_replaced_in_time_nor_a_third_partys_is_an_excuse():
    failure = request(ALLOWED, 10.5, 503)

    assert violations(failure, looks=[(10, 8), (19, 9), (19, 11)])
    assert violations(failure, looks=[(10, 8), (10, 11)], of="guest")


def test_nothing_excuses_a_denied_request_that_passes_or_arrives():
    found = violations(request(DENIED, 11, 200), arrived=[DENIED.path], looks=[(10, 9), (10, 12)])

    assert found == ["a denied request passed", "a denied request reached the application"]


def test_an_expiry_needs_a_fault_that_explains_it():
    found = violations(looks=[(10, 9), (21, 11)], may_lapse=False)

    assert found == ["a certificate expired with an istiod in reach"]
