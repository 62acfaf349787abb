"""Issuers that the operator supplies, and a control plane that leaves signing to another CA."""

import json
import shlex
import shutil
import ssl
import subprocess
import time

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import rsa

from meshpass._internal import rpc
from meshpass._internal.errors import MeshpassError
from meshpass._internal.xds.type_urls import CLUSTER, ROOT_BUNDLE
from meshpass._proto.root_bundle_pb2 import RootBundle
from meshpass_istiod.ca.keys.issuer_files import parse_issuer
from tests.support import pki, xds
from tests.support.mounts import WAYS, as_kubelet
from tests.support.ports import free_port
from tests.support.programs import save
from tests.support.web import traffic
from tests.support.world import Pair

pytestmark = pytest.mark.system  # these scenarios take long

ROOT = pki.Authority()


class Files:
    """An issuer in Istio's spelling, in the shape that the ways of mounting take."""

    def __init__(self, authority, *more_roots, **more):
        self.files = {
            "ca-cert.pem": pki.pem_of(authority.certificate),
            "ca-key.pem": pki.key_pem(authority.key),
            "cert-chain.pem": pki.pem_of(*authority.intermediates, authority.root),
            "root-cert.pem": pki.pem_of(authority.root, *more_roots),
        } | more

    write = pki.Leaf.write


def plugged(world, files, **variables):
    istiod = world.istiod(**variables)
    as_kubelet(istiod.folder / "etc/cacerts", files)
    return istiod


def replug(istiod, files):
    as_kubelet(istiod.folder / "etc/cacerts", files)


def issued_chain(world, istiod):
    agent = world.agent(istiod).start().ready()
    chain = pki.certificates_in(xds.chain_pem(agent.sds("default").wait_for("default")))
    agent.close()
    return chain


def parse(files):
    return parse_issuer(files, "cacerts", "cluster.local", time.time())


@pytest.mark.parametrize("key", ["rsa:3072", "ec -pkeyopt ec_paramgen_curve:P-384"])
def test_an_issuer_made_with_openssl_secures_real_traffic(world, key):
    istiod = world.istiod()
    (folder := istiod.folder / "etc/cacerts").mkdir(parents=True)
    # As in Istio's samples, the constraint is not critical. The key id is not the usual hash.
    (folder / "ca.ext").write_text("basicConstraints=CA:TRUE\nsubjectKeyIdentifier=0102030405\n")
    for command in (
        f"req -x509 -newkey {key} -nodes -keyout root.key -subj /CN=Root -out root-cert.pem",
        f"req -newkey {key} -nodes -keyout ca-key.pem -subj /O=Zoë/CN=Issuer -utf8 -out ca.csr",
        "x509 -req -in ca.csr -CA root-cert.pem -CAkey root.key -extfile ca.ext -text"
        " -out ca-cert.pem",
    ):
        subprocess.run(
            ["openssl", *shlex.split(command)], cwd=folder, check=True, capture_output=True
        )

    pair = Pair(world, istiod.start().ready()).start()

    assert pair.call().json["headers"]["x-forwarded-client-cert"].endswith(pki.WEB)
    assert istiod.root_pem == (folder / "root-cert.pem").read_bytes()
    assert not (istiod.state / "ca.json").exists()


def test_cert_managers_spelling_wins_and_may_hold_several_intermediates(world):
    issuer = pki.Authority(pki.Authority(ROOT), key=pki.new_rsa_key())
    managed = {
        "tls.crt": pki.pem_of(*issuer.intermediates),
        "tls.key": pki.key_pem(issuer.key),
        "ca.crt": pki.pem_of(ROOT.root),
    }

    istiod = plugged(world, Files(pki.Authority(), **managed)).start().ready()

    assert issued_chain(world, istiod)[1:] == issuer.intermediates
    assert istiod.root_pem == pki.pem_of(ROOT.root)


def test_a_chain_in_any_order_and_a_root_that_signs_for_itself_are_taken():
    issuer = pki.Authority(pki.Authority(ROOT))
    shuffled = pki.pem_of(ROOT.root, pki.Authority().root, *reversed(issuer.intermediates))

    assert parse(Files(issuer, **{"cert-chain.pem": shuffled}).files).path == (
        *issuer.intermediates,
        ROOT.root,
    )
    assert parse(Files(ROOT).files).intermediates == ()


