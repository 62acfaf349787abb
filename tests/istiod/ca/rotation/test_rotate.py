"""`meshpass ca rotate`, with a state directory."""

import json
import signal

import pytest

from meshpass._internal.xds.secret_names import ROOTS
from tests.istiod.ca.rotation.commands import Operator, issuer_in, replica_of, roots_in_envoy
from tests.support import pki
from tests.support.calls import sign
from tests.support.programs import save
from tests.support.proxyless import ProxylessPair
from tests.support.upstream import UpstreamAgent, needs_upstream
from tests.support.waiting import until
from tests.support.web import traffic
from tests.support.world import Pair

pytestmark = pytest.mark.system  # too slow for `make test`

FILES = {"OUTPUT_CERTS": "certs", "MESHPASS_RELOAD_TIME": "1s"}


@pytest.fixture
def ca(world, istiod):
    return Operator(world, "--state-dir", istiod.state)


def roots_of(istiod):
    return pki.certificates_in(istiod.root_pem)


def in_files(agent, name="root-cert.pem"):
    return pki.certificates_in((agent.folder / "certs" / name).read_bytes())


def is_under(agent, root):
    return in_files(agent, "cert-chain.pem")[0].issuer == root.subject


def test_two_rotations_fail_no_new_connection(world, istiod, ca):
    pair, [first] = Pair(world, istiod, "TCP").start(), roots_of(istiod)
    supplied = issuer_in(world.folder / "issuer")

    with traffic(lambda: pair.call().status) as results:
        shown = ca("rotate", "--wait")
        [second] = roots_of(istiod)
        assert roots_in_envoy(pair.client) == roots_in_envoy(pair.server) == [second] != [first]
        ca("rotate", "--wait", "--issuer", world.folder / "issuer")

    assert set(results) == {200}
    assert "done: the old root is retired" in shown
    assert roots_in_envoy(pair.client) == roots_in_envoy(pair.server) == [supplied.root]
    assert istiod.log.count("issued a certificate") == 2 * 3
    [holding] = ca.facts()["servers"][0]["holders"]
    metrics = istiod.metrics()
    assert (
        metrics[f'meshpass_ca_root_holders{{roots="{holding["roots"][0]}"}}']
        == holding["count"]
        == 2
    )
    assert metrics['meshpass_ca_rotation_step{step="done"}'] == 1
    assert "sa/web (web.shop at 127.0.0.2)" in ca("status")
    assert "PRIVATE KEY" not in (istiod.state / "order.json").read_text()


def test_proxyless_programs_get_time_to_reload(world, istiod, ca):
    pair = ProxylessPair(world, istiod).start()  # the default is short, as they use our bootstrap
    until(lambda: pair.call() == pki.WEB)

    with traffic(pair.call) as results:
        ca("rotate", "--wait")

    assert {*results, pair.call()} == {pki.WEB}


def test_it_waits_for_an_sds_client_and_resumes_after_each_crash(world, istiod, ca):
    pair, [old] = Pair(world, istiod, "TCP").start(), roots_of(istiod)
    reader = world.agent(istiod, account="reader").start().ready()
    stream = reader.sds(ROOTS)
    stream.receive()  # and never acknowledged
    command = ca.start("rotate", "--wait")

    with traffic(lambda: pair.call().status) as results:
        ca.until_held_up("spreading", "sa/reader .* has not acknowledged")
        assert "sa/reader" in ca("rotate", "--wait", "--timeout", "1s", status=3)
        assert istiod.metrics()['meshpass_ca_rotation_waiting{reason="slow"}'] >= 1
        stream.close()
        for step in ("switching", "renewing", "retiring"):
            istiod.wait_for_log(f"the root's rotation is {step}")
            istiod.kill()
            istiod.start().ready()
        assert command.exit_status(60) == 0

    assert set(results) == {200}
    assert roots_in_envoy(pair.client) == roots_of(istiod) != [old]


def test_an_agent_that_is_unreachable_holds_it_up_and_can_rejoin_after_force(world, istiod, ca):
    vm = world.agent(istiod, PROV_CERT="certs", **FILES)
    save(vm.folder / "certs/root-cert.pem", istiod.root_pem)
    stale = world.agent(istiod, account="late", **FILES)  # it will start with the first root alone
    vm.start().ready().stop()
    istiod.stop()
    istiod.start().ready()

    ca("rotate")
    ca.until_held_up("spreading", "sa/web")
    shown = ca("rotate", "--wait", "--timeout", "1s", status=3)
    assert f"{pki.WEB} (web.shop at 127.0.0.1) is not connected" in shown
    assert "--force" in shown
    assert pki.WEB in ca("rotate", "--wait", "--force").partition("forced past")[2]
    ca("rotate", "--wait")

    [root] = roots_of(istiod)
    for agent, account in ((vm, "web"), (stale, "late")):
        save(agent.token_file, istiod.token(account=account))
        agent.start().ready()
        agent.until(lambda agent=agent: in_files(agent) == [root] and is_under(agent, root))


def test_an_agent_never_trusts_a_retired_root_again(world, istiod, ca):
    agent, backup = (
        world.agent(istiod, **FILES).start().ready(),
        (istiod.state / "ca.json").read_bytes(),
    )
    ca("rotate", "--wait")
    agent.stop()
    agent.start().ready().stop()  # its configured root is still the old one
    istiod.stop()

    save(istiod.state / "ca.json", backup)  # as whoever stole the old key would
    istiod.start().ready()

    agent.start().unready("is not trusted")


