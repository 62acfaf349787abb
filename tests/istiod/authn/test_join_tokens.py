"""Join tokens: how often they work, what they open, and how they are made."""

import json
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import msgspec
import pytest

from meshpass._internal import pem
from meshpass._internal.addresses import Address
from meshpass._internal.errors import MeshpassError
from meshpass._internal.join_token import JoinTarget, JoinToken
from meshpass._internal.spiffe_id import SpiffeId
from meshpass._internal.xds import type_urls
from meshpass._internal.xds.variants import VARIANTS
from meshpass_istiod.admin import mesh_status
from meshpass_istiod.authn.caller import AuthenticationError
from meshpass_istiod.authn.grant import Grant
from meshpass_istiod.authn.join_records import JoinRecord, JoinRecords
from meshpass_istiod.authn.signed_token import SignedToken
from tests.istiod.ca.rotation.commands import replica_of
from tests.support import pki, xds
from tests.support.calls import bearer, refusal, sign, sign_on, stored
from tests.support.joining import create_command, expired_token, join_token


def channel_with(istiod, key, chain):
    return istiod.channel(pki.key_pem(key), pki.pem_of(*chain))


def receive_only(stream, allowed):
    """The bundle may come again before the stream ends, as a capped certificate changes it."""
    while True:
        assert stream.receive().type_url in allowed


def test_a_token_works_its_number_of_times_across_replicas_and_restarts(world, istiod):
    replicas, token = [istiod, replica_of(world, istiod)], join_token(istiod, uses=3)
    csrs = [pki.csr_for(pki.new_key()) for _ in range(12)]

    def outcome(number):
        try:
            return pki.uri_of(sign(replicas[number % 2], token, csr=csrs[number])[0])
        except grpc.RpcError as error:
            return error.details()

    with ThreadPoolExecutor(12) as pool:
        outcomes = list(pool.map(outcome, range(12)))
    winners = [n for n, text in enumerate(outcomes) if text.endswith("/ns/shop/sa/db")]
    assert len(winners) == 3
    assert sum("is spent, as it works only 3 times" in text for text in outcomes) == 9

    istiod.kill()
    istiod.start().ready()
    assert refusal(sign, istiod, token).startswith("UNAUTHENTICATED: the join token is spent")
    for replica in replicas:  # as after a reply that was lost
        assert sign(replica, token, csr=csrs[winners[0]])
    # An older istiod would read an entry as a revocation, and cut off the identity's sidecars.
    assert not (istiod.state / "revocations.json").exists()
    assert token not in istiod.log + (istiod.state / "join-tokens.json").read_text()


def test_nothing_is_signed_unless_the_use_is_recorded(shared_istiod):
    istiod, token = shared_istiod, join_token(shared_istiod)
    blocker = istiod.state / ".join-tokens.json.draft"
    blocker.mkdir()
    assert refusal(sign, istiod, token).startswith("UNAVAILABLE: istiod cannot record")
    blocker.rmdir()

    file = istiod.state / "join-tokens.json"
    good = file.read_bytes()
    file.write_bytes(good[:-9])
    assert refusal(sign, istiod, token).startswith("UNAVAILABLE")
    assert file.read_bytes() == good[:-9]
    file.write_bytes(good)

    assert refusal(sign, istiod, token, csr="junk").startswith("INVALID_ARGUMENT")
    assert sign(istiod, token)  # none of those was a use


def test_each_bad_token_is_told_what_it_is(shared_istiod):
    istiod, good = shared_istiod, join_token(shared_istiod)
    said = JoinToken.parse(good)
    admin = said.target._replace(identity=SpiffeId("cluster.local", "shop", "admin"))

    assert "is damaged" in refusal(sign, istiod, good[:-40])
    assert "is unknown" in refusal(sign, istiod, said._replace(target=admin).new_text())
    assert "format version 2" in refusal(sign, istiod, good.replace("join-1", "join-2"))
    assert "expired at" in refusal(sign, istiod, expired_token(istiod))
    assert sign(istiod, good)
    join_token(istiod)
    records = stored(istiod, "join-tokens.json")["tokens"].values()
    assert all(record["expiry"] > time.time() for record in records)