LEAF = ROOT.leaf()
BAD = {
    "ca-key.pem is missing or empty": Files(ROOT, **{"ca-key.pem": b""}),
    "does not match": Files(ROOT, **{"ca-key.pem": pki.key_pem(pki.new_key())}),
    "is encrypted": Files(ROOT, **{"ca-key.pem": pki.key_pem(ROOT.key, password=b"x")}),
    "does not chain": Files(
        pki.Authority(ROOT), **{"root-cert.pem": pki.pem_of(pki.Authority().root)}
    ),
    "is not valid now": Files(pki.Authority(ROOT, end=time.time() - 9)),
    "no root that is valid now": Files(pki.Authority(pki.Authority(end=time.time() - 9))),
    "under 2048 bits": Files(pki.Authority(key=rsa.generate_private_key(65537, 1024))),
    "would be refused": Files(
        ROOT, **{"ca-cert.pem": pki.pem_of(LEAF.certificate), "ca-key.pem": pki.key_pem(LEAF.key)}
    ),
}


@pytest.mark.parametrize("reason", BAD)
def test_a_bad_set_is_named(reason):
    with pytest.raises(MeshpassError, match=reason):
        parse(BAD[reason].files)


def test_a_partial_set_stops_the_start_and_makes_no_root(world):
    istiod = world.istiod()
    save(istiod.folder / "etc/cacerts/root-cert.pem", pki.pem_of(ROOT.root))

    assert "etc/cacerts: ca-cert.pem and ca-key.pem" in istiod.refusal()
    assert not (istiod.state / "ca.json").exists()


def test_it_reloads_every_time_and_the_last_good_one_signs(world):
    istiod = world.istiod()
    folder = istiod.folder / "etc/cacerts"
    WAYS[0](folder, Files(pki.Authority(ROOT)))
    istiod.start().ready()

    for way in WAYS * 2:
        if way is as_kubelet:
            shutil.rmtree(folder)  # kubelet has a folder to itself
        way(folder, Files(issuer := pki.Authority(ROOT)))
        istiod.wait_for_log(f"signing as {issuer.name.rfc4514_string()},")
    WAYS[0](folder, BAD["does not match"])
    istiod.wait_for_log("the key in etc/cacerts/ca-key.pem does not match")

    assert issued_chain(world, istiod)[1] == issuer.certificate


def test_other_roots_need_the_multiroot_setting(world):
    istiod = plugged(world, Files(ROOT)).start().ready()

    replug(istiod, Files(ROOT, pki.Authority().root))

    istiod.wait_for_log("have changed. Set ISTIO_MULTIROOT_MESH=true")
    assert pki.certificates_in(istiod.root_pem) == [ROOT.root]


def test_a_mesh_moves_to_a_second_root_with_no_failed_request(world):
    old, new = pki.Authority(ROOT), pki.Authority(pki.Authority())
    istiod = plugged(world, Files(old), ISTIO_MULTIROOT_MESH="true").start().ready()
    vm = {
        "PROV_CERT": "vm",
        "OUTPUT_CERTS": "vm",
        "SECRET_TTL": "1m",
        "SECRET_GRACE_PERIOD_RATIO": 0.97,
    }
    pair = Pair(world, istiod, "TCP", **vm)
    agents = (pair.client, pair.server)
    for agent in agents:
        save(agent.folder / "vm/root-cert.pem", istiod.root_pem)
    pair.start()
    for agent in agents:
        agent.token_file.unlink()

    def all_hold(name, certificates):
        held = (pki.certificates_in((agent.folder / "vm" / name).read_bytes()) for agent in agents)
        return all(found[-len(certificates) :] == certificates for found in held)

    with traffic(pair.call) as replies:
        replug(istiod, Files(new))
        istiod.wait_for_log("drops the root in use")
        replug(istiod, Files(new, old.root))
        istiod.until(lambda: all_hold("cert-chain.pem", [new.certificate, new.root]))
        replug(istiod, Files(new))
        for agent in agents:
            agent.sds("ROOTCA").wait_for(
                "ROOTCA", lambda secret: xds.roots_pem(secret) == pki.pem_of(new.root)
            )
        renewals = pair.client.log.count("got a certificate")
        pair.client.wait_for_log("got a certificate", renewals + 1)

    assert {reply.status for reply in replies} == {200}


