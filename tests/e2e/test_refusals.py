import asyncio
import logging
from contextlib import suppress

from meshpass._internal import limited_log
from meshpass._internal.errors import UnreachableError
from meshpass._internal.xds.type_urls import CLUSTER
from meshpass_agent.control_plane.refusal_backoff import RefusalBackoff, RefusedError
from tests.support import xds
from tests.support.programs import save


async def test_warnings_are_limited_for_each_caller_and_in_all(caplog, monkeypatch):
    monkeypatch.setattr(limited_log, "WINDOW_SECONDS", 0)
    log = limited_log.LimitedLog(logging.getLogger("test"), "refusals")

    for caller in ["noisy"] * 50 + list(range(200)):
        log.warning("refused %s: %s", caller, "a bad token")
    while "not logged" not in caplog.text:
        await asyncio.sleep(0)
    log.warning("refused %s: %s", "noisy", "a bad token")

    assert caplog.messages[:4] == ["refused noisy: a bad token"] * 3 + ["refused 0: a bad token"]
    assert caplog.messages[100:] == [
        "150 more refusals in the last minute were not logged",
        "refused noisy: a bad token",
    ]


def test_a_refused_credential_is_shown_ever_less_often_and_a_new_one_at_once():
    state = {"now": 0, "token": "old"}
    backoff = RefusalBackoff(lambda: state["token"], lambda: state["now"])

    def calls(error, seconds):
        made = 0
        for _ in range(seconds):
            state["now"] += 1
            with suppress(type(error)), backoff.attempt():
                made += 1
                raise error
        return made

    assert calls(UnreachableError("down"), 10) == 10
    assert 10 < calls(RefusedError("no"), 300) < 30
    state["token"] = "new"
    assert calls(RefusedError("no"), 3) == 3


def test_a_refused_agent_logs_little_at_istiod_and_takes_a_new_token(world):
    istiod = world.istiod().start().ready()
    agent = world.agent(istiod)
    save(agent.token_file, "refused")
    agent.start().unready("refused the agent")
    for _ in range(10):
        stream = world.keep(xds.Stream(istiod.channel(), headers=[("authorization", "Bearer a")]))
        stream.subscribe(CLUSTER)
        stream.ending()

    save(agent.token_file, istiod.token())
    agent.ready()

    assert 1 <= istiod.log.count("refused a caller") <= limited_log.MOST_ALIKE
