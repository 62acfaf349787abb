"""`meshpass-agent certs`, with `wait` and `doctor`, against a real istiod."""

import getpass
import json
import re
import shutil
import time
from pathlib import Path

import pytest

from meshpass import Identity
from meshpass._internal import revoked
from meshpass._internal.join_token import JoinToken
from meshpass_istiod.authn.grant import Grant
from tests.agent.doctor.rig import CHECKOUT
from tests.istiod.ca.rotation.commands import Operator
from tests.support import pki, xds
from tests.support.calls import refusal, sign, stored
from tests.support.joining import Certs, expired_token, join_token, tree_of
from tests.support.ports import free_port
from tests.support.programs import ALWAYS_RENEWING, run, save

pytestmark = pytest.mark.system  # these scenarios take long

DB = "spiffe://cluster.local/ns/shop/sa/db"


def verdicts(certs, *flags):
    checks = json.loads(certs.ask("doctor", "--json", *flags).stdout)["checks"]
    return {item["check"]: item["verdict"] for item in checks if item["verdict"] != "ok"}


def listening_ports(pid):
    own = {str(link.readlink()) for link in Path(f"/proc/{pid}/fd").glob("*") if link.exists()}
    tables = (Path(f"/proc/{pid}/net/{name}").read_text() for name in ("tcp", "tcp6"))
    rows = (line.split() for table in tables for line in table.splitlines()[1:])
    return [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own]


def test_it_joins_with_the_token_alone_and_renews_after_a_restart_with_none(world, shared_istiod):
    socket, told = world.folder / "run/db.sock", world.folder / "told"
    token = join_token(shared_istiod, dns_names=("db.shop.example",), max_lifetime=600)
    certs = Certs(world, token, f"--socket={socket}", MESHPASS_RELOAD_COMMAND=f"touch {told}")
    first = certs.start().ready().leaf

    assert pki.uri_of(first) == DB
    assert (certs.output / "key.pem").stat().st_mode & 0o777 == 0o600
    assert (certs.output / "root-cert.pem").read_bytes() == shared_istiod.root_pem
    certs.until(told.exists, "the reload hook")
    assert listening_ports(certs.pid) == []
    assert listening_ports(shared_istiod.pid)
    assert {path.name for path in certs.folder.iterdir()} == {"token", "made", "output.log"}
    with Identity.from_socket(socket) as identity:
        assert str(identity.spiffe_id) == DB
    sds = world.keep(xds.SecretStream(socket, "default"))
    assert pki.pem_of(first) in sds.receive().resources[0].value
    assert verdicts(certs) == {"token": "skip"}
    assert "another agent is using" in certs.once().stderr
    assert "another server listens" in Certs(world, token, f"--socket={socket}").refusal()

    certs.kill()
    assert "no 'meshpass-agent certs' is running" in certs.ask("wait", "--timeoutSeconds=0").stderr
    assert verdicts(certs) == {"token": "skip", "agent": "warn"}
    certs.token_file.unlink()
    certs.variables |= ALWAYS_RENEWING
    renewed = certs.start().ready().renewed()
    assert Grant.of(renewed) == Grant.of(first)
    assert renewed.not_valid_after_utc.timestamp() <= time.time() + 601
    assert "\twarn" not in certs.log
    assert token not in certs.log + str(tree_of(certs.output))


def test_a_bad_spent_or_expired_token_says_which_and_changes_nothing(world, shared_istiod):
    istiod, good, spent = shared_istiod, join_token(shared_istiod), join_token(shared_istiod)
    sign(istiod, spent)
    said = JoinToken.parse(good)
    other_root = said.target._replace(roots=(pki.Authority().root,))
    cases = {
        "is damaged": good[:200],
        "neither a join token nor a JWT": "hunter2",
        "is unknown": said.new_text(),
        "does not chain to the root that is pinned": said._replace(target=other_root).new_text(),
        "is spent": spent,
        "expired at": expired_token(istiod),
        "does not say where the CA is": istiod.token(),
    }
    new, joined = Certs(world, good), Certs(world, good)
    assert joined.once().returncode == 0
    before = tree_of(joined.output)

    for message, token in cases.items():
        for certs in (new, joined):
            save(certs.token_file, token)
        assert message in new.refusal()
        assert not new.output.parent.exists()
        done = joined.once()
        assert (done.returncode, message in done.stderr) == (255, True), done.stderr
        assert tree_of(joined.output) == before
        assert token not in done.stderr + new.log