@pytest.mark.parametrize("fault", ["holds no PEM", "has no CRL that is signed by"])
def test_a_bad_crl_blocks_no_issuer(world, fault):
    first, second = pki.Authority(ROOT), pki.Authority(ROOT)
    crl = {"ca-crl.pem": b"junk" if "PEM" in fault else pki.pem_of(ROOT.crl())}
    istiod = plugged(world, Files(first, **crl)).start().ready()

    replug(istiod, Files(second, **crl))

    istiod.wait_for_log(f"signing as {second.name.rfc4514_string()},")
    assert fault in istiod.wait_for_log("keeping the last good CRLs")
    assert issued_chain(world, istiod)[1] == second.certificate


def test_extra_roots_are_sent_apart_follow_edits_and_authenticate_nobody(world):
    istiod, extra = world.istiod(), pki.Authority()
    save(mesh := istiod.folder / "etc/istio/config/mesh", "{}")
    stream = xds.Stream(
        istiod.start().ready().channel(), headers=[("authorization", f"Bearer {istiod.token()}")]
    )
    world.keep(stream).subscribe(ROOT_BUNDLE)
    stream.receive()

    save(mesh, json.dumps({"caCertificates": [{"pem": pki.pem_of(extra.root).decode()}]}))

    (bundle,) = xds.unpack(stream.receive(), RootBundle)
    assert set(bundle.ca_certificates_pem) == {
        istiod.root_pem.decode(),
        pki.pem_of(extra.root).decode(),
    }
    assert list(bundle.mesh_roots_pem) == [istiod.root_pem.decode()]
    files = extra.leaf().files
    outsider = world.keep(xds.Stream(istiod.channel(files["key.pem"], files["cert-chain.pem"])))
    outsider.subscribe(CLUSTER)
    assert outsider.ending().code() is grpc.StatusCode.UNAVAILABLE
    istiod.wait_for_log("refused a caller")


def mount_serving_certificate(istiod, authority):
    leaf, folder = authority.leaf("127.0.0.1"), istiod.folder / "var/run/secrets/istiod"
    save(folder / "tls/tls.key", leaf.files["key.pem"])
    save(folder / "tls/tls.crt", leaf.files["cert-chain.pem"])
    save(folder / "ca/root-cert.pem", leaf.files["root-cert.pem"])
    return leaf.certificate


def test_another_ca_signs_while_our_istiod_serves_discovery(world):
    ca, istiod = world.fake(pki.Authority(ROOT)), world.istiod(ENABLE_CA_SERVER="false")
    assert "needs a serving certificate" in istiod.refusal()
    mount_serving_certificate(istiod, ca.authority)

    ca.sign = lambda request, _: ca.authority.reply_to(
        request.csr, pki.uri_of(x509.load_pem_x509_csr(request.csr.encode()))
    )
    pair = Pair(world, istiod.start().ready(), CA_ADDR=ca.address).start()

    assert pair.call().json["headers"]["x-forwarded-client-cert"].endswith(pki.WEB)
    assert "UNIMPLEMENTED" in world.agent(istiod).start().unready("the CA at")
    renewed = mount_serving_certificate(istiod, ca.authority)
    istiod.until(
        lambda: (
            pki.certificates_in(ssl.get_server_certificate(("127.0.0.1", istiod.port))) == [renewed]
        )
    )


def test_plain_text_ads_is_served_only_when_asked_for_and_never_signs(world):
    address = f"127.0.0.1:{free_port()}"
    istiod = world.istiod(f"--grpcAddr={address}").start().ready()
    stream = world.keep(xds.Stream(channel := grpc.insecure_channel(address)))

    stream.subscribe(CLUSTER)

    assert stream.receive().type_url == CLUSTER
    assert "to anyone who can reach it" in istiod.log
    with pytest.raises(grpc.RpcError) as refusal:
        channel.unary_unary(f"/{rpc.CA_SERVICE}/{rpc.CREATE_CERTIFICATE}")(b"", timeout=10)
    assert refusal.value.code() is grpc.StatusCode.UNIMPLEMENTED