@pytest.mark.parametrize("step", ["spreading", "renewing"])
def test_an_abort_goes_back_with_no_failed_request(world, istiod, ca, step):
    pair, [old] = Pair(world, istiod, "TCP").start(), roots_of(istiod)
    slow = world.agent(istiod, account="slow", OUTPUT_CERTS="certs", MESHPASS_RELOAD_TIME="2s")
    slow.start().ready()
    issuer_in(folder := world.folder / "issuer")

    with traffic(lambda: pair.call().status) as results:
        command = ca.start("rotate", "--wait", "--issuer", folder)
        istiod.wait_for_log(f"the root's rotation is {step}")
        slow.send_signal(signal.SIGSTOP)
        ca.until_held_up(step, "sa/slow")
        ca("rotate", "--abort")
        slow.send_signal(signal.SIGCONT)
        assert command.exit_status(60) == 3

    assert set(results) == {200}
    assert "the rotation was aborted" in command.log
    assert roots_in_envoy(pair.server) == in_files(slow) == roots_of(istiod) == [old]
    assert is_under(slow, old)
    assert "announcing" not in ca("rotate", "--abort", status=1)
    ca("rotate", "--issuer", folder)  # it may be tried again


def test_a_second_command_says_that_it_starts_no_other(world, istiod, ca):
    slow = world.agent(istiod).start().ready()
    slow.send_signal(signal.SIGSTOP)
    assert "already under way" not in ca("rotate")
    ca.until_held_up("spreading", "sa/web")
    announced = roots_of(istiod)

    assert "already under way" in ca("rotate")

    assert roots_of(istiod) == announced
    slow.send_signal(signal.SIGCONT)
    until(lambda: ca.progress()["rotation"]["step"] == "done", "the rotation's end")


def test_a_root_near_its_end_is_replaced_by_itself(world):
    variables = {"CITADEL_SELF_SIGNED_ROOT_CERT_GRACE_PERIOD_PERCENTILE": 90}
    istiod = world.istiod(CITADEL_SELF_SIGNED_CA_CERT_TTL="50s", **variables).start().ready()
    [old], agent = roots_of(istiod), world.agent(istiod, **FILES).start().ready()

    istiod.wait_for_log("the root expires soon")

    agent.until(lambda: old not in in_files(agent) and not is_under(agent, old))
    assert sign(istiod, agent.token_file.read_text())  # no order, so its token is still good


def test_servers_that_share_a_directory_rotate_together(world, istiod, ca):
    agents = [
        world.agent(item, account=name, **FILES).start().ready()
        for name, item in (("a", istiod), ("b", replica_of(world, istiod)))
    ]
    [old] = roots_of(istiod)

    ca("rotate", "--wait")

    assert in_files(agents[0]) == in_files(agents[1]) == roots_of(istiod) != [old]


@needs_upstream
def test_it_waits_for_istios_agent_to_renew(world, istiod, ca):
    pair = Pair(world, istiod, "TCP")
    folder = world.new_folder("istios")
    pair.client = world.keep(
        UpstreamAgent(folder, istiod, envoy=True, SECRET_TTL="16s", INSTANCE_IP="127.0.0.2")
    )
    pair.start()

    with traffic(lambda: pair.call().status) as results:
        command = ca.start("rotate", "--wait")
        ca.until_held_up("spreading", "sa/web .* has not renewed")
        assert command.exit_status(90) == 0

    assert set(results) == {200}
    assert roots_in_envoy(pair.client) == roots_of(istiod)


def test_what_cannot_be_done_is_refused_by_name(world, istiod, ca):
    folder, before = world.folder / "issuer", istiod.root_pem
    assert "ca-cert.pem" in ca("rotate", "--issuer", folder, status=1)
    assert "no rotation is under way" in ca("rotate", "--abort", status=1)
    assert "--timeout" in ca("rotate", "--timeout", "soon", status=2)
    assert istiod.root_pem == before

    stored = json.loads((istiod.state / "ca.json").read_text())["signer"]
    for name, field in (("ca-cert", "path"), ("root-cert", "roots"), ("ca-key", "key")):
        save(folder / f"{name}.pem", stored[field])
    ca("rotate", "--wait")
    assert "this mesh has retired" in ca("rotate", "--issuer", folder, status=1)

    plugged = world.istiod(ROOT_CA_DIR=folder).start().ready()
    refused = Operator(world, "--state-dir", plugged.state)("rotate", status=1)
    assert "yours to replace" in refused
    assert "Mesh tokens stay valid" in refused


def test_a_supplied_issuer_is_never_left_by_mistake(world, istiod, ca):
    issuer, old = issuer_in(folder := world.folder / "issuer"), istiod.root_pem
    save(folder / "root-cert.pem", pki.pem_of(issuer.root) + old)

    commands = [ca.start("rotate", "--wait", "--issuer", folder) for _ in range(3)]

    assert [command.exit_status() for command in commands] == [0] * 3
    assert "voided no token" in ca("rotate", "--issuer", folder)
    assert "--self-signed" in ca("rotate", "--wait", "--force", status=1)
    assert roots_of(istiod) == [issuer.root]
    ca("rotate", "--wait", "--self-signed")
    assert roots_of(istiod) != [issuer.root]


def test_an_issuer_that_cannot_sign_the_next_root_is_left_only_by_force(world, istiod, ca):
    issuer_in(folder := world.folder / "issuer", path_length=0)
    ca("rotate", "--wait", "--issuer", folder)

    assert "could not verify istiod" in ca("rotate", "--self-signed", status=1)
    ca("rotate", "--wait", "--self-signed", "--force")


def test_a_damaged_ledger_stops_a_rotation_and_no_signing(world, istiod, ca):
    save(istiod.state / "ledger.json", "damaged")
    world.agent(istiod).start().ready()

    istiod.wait_for_log("ledger.json is damaged")
    assert "ledger.json is damaged" in ca("rotate", "--wait", "--timeout", "2s", status=3)

    assert (istiod.state / "ledger.json").read_text() == "damaged"