def test_doctor_reads_the_template_unit_and_finds_a_spent_token(world, shared_istiod):
    token, folder, user = join_token(shared_istiod), world.folder, getpass.getuser()
    shipped = (CHECKOUT / "deploy/systemd/meshpass-certs@.service").read_text()
    save(folder / "certs@.service", re.sub(r"/(etc|var/lib)/meshpass-certs", str(folder), shipped))
    save(folder / "certs@.service.d/user.conf", "[Service]\nUser=no-such-user")
    save(folder / "certs@db.service.d/user.conf", f"[Service]\nUser={user}")
    save(folder / "db.token", token)
    save(folder / "db.env", f"CA_ADDR=localhost:{shared_istiod.address.rpartition(':')[2]}")

    def report():
        return run("meshpass-agent", "doctor", "--unit", folder / "certs@db.service").stdout

    assert re.search(r"(?s)localhost:\d+ answers.*the CA accepts the token.*/db/\S+pem", report())
    sign(shared_istiod, token)
    assert re.search(r"FAIL +accepted .*is spent", report())


def test_a_start_that_must_fail_spends_no_token(world, shared_istiod):
    certs = Certs(world, join_token(shared_istiod))
    for name, value in (("MESHPASS_RELOAD_COMMAND", "/absent"), ("SERVICE_ACCOUNT", "web")):
        certs.variables[name] = value
        assert name in certs.refusal()
        del certs.variables[name]
    assert verdicts(certs, f"--token-file={certs.token_file}") == {"key": "fail", "agent": "warn"}
    assert certs.once().returncode == 0


def test_a_later_run_repeats_a_request_whose_use_was_recorded(world, shared_istiod):
    certs = Certs(world, join_token(shared_istiod, "lost", max_lifetime=600))
    # istiod records the use, and then cannot store the certificate's limits.
    blocker = shared_istiod.state / ".revocations.json.draft"
    blocker.mkdir()
    try:
        certs.start().wait_for_log("cannot join with the token")
        assert "UNAVAILABLE" in certs.ask("wait", "--timeoutSeconds=0").stderr
        certs.kill()
    finally:
        blocker.rmdir()
    records = stored(shared_istiod, "join-tokens.json")["tokens"].values()
    assert [len(item["keys"]) for item in records if item["service_account"] == "lost"] == [1]
    assert verdicts(certs, f"--token-file={certs.token_file}")["token"] == "warn"

    assert certs.once().returncode == 0
    assert not (certs.output / ".meshpass/joining.json").exists()


def test_once_renews_each_time_and_reports_each_failure(world, shared_istiod):
    certs = Certs(world, join_token(shared_istiod), SECRET_TTL="5m")
    assert certs.once().returncode == 0
    first = certs.leaf
    assert first.not_valid_after_utc.timestamp() <= time.time() + 301

    certs.variables["MESHPASS_RELOAD_COMMAND"] = "false"
    assert "wrote the files, but cannot tell the application" in certs.once().stderr
    assert certs.leaf != first

    before, certs.variables["CA_ADDR"] = tree_of(certs.output), "127.0.0.1:" + str(free_port())
    done = certs.once("--timeoutSeconds=1")
    assert (done.returncode, "no certificate after 1 s" in done.stderr) == (255, True)
    assert tree_of(certs.output) == before
    doctor = run("meshpass-agent", "doctor", f"--output={certs.output}", variables=certs.variables)
    assert re.search(r"FAIL +reach", doctor.stdout)


