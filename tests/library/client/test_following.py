"""Rotation, new roots, revocation and restarts reach a running program."""

import queue
import time

import pytest

from meshpass import Identity
from tests.library.client import kinds
from tests.library.client.kinds import API, HOST, KINDS, WEB
from tests.support import pki
from tests.support.programs import save
from tests.support.waiting import until

pytestmark = pytest.mark.system  # these scenarios take long


def from_both_sources(world, agent):
    made = Identity.from_socket(agent.socket), Identity.from_files(agent.folder / "certs")
    return [world.keep(identity) for identity in made]


def test_no_call_fails_past_the_first_certificates_expiry(world, istiod):
    settings = {"SECRET_TTL": "6s", "SECRET_GRACE_PERIOD_RATIO": "0.8", "OUTPUT_CERTS": "certs"}
    agents = [world.agent(istiod, account=name, **settings).start() for name in ("web", "api")]
    webs, apis = (from_both_sources(world, agent) for agent in agents)
    first_expiry = max(identity.expiry for identity in webs + apis).timestamp()
    routes = [
        (name, web, world.cleanup.enter_context(kind.serve(api, WEB)))
        for name, kind in KINDS.items()
        for web, api in zip(webs, apis, strict=True)
    ]
    ports = {name: port for name, _, port in routes}
    old_context = webs[0].client_context(expect=API)
    channel = world.keep(webs[0].channel(f"{HOST}:{ports['grpc']}", expect=API))
    requests = queue.SimpleQueue()
    world.cleanup.callback(requests.put, None)
    echoes = channel.stream_stream(kinds.ECHO)(iter(requests.get, None))

    def a_round_passed_after_expiry():
        started = time.time()
        for name, web, port in routes:
            assert KINDS[name].call(web, port, API) == WEB, name
        kinds.connect(old_context, ports["socket"]).close()
        requests.put(message := b"x" * 1_000_000)
        assert next(echoes) == message
        return started > first_expiry + 1

    until(a_round_passed_after_expiry)


def test_replaced_roots_are_forgotten(world, holding):
    old, new = pki.Authority(), pki.Authority()
    both = {"root-cert.pem": pki.pem_of(old.root, new.root)}
    old_web, new_web = holding(old.leaf(WEB), both), holding(new.leaf(WEB), both)
    agent = world.agent(world.fake(old), account="api", OUTPUT_CERTS="certs")
    mounted = old.leaf(API).write(agent.folder / "etc/certs")
    apis = from_both_sources(world, agent.start())
    ports = [world.cleanup.enter_context(kinds.grpc_server(api, WEB)) for api in apis]

    def answers(web):
        return {kinds.grpc_call(web, port, API) for port in ports}

    assert (answers(old_web), answers(new_web)) == ({WEB}, {None})
    new.leaf(API).write(mounted)
    until(lambda: (answers(old_web), answers(new_web)) == ({None}, {WEB}), "the new root alone")


def test_a_revocation_arrives_through_the_agent(world, authority, holding):
    agent = world.agent(world.fake(authority), OUTPUT_CERTS="certs").start()
    leaf = authority.leaf(API)
    revoked, other = holding(leaf), holding(authority.leaf(API))
    servers = from_both_sources(world, agent)
    ports = [world.cleanup.enter_context(kinds.socket_server(web, API)) for web in servers]

    def answers(caller):
        return {kinds.socket_call(caller, port, WEB) for port in ports}

    assert answers(revoked) == {API}
    save(agent.folder / "crl/ca-crl.pem", pki.pem_of(authority.crl(leaf.certificate)))
    until(lambda: answers(revoked) == {None}, "the revocation")
    assert answers(other) == {API}


def test_it_serves_through_an_agents_restart_and_then_follows(world, istiod, monkeypatch, caplog):
    agent = world.agent(istiod).start()
    monkeypatch.chdir(agent.folder)
    web = world.keep(Identity.from_socket())
    monkeypatch.chdir(world.folder)  # the default path is relative
    before = web.expiry

    with kinds.grpc_server(web, WEB) as port:
        agent.kill()
        until(lambda: "the identity may go stale: no agent answers" in caplog.text)
        assert kinds.grpc_call(web, port, WEB) == WEB
        agent.variables["SECRET_TTL"] = "48h"
        agent.start().until(lambda: web.expiry > before, "the new agent's certificate")
        assert kinds.grpc_call(web, port, WEB) == WEB


@pytest.mark.parametrize("damage", [b"", pki.key_pem(pki.new_key())], ids=["empty", "other key"])
def test_the_last_good_files_serve_until_the_next(damage, world, authority, caplog):
    folder = authority.leaf(WEB).write(world.folder / "certs")
    identity = world.keep(Identity.from_files(folder))

    save(folder / "key.pem", damage)
    until(lambda: str(folder / "key.pem") in caplog.text)
    with kinds.socket_server(identity, WEB) as port:
        assert kinds.socket_call(identity, port, WEB) == WEB
    authority.leaf(API).write(folder)
    until(lambda: identity.spiffe_id == API)
