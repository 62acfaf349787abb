"""Watches and documents, through the ways in which a real API server breaks them."""

import asyncio
import os
from contextlib import asynccontextmanager

import pytest

from meshpass._internal.errors import UnreachableError
from meshpass._internal.outage import Outage
from meshpass._internal.spiffe_id import SpiffeId
from meshpass_istiod.admin.status import queries
from meshpass_istiod.admin.status.facts import Question, ReplicaAnswer
from meshpass_istiod.authn import api_lookups
from meshpass_istiod.authn.caller import UndecidedError
from meshpass_istiod.ca import ledger
from meshpass_istiod.kube import informer as informers
from meshpass_istiod.kube import kinds
from meshpass_istiod.kube.api import Api, ApiError
from meshpass_istiod.kube.kubeconfig import ClusterEntry, Context, UserEntry, load_context
from meshpass_istiod.storage.documents import ClusterDocument
from tests.istiod.ca.rotation.test_ledger import verify_that_made_up_instances_are_folded
from tests.support.cluster import core
from tests.support.ports import free_port
from tests.support.waiting import until


def api_at(url):
    return Api(Context("a test", ClusterEntry(url), UserEntry()))


def note(namespace, name, text):
    return core("ConfigMap", name, namespace, data={"text": text})


class Follower:
    def __init__(self, api, namespace):
        self.informer = informers.Informer(
            api, kinds.CONFIG_MAPS, lambda item: item["data"]["text"], namespace=namespace
        )
        self.heard = []
        self.informer.on_change(lambda name: self.heard.append(name[1]))

    def holds(self, **texts):
        return {name: text for (_, name), text in list(self.informer.items.items())} == texts

    @asynccontextmanager
    async def running(self):
        task = asyncio.create_task(self.informer.run())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])


def follow(cluster, namespace, scenario):
    async def main():
        api = Api(load_context(cluster.kubeconfig))
        try:
            await scenario(Follower(api, namespace))
        finally:
            await api.close()

    cluster.create_namespace(namespace)
    asyncio.run(main())


async def eventually(observe):
    await asyncio.to_thread(until, observe)


@pytest.mark.system
def test_the_last_copy_serves_through_an_outage_and_a_restore_of_etcd_is_followed(cluster):
    async def scenario(follower):
        cluster.apply(note("restart", "a", "line\u2028break"))
        cluster.snapshot()
        # The lost revisions are more than the server's own writes will make up for.
        cluster.apply(*(note("restart", "lost", str(number)) for number in range(50)))
        async with follower.running():
            await eventually(lambda: follower.holds(a="line\u2028break", lost="49"))
            cluster.server.kill()
            await eventually(lambda: follower.informer.outage.reason)
            assert follower.holds(a="line\u2028break", lost="49")

            cluster.restore()
            cluster.apply(note("restart", "b", "new"))
            await eventually(lambda: follower.holds(a="line\u2028break", b="new"))
            await eventually(lambda: not follower.informer.outage.reason)
        assert sorted(follower.heard) == ["a", "b", "lost", "lost"]

    follow(cluster, "restart", scenario)


@pytest.mark.system
def test_a_quiet_kind_is_not_listed_again_while_other_kinds_change(cluster, monkeypatch):
    monkeypatch.setattr(informers, "_WATCH_SECONDS", (1, 1))
    watch, watches, lists = Api.watch, [], []
    monkeypatch.setattr(Api, "watch", lambda *given: watches.append(1) or watch(*given))

    async def scenario(follower):
        cluster.apply(core("ServiceAccount", "busy", "quiet"))
        follower.informer.on_sync(lambda: lists.append(1))
        async with follower.running():
            await eventually(lambda: len(watches) > 1)

    follow(cluster, "quiet", scenario)
    assert len(lists) == 1


@pytest.mark.system
async def test_a_server_that_is_unreachable_is_told_from_one_that_is_not_trusted(cluster):
    async def failure_at(port):
        api = api_at(f"https://127.0.0.1:{port}")
        with pytest.raises(ApiError) as caught:
            await api.call("GET", "/readyz")
        await api.close()
        return caught.value

    untrusted = await failure_at(cluster.port)

    assert isinstance(await failure_at(free_port()), UnreachableError)
    assert "CERTIFICATE_VERIFY_FAILED" in str(untrusted)
    assert not isinstance(untrusted, UnreachableError)


async def test_a_watch_that_is_cancelled_in_an_outage_leaves_no_error_standing():
    api = api_at(f"http://127.0.0.1:{free_port()}")
    follower = Follower(api, "cancelled")

    async with follower.running():
        await eventually(lambda: follower.informer.outage.reason)
        [error] = [text for text in Outage.standing() if str(api._connection.url) in text]

    assert error not in Outage.standing()
    await api.close()


async def test_nor_does_a_request_that_is_never_sent_again(monkeypatch):
    monkeypatch.setattr(api_lookups, "REMEMBERED_SECONDS", 0.01)
    api = api_at(f"http://127.0.0.1:{free_port()}")
    asker = api_lookups.ApiLookups(api)

    with pytest.raises(UndecidedError):
        await asker.account(SpiffeId("cluster.local", "shop", "web"))

    [error] = [text for text in Outage.standing() if str(api._connection.url) in text]
    await eventually(lambda: error not in Outage.standing())
    await api.close()


@pytest.mark.system
def test_after_an_expired_version_only_what_changed_is_heard(cluster, monkeypatch):
    monkeypatch.setattr(informers, "_PAGE_SIZE", 2)

    async def scenario(follower):
        last = cluster.apply(*(note("expiry", name, "old") for name in ("same", "edited", "gone")))
        async with follower.running():
            await eventually(lambda: follower.holds(same="old", edited="old", gone="old"))
        follower.heard.clear()
        cluster.delete(last)
        cluster.apply(note("expiry", "edited", "new"), note("expiry", "added", "new"))
        cluster.server.kill()  # its watch cache starts again from the present
        cluster.start()
        since = last["metadata"]["resourceVersion"]
        watch = f"{kinds.CONFIG_MAPS.path('expiry')}?watch=1&timeoutSeconds=2&resourceVersion="
        assert b"too old resource version" in cluster.request("GET", watch + since)[1]

        async with follower.running():
            await eventually(lambda: follower.holds(same="old", edited="new", added="new"))
        assert sorted(follower.heard) == ["added", "edited", "gone"]

    follow(cluster, "expiry", scenario)


@pytest.mark.system
async def test_one_identity_cannot_fill_the_ledgers_config_map(cluster):
    api = Api(load_context(cluster.kubeconfig))
    document = ClusterDocument(api, "istio-system", ledger.PLACE)

    await verify_that_made_up_instances_are_folded(document, 4000)
    await api.close()


@pytest.mark.system
async def test_an_answer_that_no_config_map_holds_gives_way_to_an_error(cluster):
    async def answer(_):
        return os.urandom(2**20)

    api = Api(load_context(cluster.kubeconfig))
    respondent = asyncio.create_task(
        queries.QueryResponder(api, "istio-system", "one", answer).run()
    )

    replies = await queries.ask(api, "istio-system", ["one"], Question(""))
    respondent.cancel()
    await asyncio.wait([respondent])
    await api.close()

    [error] = ReplicaAnswer.parse(replies["one"], "it").errors
    assert "larger than the limit of 1,048,576 bytes" in error
