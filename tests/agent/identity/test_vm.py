"""Identities that outlast the agent: a VM's files, and the kept credential."""

import json
import stat
import time

import pytest

from tests.support import pki, xds
from tests.support.programs import ALWAYS_RENEWING, save


def served_leaf(agent):
    return pki.certificates_in(xds.chain_pem(agent.sds("default").wait_for("default")))[0]


@pytest.fixture
def vm(world, istiod):
    agent = world.agent(istiod, PROV_CERT="etc/certs", OUTPUT_CERTS="./etc/certs/")
    agent.root_file.unlink()
    save(agent.folder / "etc/certs/root-cert.pem", istiod.root_pem)
    return agent


@pytest.mark.parametrize("token", ["gone", "expired"])
def test_certificates_renew_themselves_across_a_reboot(vm, istiod, token):
    vm.variables |= ALWAYS_RENEWING
    vm.start().ready()
    vm.token_file.unlink()
    if token == "expired":
        save(vm.token_file, istiod.token(lifetime=-60))
    vm.kill()
    before = pki.certificates_in((vm.folder / "etc/certs/cert-chain.pem").read_bytes())[0]
    renewals = vm.log.count("got a certificate")

    vm.start().wait_for_log("got a certificate", renewals + 2)

    assert served_leaf(vm) != before
    assert "refused" not in istiod.log
    relayed = vm.ads()
    relayed.subscribe(xds.type_urls.CLUSTER)
    assert relayed.receive().type_url == xds.type_urls.CLUSTER


@pytest.mark.parametrize("fault", ["expired", "from another CA"])
def test_a_useless_certificate_gives_way_to_a_fresh_token(vm, istiod, fault):
    end = time.time() + (-9 if fault == "expired" else 3600)
    files = pki.Authority().leaf(end=end).files
    for name in ("key.pem", "cert-chain.pem"):
        save(vm.folder / "etc/certs" / name, files[name])

    vm.start().ready()

    served_leaf(vm).verify_directly_issued_by(pki.certificates_in(istiod.root_pem)[0])


def test_an_expired_certificate_and_no_token_are_both_named(vm):
    files = pki.Authority().leaf(end=time.time() - 9).files
    for name in ("key.pem", "cert-chain.pem"):
        save(vm.folder / "etc/certs" / name, files[name])
    vm.token_file.unlink()

    reason = vm.start().unready("refused the agent")

    assert "etc/certs/cert-chain.pem is not valid now" in reason
    assert "no token was sent" in reason


def test_no_key_is_kept_by_default(world, fake):
    agent = world.agent(fake).start().ready()
    agent.stop()

    files = [path for path in agent.folder.rglob("*") if path.is_file()]

    assert not [path for path in files if b"PRIVATE KEY" in path.read_bytes()]


@pytest.fixture
def keeper(world, fake):
    """An agent that was killed after it kept its credential, and whose CA is down."""
    agent = world.agent(fake, MESHPASS_KEEP_CREDENTIAL="true").start().ready()
    agent.first_leaf = served_leaf(agent)
    agent.until((agent.store / "credential.json").exists)
    agent.kill()
    fake.stop()
    return agent


def test_a_kept_credential_needs_no_ca_and_is_owner_only(keeper):
    assert served_leaf(keeper.start().ready()) == keeper.first_leaf
    assert stat.S_IMODE(keeper.store.stat().st_mode) == 0o700
    assert stat.S_IMODE((keeper.store / "credential.json").stat().st_mode) == 0o600


def test_turning_the_setting_off_erases_the_key(keeper):
    keeper.variables["MESHPASS_KEEP_CREDENTIAL"] = "false"

    keeper.start().unready("no certificate yet")

    assert not (keeper.store / "credential.json").exists()


@pytest.mark.parametrize("change", ["account", "mesh", "damage", "version"])
def test_a_kept_credential_that_does_not_fit_is_ignored(keeper, change):
    record = keeper.store / "credential.json"
    if change == "account":
        keeper.variables["SERVICE_ACCOUNT"] = "other"
    elif change == "mesh":
        save(keeper.root_file, pki.pem_of(pki.Authority().root))
    elif change == "damage":
        record.write_bytes(record.read_bytes()[:200])
    else:
        record.write_text(json.dumps(json.loads(record.read_text()) | {"version": 2}))

    keeper.start().unready("no certificate yet")

    keeper.wait_for_log("not using the kept certificate|ignoring .*credential.json")


def test_a_store_of_version_1_opens(world, fake):
    agent, leaf = world.agent(fake, MESHPASS_KEEP_CREDENTIAL="true"), fake.authority.leaf()
    root, extra = fake.root_pem.decode(), pki.Authority().root
    key, chain = (leaf.files[name].decode() for name in ("key.pem", "cert-chain.pem"))
    records = {
        "credential.json": {"received": time.time(), "key": key, "chain": chain, "roots": root},
        "roots.json": {
            **dict.fromkeys(("configured", "from_ca", "mesh"), root),
            "bundle": root + pki.pem_of(extra).decode(),
            "retired": "",
        },
    }
    for name, fields in records.items():
        save(agent.store / name, json.dumps({"version": 1, **fields}))
    fake.stop()

    roots = xds.roots_pem(agent.start().ready().sds("ROOTCA").wait_for("ROOTCA"))

    assert served_leaf(agent) == leaf.certificate
    assert set(pki.certificates_in(roots)) == {leaf.root, extra}
