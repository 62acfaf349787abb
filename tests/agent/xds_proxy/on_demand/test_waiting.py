"""When discovery counts as late for a first call."""

import pytest

from meshpass._internal.xds.type_urls import CLUSTER, ENDPOINTS, VIRTUAL_HOST
from meshpass._internal.xds.variants import DELTA
from meshpass_agent.xds_proxy.on_demand import waiting


@pytest.fixture
def names():
    return waiting.WaitingNames()


def ask(names, type_url, *subscribed, now=0, nonce=""):
    request = DELTA.request(
        type_url=type_url, resource_names_subscribe=subscribed, response_nonce=nonce
    )
    names.request(request, now)


def answer(names, type_url, *aliases):
    response = DELTA.response(resources=[{"name": "80/~ answers", "aliases": aliases}])
    names.response(type_url, "1", response.SerializeToString())


def test_an_answered_name_does_not_wait_again_on_the_next_stream(names):
    ask(names, VIRTUAL_HOST, "*", "80/a")
    assert names.deadline == waiting.PATIENCE_SECONDS
    answer(names, VIRTUAL_HOST, "80/a")

    names.begin_stream()
    ask(names, VIRTUAL_HOST, "*", "80/a")
    assert names.deadline is None

    names.begin_stream()
    ask(names, VIRTUAL_HOST, "*", "80/a", "80/asked-between-streams", now=5)
    assert names.deadline == 5 + waiting.PATIENCE_SECONDS


def test_a_host_that_envoy_forgot_waits_again_if_it_is_asked_for_between_streams(names):
    ask(names, VIRTUAL_HOST, "*", "80/a")
    answer(names, VIRTUAL_HOST, "80/a")
    names.request(DELTA.request(type_url=VIRTUAL_HOST, resource_names_unsubscribe=["80/a"]), 0)

    names.begin_stream()
    ask(names, VIRTUAL_HOST, "*", "80/a")

    assert names.deadline == waiting.PATIENCE_SECONDS


def test_the_time_that_envoy_takes_to_warm_is_not_held_against_discovery(names):
    ask(names, VIRTUAL_HOST, "80/a")
    answer(names, CLUSTER)
    assert names.deadline == waiting.LONGEST_SECONDS

    ask(names, ENDPOINTS, "a", now=0.25)
    assert names.deadline == 0.25 + waiting.PATIENCE_SECONDS
    answer(names, ENDPOINTS)
    assert names.deadline == waiting.LONGEST_SECONDS

    ask(names, CLUSTER, nonce="1", now=1.5)
    assert names.deadline == 1.5 + waiting.PATIENCE_SECONDS


def test_names_beyond_the_limit_are_not_kept(names, monkeypatch):
    monkeypatch.setattr(waiting, "MOST_NAMES", 10)
    hosts = [f"80/{number}" for number in range(100)]
    ask(names, VIRTUAL_HOST)
    ask(names, VIRTUAL_HOST, *hosts)

    answer(names, VIRTUAL_HOST, *hosts[:10])

    assert names.deadline is None
