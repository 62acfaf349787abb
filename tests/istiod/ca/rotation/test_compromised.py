"""`meshpass ca rotate --compromised`, against someone who has a copy of the state directory."""

import queue
import time
from dataclasses import replace

import grpc
import pytest

from meshpass._internal import rpc
from meshpass._internal.errors import MeshpassError
from meshpass._internal.xds.type_urls import CLUSTER, ROOT_BUNDLE
from meshpass._proto.ca_pb2 import IstioCertificateRequest
from meshpass._proto.root_bundle_pb2 import RootBundle
from meshpass_istiod.ca.keys.issuer import Issuer
from meshpass_istiod.ca.keys.issuer_files import read_issuer
from meshpass_istiod.ca.keys.keyring import Keyring, Step
from meshpass_istiod.ca.keys.keyring_format import decode_keyring
from meshpass_istiod.ca.ledger import WorkloadInstance
from meshpass_istiod.ca.rotation import pending_workloads
from meshpass_istiod.ca.rotation.orders import Order
from meshpass_istiod.ca.rotation.progress import FORCED_GRACE_SECONDS, Progress, advanced
from tests.istiod.ca.rotation.commands import Operator, issuer_in, replica_of, roots_in_envoy
from tests.istiod.ca.rotation.thief import certificate_from, copy_of, renew, token_from
from tests.support import pki, xds
from tests.support.calls import bearer, refusal, sign, sign_on
from tests.support.programs import save
from tests.support.waiting import PATIENCE, until
from tests.support.world import Pair


@pytest.mark.system
def test_nothing_from_the_old_state_gets_in_even_during_another_rotation(world, istiod):
    ca, second = Operator(world, "--state-dir", istiod.state), replica_of(world, istiod)
    sign(istiod, istiod.token(account="away"))
    ca("rotate")
    ca.until_held_up("spreading", "sa/away")
    copy = copy_of(istiod)
    keyring = decode_keyring((copy / "ca.json").read_bytes(), "the copy")
    pairs, token = [*map(certificate_from, (keyring.signer, keyring.other))], token_from(copy)
    connection = world.keep(second.channel(*pairs[0]))
    assert sign_on(connection)
    assert renew(second, pairs[1])
    streams = [
        world.keep(xds.Stream(istiod.channel(*pairs[0]))),
        world.keep(xds.Stream(second.channel(*pairs[1]))),
        world.keep(xds.Stream(second.channel(), headers=bearer(token))),
    ]
    for stream, type_url in zip(streams, (CLUSTER, ROOT_BUNDLE, CLUSTER), strict=True):
        stream.subscribe(type_url)
        stream.receive()
    waiting = world.keep(xds.Stream(istiod.channel(*pairs[0])))  # it has asked for nothing yet

    shown = ca("rotate", "--compromised")

    assert "done: the old root is retired" in shown
    assert "sa/away (127.0.0.1) needs a new token now" in shown
    [root] = pki.certificates_in(istiod.root_pem)
    assert root not in keyring.issuer.roots
    (bundle,) = xds.unpack(streams[1].receive(), RootBundle)
    assert list(bundle.mesh_roots_pem) == [istiod.root_pem.decode()]
    assert len(bundle.retired_roots_pem) == 2
    waiting.subscribe(CLUSTER)
    for stream in (*streams, waiting):
        assert "replaced as compromised" in stream.ending().details()
    assert "withdrawn root" in refusal(sign_on, connection)
    istiod.kill()
    for server in (istiod.start().ready(), second):
        assert "UNAUTHENTICATED" in refusal(sign, server, token)
        for pair in pairs:
            assert "UNAVAILABLE" in refusal(renew, server, pair)  # the handshake fails
        assert sign(server)[-1] == root
    assert "no rotation is under way" in ca("rotate", "--abort", status=1)
    assert "--compromised" in ca("rotate", "--abort", "--compromised", status=2)