def test_any_other_token_works_with_the_cas_address_and_root(world, shared_istiod):
    root = shared_istiod.state / "root-cert.pem"
    token = shared_istiod.token(account="db")
    certs = Certs(world, token, CA_ADDR=shared_istiod.address, CA_ROOT_CA=root, **ALWAYS_RENEWING)
    certs.start().ready().token_file.unlink()
    certs.renewed()
    assert pki.uri_of(certs.renewed()) == DB
    assert "\twarn" not in certs.log


def test_it_follows_rotations_revocations_and_new_tokens(world, istiod):
    ca = Operator(world, "--state-dir", istiod.state)
    token, hook = join_token(istiod, uses=3), {"MESHPASS_RELOAD_TIME": "1s"}
    certs, twin = (Certs(world, token, **hook).start() for _ in range(2))
    old_root, _ = istiod.root_pem, (certs.ready(), twin.ready())

    ca("rotate", "--wait")
    for item in (certs, twin):
        assert (item.output / "root-cert.pem").read_bytes() == istiod.root_pem != old_root
        item.leaf.verify_directly_issued_by(pki.certificates_in(istiod.root_pem)[0])
    assert "has voided the join token" in refusal(sign, istiod, token)

    # By now the token's root is retired, so the learned roots must come back with the folder.
    shutil.rmtree(certs.output)
    certs.wait_for_log("was deleted")
    certs.ready().stop()
    assert certs.once().returncode == 0

    # A token that is refused costs a running agent nothing, and a good one needs no restart.
    save(twin.token_file, token[:-1])
    twin.wait_for_log("cannot join with the token: .* is damaged")
    twin.ready()
    save(twin.token_file, join_token(istiod, "cache"))
    twin.until(lambda: pki.uri_of(twin.leaf).endswith("/cache"), "the new identity")

    ca("revoke", "--identity", DB)
    twin.until(lambda: DB in (twin.output / revoked.FILE).read_text(), "the revocation")
    assert "has been revoked" in certs.once().stderr

    ca("rotate", "--compromised")
    save(twin.token_file, join_token(istiod, "cache"))
    [root] = pki.certificates_in(istiod.root_pem)
    twin.until(lambda: twin.leaf.issuer == root.subject, "a certificate under the new root")


def test_a_folder_that_a_timer_renews_takes_a_rotation_to_its_end(world, istiod):
    ca = Operator(world, "--state-dir", istiod.state)
    certs, old_root = Certs(world, join_token(istiod), MESHPASS_RELOAD_TIME="1s"), istiod.root_pem
    assert certs.once().returncode == 0
    ca("rotate")
    ca.until_held_up("spreading", "sa/db .* is not connected")

    def is_done_after_a_run():
        assert certs.once().returncode == 0
        return istiod.root_pem == (certs.output / "root-cert.pem").read_bytes() != old_root and (
            len(pki.certificates_in(istiod.root_pem)) == 1
        )

    istiod.until(is_done_after_a_run, "the rotation to end", within=60)
    certs.leaf.verify_directly_issued_by(pki.certificates_in(istiod.root_pem)[0])


def test_wait_asks_the_agent_itself_when_there_is_no_envoy(world, shared_istiod):
    agent = world.agent(shared_istiod).start()
    done = run("meshpass-agent", "wait", "--periodMillis=50", variables=agent.environment())
    assert done.returncode == 0, done.stderr
    assert agent.readiness().status == 200


def test_a_sidecar_joins_with_a_counted_token_that_opens_xds(world, shared_istiod):
    agent = world.agent(shared_istiod, envoy=True)
    save(agent.token_file, token := join_token(shared_istiod, "web", opens_xds=True))
    agent.start().ready()
    assert "is spent" in refusal(sign, shared_istiod, token)
