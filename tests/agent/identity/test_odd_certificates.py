"""Certificates that load, and whose fields then prove hard to read."""

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding

from tests.agent.identity.test_trust_bundle import send_bundle
from tests.support import pki
from tests.support.programs import save


def edited(certificate, authority, old, new):
    """With other bytes of the same length, and signed again."""
    body = certificate.tbs_certificate_bytes
    assert old in body
    changed, signature = body.replace(old, new), b""
    while len(signature) != len(certificate.signature):
        signature = authority.key.sign(changed, ec.ECDSA(hashes.SHA256()))
    der = certificate.public_bytes(Encoding.DER).replace(body, changed)
    return x509.load_der_x509_certificate(der.replace(certificate.signature, signature))


def in_latin_1(certificate, authority):
    """The authority's name as a T61String, as old CAs wrote it."""
    name = authority.name.public_bytes()
    return edited(certificate, authority, name, name[:11] + bytes([20, name[12], 0xC9]) + name[14:])


def test_a_reply_whose_date_cannot_be_read_is_refused(world, fake):
    def sign(request, _):
        leaf, root = fake.authority.reply_to(request.csr, end=2_900_000_000)
        leaf = edited(pki.certificates_in(leaf)[0], fake.authority, b"\x0f2061", b"\x0f0000")
        return [pki.pem_of(leaf).decode(), root]

    fake.sign = sign
    agent = world.agent(fake).start()

    agent.unready("refused the CA's certificate: .* block is damaged")
    fake.sign = fake.sign_honestly
    agent.ready()


def test_a_root_with_a_latin_1_name_leaves_the_metrics_whole(world, fake):
    agent, old = world.agent(fake).start().ready(), pki.Authority()

    send_bundle(fake.root_stream(), extra=[in_latin_1(old.root, old)])

    assert agent.metrics()['istio_agent_credential_expiry_seconds{part="root"}'] > 900 * pki.DAY


def test_a_root_with_a_negative_serial_number_puts_no_stray_line_in_the_log(world, fake, recwarn):
    agent, old = world.agent(fake), pki.Authority()
    serial = old.root.serial_number.to_bytes(20).lstrip(b"\0")
    head = old.root.tbs_certificate_bytes.partition(serial)[0]
    first = head[-1:] + serial if head.endswith(b"\0") else serial
    odd = edited(old.root, old, first, b"\x80" + first[1:])
    save(agent.root_file, fake.root_pem + pki.pem_of(odd))

    assert "serial number" in str(recwarn.pop().message)
    assert "serial number" not in agent.start().ready().log


def test_a_chain_with_a_latin_1_name_serves_from_the_ca_and_from_files(world, fake):
    old = pki.Authority()
    root, leaf = in_latin_1(old.root, old), old.leaf()

    def sign(request, _):
        (issued,) = pki.certificates_in(old.reply_to(request.csr)[0])
        return [pki.pem_of(item).decode() for item in (in_latin_1(issued, old), root)]

    fake.sign = sign
    signed, mounted = world.agent(fake), world.agent(fake)
    chain = [in_latin_1(leaf.certificate, old)]
    pki.Leaf(leaf.key, chain, root).write(mounted.folder / "etc/certs")

    for agent in (signed, mounted):
        left = agent.start().ready().metrics()
        assert left['istio_agent_cert_expiry_seconds{resource_name="default"}'] > 0