@pytest.mark.system
def test_a_call_that_is_held_open_gets_no_certificate_under_the_new_root(world, istiod):
    requests = queue.Queue()
    keyring = decode_keyring((istiod.state / "ca.json").read_bytes(), "the copy")
    channel = world.keep(istiod.channel(*certificate_from(keyring.signer)))
    method = channel.stream_unary(f"/{rpc.CA_SERVICE}/{rpc.CREATE_CERTIFICATE}")
    world.cleanup.callback(requests.put, None)
    call = method.future(iter(requests.get, None), timeout=PATIENCE)
    until(lambda: istiod.metrics()["citadel_server_csr_count"], "the call to arrive")

    # The command itself may start too slowly for a call that istiod holds for only 10 s.
    save(istiod.state / "order.json", Order.new(1, None, compromised=True).encode())
    istiod.wait_for_log("the keys were compromised")
    requests.put(IstioCertificateRequest(csr=pki.csr_for(pki.new_key())).SerializeToString())

    assert call.exception().code() is grpc.StatusCode.UNAUTHENTICATED
    assert "replaced as compromised" in call.exception().details()


@pytest.mark.system
def test_agents_drop_the_old_root_at_once_and_rejoin_by_a_new_token(world, istiod):
    ca, pair = Operator(world, "--state-dir", istiod.state), Pair(world, istiod, "TCP").start()
    vm = world.agent(istiod, account="vm", PROV_CERT="certs", OUTPUT_CERTS="certs")
    save(vm.folder / "certs/root-cert.pem", istiod.root_pem)
    vm.start().ready().stop()

    shown = ca("rotate", "--compromised")

    roots = pki.certificates_in(istiod.root_pem)
    for agent, account in ((pair.client, "web"), (pair.server, "api")):
        assert f"sa/{account} ({account}.shop at" in shown
        agent.until(lambda agent=agent: roots_in_envoy(agent) == roots, "the new root alone")
        agent.wait_for_log("cannot get a certificate.* voided the token")
    assert pair.call().status != 200
    for agent, account in ((pair.client, "web"), (pair.server, "api"), (vm, "vm")):
        save(agent.token_file, istiod.token(account=account))
    vm.start()  # with only the old root, and a certificate under it
    until(lambda: pair.call().status == 200, "both to rejoin")
    until(lambda: not ca.facts()["servers"][0]["token_needs"], "nobody to need a token")
    vm.until(lambda: pki.certificates_in((vm.folder / "certs/root-cert.pem").read_bytes()) == roots)


def test_the_new_issuer_shares_no_key_with_the_old(tmp_path):
    now, first = time.time(), issuer_in(tmp_path / "first")
    issuer_in(tmp_path / "second")
    old, new = (read_issuer(tmp_path / name, "cluster.local", now) for name in ("first", "second"))
    sibling = replace(new, path=(new.certificate, first.root), roots=(first.root,))
    reissued = pki.Authority(key=old.key).root

    for issuer in (sibling, Issuer.of_root(reissued, old.key)):
        with pytest.raises(MeshpassError, match="would stay valid"):
            Keyring(old).begin_compromised(issuer, now)
    after = Keyring(old).begin_compromised(replace(new, roots=(*new.roots, *old.roots)), now)
    assert (after.issuer.roots, after.retired) == (new.roots, old.roots)


def test_no_workload_holds_it_up_for_long_and_a_silent_replica_does():
    now = time.time()
    old, new = (Issuer.self_signed("cluster.local", now, 365 * pki.DAY) for _ in range(2))
    keyring = Keyring(old).begin_compromised(new, now)
    slow = {WorkloadInstance(pki.WEB, "web-0", ""): pending_workloads.Reason.SLOW}
    report, later = Progress.of(keyring, slow, is_settled=True), now + FORCED_GRACE_SECONDS

    assert advanced(keyring, [report], later).step is Step.DONE
    assert advanced(keyring, [report.also_awaiting(["istiod-1"])], later) is keyring
