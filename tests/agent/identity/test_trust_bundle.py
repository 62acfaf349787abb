"""Roots from discovery, and CRLs from files."""

import pytest

from meshpass._internal.xds.type_urls import ROOT_BUNDLE
from meshpass._proto.root_bundle_pb2 import RootBundle
from meshpass_agent.pki.trust import Bundle, Learned, Trust
from tests.support import pki, xds
from tests.support.programs import save


def send_bundle(stream, *, extra=(), mesh=()):
    """Returns the agent's answer."""
    extra, mesh = ([pki.pem_of(root).decode() for root in roots] for roots in (extra, mesh))
    bundle = RootBundle(ca_certificates_pem=extra + mesh, mesh_roots_pem=mesh)
    sent = stream.respond(ROOT_BUNDLE, {"roots": bundle})
    while (answer := stream.receive()).response_nonce != sent.nonce:
        pass
    return answer


def trusts(*roots):
    return lambda secret: set(pki.certificates_in(xds.roots_pem(secret))) == set(roots)


def test_a_bundle_reaches_sds_and_the_files_and_replaces_the_last(world, fake):
    agent = world.agent(fake, OUTPUT_CERTS="certs").start().ready()
    stream, discovery, own = agent.sds("ROOTCA"), fake.root_stream(), fake.authority.root

    for extra in (pki.Authority().root, pki.Authority().root):
        assert not send_bundle(discovery, extra=[extra, own]).HasField("error_detail")

        stream.wait_for("ROOTCA", trusts(own, extra))
        agent.until(
            lambda extra=extra: (
                pki.certificates_in((agent.folder / "certs/root-cert.pem").read_bytes())
                == [own, extra]
            )
        )


def test_a_bad_bundle_is_rejected_and_the_last_good_one_serves(world, fake):
    agent, extra = world.agent(fake).start().ready(), pki.Authority().root
    discovery = fake.root_stream()
    send_bundle(discovery, extra=[extra])

    discovery.respond(ROOT_BUNDLE, {"roots": RootBundle(ca_certificates_pem=["junk"])})

    assert "entry 1 holds no PEM" in discovery.receive().error_detail.message
    assert trusts(fake.authority.root, extra)(agent.sds("ROOTCA").wait_for("ROOTCA"))


def test_a_server_that_never_sends_a_bundle_is_no_fault(world, fake):
    agent = world.agent(fake).start()
    fake.root_stream()

    assert "\twarn\t" not in agent.ready().log


@pytest.mark.parametrize("on_a_vm", [False, True])
@pytest.mark.parametrize("marked", [False, True])
def test_only_a_marked_root_authenticates_the_control_plane_after_a_restart(
    world, fake, marked, on_a_vm
):
    other = pki.Authority()
    agent = world.agent(fake, **({"PROV_CERT": "vm", "OUTPUT_CERTS": "vm"} if on_a_vm else {}))
    save(agent.folder / "vm/root-cert.pem", fake.root_pem)
    agent.start().ready()
    roots = {"extra": [], "mesh": [fake.authority.root]}
    roots["mesh" if marked else "extra"].append(other.root)
    send_bundle(fake.root_stream(), **roots)
    body = pki.pem_of(other.root).splitlines()[2]
    for path in [agent.store / "roots.json", *([agent.folder / "vm/root-cert.pem"] * on_a_vm)]:
        agent.until(lambda path=path: path.exists() and body in path.read_bytes())
    agent.kill()
    fake.stop()
    successor = world.fake(other, port=fake.port)

    agent.start()

    if marked:
        assert agent.ready()
    else:
        agent.unready("is not trusted")
        assert not successor.calls


def test_a_root_that_leaves_the_marked_bundle_is_trusted_for_nothing():
    old, new = (pki.Authority().root,), (pki.Authority().root,)
    trust = Trust(Learned(from_ca=old))

    assert not trust.learn_bundle(Bundle(old, old))
    assert trust.learn_bundle(Bundle(old + new, old + new))
    assert trust.learn_bundle(Bundle(new, new))

    assert trust.for_workloads(old) == new
    assert trust.for_control_plane(old) == new


def test_a_crl_reaches_the_trust_bundle_and_the_files_and_no_others(world, fake):
    agent = world.agent(fake, OUTPUT_CERTS="certs").start().ready()
    unrelated = f"file-root:{agent.root_file}"
    stream, output = agent.sds("ROOTCA"), agent.folder / "certs/ca-crl.pem"

    for crl in (fake.authority.crl(), fake.authority.crl(fake.authority.leaf().certificate)):
        text = pki.pem_of(crl)
        save(agent.folder / "crl/ca-crl.pem", text)

        stream.wait_for(
            "ROOTCA", lambda s, text=text: s.validation_context.crl.inline_bytes == text
        )
        agent.until(lambda text=text: output.exists() and output.read_bytes() == text)

    assert not agent.sds(unrelated).wait_for(unrelated).validation_context.HasField("crl")
    save(agent.folder / "crl/ca-crl.pem", "")
    stream.wait_for("ROOTCA", lambda secret: not secret.validation_context.HasField("crl"))
    agent.until(lambda: not output.is_symlink())


def test_the_trust_bundle_is_withheld_while_the_only_crl_is_damaged(world, fake):
    agent = world.agent(fake)
    save(agent.folder / "crl/ca-crl.pem", pki.pem_of(fake.authority.crl())[:-40])

    agent.start().unready("no roots yet: crl/ca-crl.pem, line 1: the X509 CRL block has no END")

    assert list(agent.sds("default", "ROOTCA").secrets()) == ["default"]