@pytest.mark.parametrize("variant", VARIANTS)
def test_neither_a_token_nor_its_renewed_certificate_opens_xds(shared_istiod, variant):
    istiod, key = shared_istiod, pki.new_key()
    token = join_token(istiod, "web", max_lifetime=600)
    by_token = xds.Stream(istiod.channel(), variant, headers=bearer(token))
    by_token.subscribe(type_urls.ROOT_BUNDLE)
    assert "opens no xDS stream" in by_token.ending().details()
    by_token.close()

    with channel_with(istiod, key, sign(istiod, token, csr=pki.csr_for(key))) as channel:
        renewed = sign_on(channel, csr=pki.csr_for(key), validity_duration=86400)
    assert renewed[0].not_valid_after_utc.timestamp() <= time.time() + 601

    for *earlier, refused in (
        [type_urls.CLUSTER],
        ["istio.io/debug/syncz"],
        [type_urls.ROOT_BUNDLE, type_urls.SECRET],
    ):
        stream = xds.Stream(channel_with(istiod, key, renewed), variant)
        for type_url in earlier:
            stream.subscribe(type_url)
            assert stream.receive().type_url == type_url
        stream.subscribe(refused)
        with pytest.raises(grpc.RpcError, match=r"(?s)PERMISSION_DENIED.*opens no xDS stream"):
            receive_only(stream, earlier)
        stream.close()


def test_the_command_grants_what_its_flags_say(shared_istiod):
    istiod = shared_istiod
    flags = ("--uses=2", "--dns=DB.shop.example", "--dns=db", "--max-cert-ttl=10m", "--ttl=90s")
    made = create_command(f"--state-dir={istiod.state}", f"--join={istiod.address}", *flags)
    token = made.stdout.strip()

    target, expiry = JoinToken.parse(token)
    assert (str(target.address), pem.encode(target.roots)) == (istiod.address, istiod.root_pem)
    assert expiry <= time.time() + 91
    for _ in range(2):
        assert Grant.of(sign(istiod, token)[0]) == Grant(
            ("db.shop.example", "db"), 600, opens_xds=False
        )
    assert "is spent" in refusal(sign, istiod, token)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--join=ca.example:15012"], "does not name ca.example, but only .*localhost"),
        (["--join=localhost:1", "--dns=*.istio-system.svc"], "pass for istiod"),
        (["--join=localhost:1", "--dns=istiod.istio-system"], "pass for istiod"),
        (["--join=localhost:1", "--dns=10.0.0.1"], "--dns.*not an IP address"),
        (["--join=localhost:1", "--uses=0"], "--uses"),
        (["--uses=1"], "--uses.*needs --join"),
    ],
)
def test_the_command_refuses_a_token_that_could_not_work(shared_istiod, flags, message):
    output = shared_istiod.folder / "refused"
    done = create_command(f"--state-dir={shared_istiod.state}", f"--output={output}", *flags)
    assert done.returncode
    assert re.search(message, done.stderr)
    assert not output.exists()


def test_no_token_is_made_while_a_replica_of_the_first_release_runs(shared_istiod, monkeypatch):
    [report] = mesh_status.of_state_directory(shared_istiod.state).servers
    older = msgspec.structs.replace(report, server="old", join=None)
    status = mesh_status.MeshStatus([report, older], [])
    monkeypatch.setattr(mesh_status, "of_state_directory", lambda _: status)
    with pytest.raises(MeshpassError, match="the istiod old is of a release that has no join"):
        join_token(shared_istiod)


@pytest.mark.system
def test_root_leaves_the_record_to_istiods_user(shared_istiod):
    os.chown(shared_istiod.state / "root-cert.pem", 1234, 1235)
    join_token(shared_istiod)
    status = (shared_istiod.state / "join-tokens.json").stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (1234, 1235, 0o600)


def test_any_change_to_a_token_shows_and_it_is_never_a_jwt():
    identity = SpiffeId("cluster.local", "shop", "db")
    token = JoinToken(JoinTarget(Address("::1", 1), (pki.Authority().root,), identity), 5)
    text = token.new_text()
    assert JoinToken.parse(text) == token
    assert text != token.new_text()
    with pytest.raises(AuthenticationError, match="not a JWT"):  # all that the first release reads
        SignedToken.parse(text)
    for index in range(len("meshpass-join-1."), len(text)):
        for changed in (text[:index], f"{text[:index]}é{text[index + 1 :]}"):
            with pytest.raises(MeshpassError, match="is damaged"):
                JoinToken.parse(changed)


def test_the_record_keeps_room_for_every_use_and_refuses_what_it_cannot_read():
    records = JoinRecords.parse(None, "x")
    large = JoinRecord("shop", "db", 100, 10_000, 0, Grant())
    for name in "abc":
        records.add(name, large, now=0)
    fields = json.loads(records.encode())
    with pytest.raises(MeshpassError, match="no room"):
        records.add("d", large, now=0)

    fields["tokens"]["a"]["only_from"] = "10.0.0.1"
    with pytest.raises(MeshpassError, match="x is damaged"):
        JoinRecords.parse(json.dumps(fields).encode(), "x")
