"""In the Python API, nothing in one trust domain's bundle affects another domain's peers."""

import asyncio
import ssl

import pytest
from cryptography import x509

from meshpass import Identity
from tests.istiod.ca.federation.domains import accepts, showing
from tests.support import pki

OURS, THEIRS, PARTNER = (pki.Authority(pki.Authority()) for _ in range(3))
OUR_OTHER = pki.Authority()
OUR_OTHER_ISSUER = pki.Authority(OUR_OTHER)
BILLING = "spiffe://m.test/billing"
HONEST = {BILLING: THEIRS.leaf(BILLING), pki.WEB: OUR_OTHER_ISSUER.leaf(pki.WEB)}


def lookalike_of(real):
    """Returns a CA with the name and the key id of `real`, but with the partner's key."""
    builder = x509.CertificateBuilder(
        real.subject,
        real.subject,
        PARTNER.key.public_key(),
        x509.random_serial_number(),
        real.not_valid_before_utc,
        real.not_valid_after_utc,
    )
    for item in real.extensions:
        if item.oid != x509.OID_AUTHORITY_KEY_IDENTIFIER:
            builder = builder.add_extension(item.value, item.critical)
    return builder.sign(PARTNER.key, real.signature_hash_algorithm)


PUBLISHED = {
    "a lookalike of their root": lookalike_of(THEIRS.root),
    "a lookalike of their intermediate": lookalike_of(THEIRS.certificate),
    "their intermediate itself": THEIRS.certificate,
    "a lookalike of another intermediate of ours": lookalike_of(OUR_OTHER_ISSUER.certificate),
}


def identity_with(folder, partner, published):
    OURS.leaf().write(folder)
    (folder / "root-cert.pem").write_bytes(pki.pem_of(OURS.root, OUR_OTHER.root))
    (folder / "federated-m.test.pem").write_bytes(pki.pem_of(THEIRS.root))
    (folder / f"federated-{partner}.pem").write_bytes(pki.pem_of(PARTNER.root, published))
    return Identity.from_files(folder)


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
@pytest.mark.parametrize("published", PUBLISHED)
def test_a_partners_bundle_gets_no_other_domains_peer_refused(tmp_path, published, version):
    for partner in ("a.test", "z.test"):  # roots are loaded in the order of their domains
        with identity_with(tmp_path / partner, partner, PUBLISHED[published]) as identity:
            honest = [*HONEST.values(), PARTNER.leaf(f"spiffe://{partner}/web")]
            forged = [*map(PARTNER.leaf, HONEST), PARTNER.leaf("no-id.test")]

            for context in (
                identity.server_context(allow=bool),
                identity.client_context(expect=bool),
            ):
                context.maximum_version = version
                assert [accepts(context, leaf) for leaf in honest] == [True] * 3
                assert [accepts(context, leaf) for leaf in forged] == [False] * 3


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
async def test_an_asyncio_server_agrees_on_alpn_and_names_a_foreign_caller(tmp_path, version):
    with identity_with(tmp_path, "a.test", lookalike_of(THEIRS.root)) as identity:

        async def answer(_, writer):
            protocol = writer.get_extra_info("ssl_object").selected_alpn_protocol()
            writer.write(f"{identity.peer_of(writer)} {protocol}".encode())
            writer.close()

        server, client = identity.server_context(allow=BILLING), showing(HONEST[BILLING])
        for context in (server, client):
            context.set_alpn_protocols(["h2"])
            context.maximum_version = version
        async with await asyncio.start_server(answer, "127.0.0.1", 0, ssl=server) as listening:
            address = listening.sockets[0].getsockname()
            reader, writer = await asyncio.open_connection(*address, ssl=client)
            assert await reader.read() == f"{BILLING} h2".encode()
            writer.close()
