"""The small parsers give the right value or their own refusal."""

import base64
import re
from contextlib import suppress
from fractions import Fraction

import dns.edns
import dns.message
import dns.tsig
import pytest
import spiffe
from dns.rcode import Rcode
from envoy.service.discovery.v3.discovery_pb2 import DeltaDiscoveryResponse, DiscoveryResponse
from google.protobuf.message import DecodeError
from hypothesis import given
from hypothesis import strategies as st

from meshpass._internal import pem
from meshpass._internal.certificates import spiffe_id_of
from meshpass._internal.credential import KeyPair
from meshpass._internal.durations import parse_duration
from meshpass._internal.errors import MeshpassError
from meshpass._internal.spiffe_id import SpiffeId
from meshpass._proto.ca_pb2 import IstioCertificateRequest
from meshpass_agent.dns.messages import BadQueryError, Query
from meshpass_agent.dns.names import NameMatch
from meshpass_agent.xds_proxy.conversation import _header_of
from meshpass_istiod.ca.keys.issuer_files import parse_issuer
from meshpass_istiod.ca.server.csr_validation import Lifetimes, proven_key, read_request
from meshpass_istiod.ca.server.refusals import RefusalError
from meshpass_istiod.replicas.report import CertificateFacts
from tests.agent.identity.test_odd_certificates import edited, in_latin_1
from tests.bad_input.mutations import damaged, examples
from tests.support import pki

# The library remarks on some odd certificates, and reads them.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

AUTHORITY = pki.Authority()
LEAF = AUTHORITY.leaf()
FILES = LEAF.files
UNITS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}
HEADER = {"type_url": "type.googleapis.com/a", "nonce": "7"}


def damaged_pem(text):
    """In its text or, as that seldom gets far, in the DER inside."""
    first, *body, last = text.splitlines()
    inside = damaged(base64.b64decode(b"".join(body)))
    return damaged(text) | inside.map(lambda der: first + b"\n" + base64.encodebytes(der) + last)


@examples(100)
@given(
    damaged(
        DiscoveryResponse(
            version_info="1", resources=[{"value": b"a"}], **HEADER
        ).SerializeToString(),
        DeltaDiscoveryResponse(removed_resources=["a"], **HEADER).SerializeToString() * 2,
    )
)
def test_the_relay_reads_the_header_that_a_whole_parse_gives(payload):
    header = None
    with suppress(DecodeError):
        header = _header_of(payload)
    for variant in (DiscoveryResponse, DeltaDiscoveryResponse):
        with suppress(DecodeError):
            whole = variant.FromString(payload)
            assert header == (whole.type_url, whole.nonce)


@examples(50)
@given(damaged_pem(FILES["cert-chain.pem"]))
def test_a_chain_is_read_or_refused(content):
    with suppress(MeshpassError):
        pair = KeyPair.parse(content, FILES["key.pem"], "chain", "key")
        assert pem.parse_certificates(pem.encode(pair.chain), "again") == pair.chain
        assert pair.expiry <= pair.leaf.not_valid_after_utc.timestamp()
        assert str(spiffe_id_of(pair.leaf)) == pki.uri_of(pair.leaf)


@examples(50)
@given(damaged_pem(FILES["key.pem"]), damaged_pem(pki.pem_of(AUTHORITY.crl(LEAF.certificate))))
def test_a_key_or_a_crl_is_read_or_refused_and_no_key_is_quoted(key, crl):
    try:
        assert pem.encode_key(pem.parse_key(key, "key.pem"))
    except MeshpassError as error:
        assert not re.search("[A-Za-z0-9+/]{41}", str(error))
    with suppress(MeshpassError):
        assert pem.encode(pem.parse_crls(crl, "crl.pem"))


@examples(50)
@given(damaged_pem(FILES["root-cert.pem"]))
def test_a_supplied_issuer_is_used_or_refused(root):
    files = {"ca-cert.pem": root, "root-cert.pem": root, "ca-key.pem": pki.key_pem(AUTHORITY.key)}
    now = LEAF.certificate.not_valid_before_utc.timestamp() + 120
    with suppress(MeshpassError):
        issuer = parse_issuer(files, "cacerts", "cluster.local", now)
        assert issuer.certificate.public_key() == AUTHORITY.key.public_key()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"\x55\x04\x03\x0c", b"\x55\x04\x03\x03"),  # a name that is a bit string
        (b"\x06\x03\x55\x1d\x0f", b"\x06\x03\x55\x1d\x0e"),  # an extension, twice
    ],
)
def test_an_issuer_with_a_field_that_cannot_be_read_is_refused_by_name(old, new):
    root = pki.pem_of(edited(AUTHORITY.root, AUTHORITY, old, new))
    files = {"ca-cert.pem": root, "root-cert.pem": root, "ca-key.pem": pki.key_pem(AUTHORITY.key)}
    with pytest.raises(MeshpassError, match=r"cacerts/ca-cert\.pem has an unreadable name"):
        parse_issuer(files, "cacerts", "cluster.local", 0)


def test_a_root_with_a_latin_1_name_has_a_place_in_the_status():
    facts = CertificateFacts.of(in_latin_1(AUTHORITY.root, AUTHORITY))
    assert facts.subject == "(an unreadable name)"


@examples(50)
@given(damaged_pem(pki.csr_for(LEAF.key).encode()))
def test_a_damaged_csr_proves_no_other_key(csr):
    request = IstioCertificateRequest(csr=csr.decode(errors="replace")).SerializeToString()
    with suppress(RefusalError):
        assert proven_key(read_request(request, Lifetimes(1, 1)).csr) == LEAF.key.public_key()


@examples(50)
@given(
    st.lists(st.tuples(st.integers(0, 10**8), st.sampled_from(list(UNITS))), min_size=1, max_size=9)
)
def test_a_duration_is_the_sum_of_its_terms(terms):
    text = "".join(f"{count // 1000}.{count % 1000:03}{unit}" for count, unit in terms)
    exact = sum(Fraction(count, 1000) * UNITS[unit] for count, unit in terms) / 10**9
    assert parse_duration(text) == pytest.approx(float(exact), rel=1e-12)


@examples(50)
@given(damaged(b"1h30m", b".5s", "1.µs".encode()))
def test_a_damaged_duration_is_in_range_or_refused(content):
    try:
        assert 0 <= parse_duration(content.decode(errors="replace")) <= 2**63 / 1e9
    except ValueError as error:
        assert str(error).startswith("expected a duration")


@examples(100)
@given(damaged(b"spiffe://a.b/ns/c/sa/d", b"spiffe://a/ns/.c/sa/..d"))
def test_an_identity_that_we_take_is_the_same_to_spiffes_own_library(content):
    try:
        ours = SpiffeId.parse(text := content.decode(errors="replace"))
    except ValueError:
        return
    assert str(ours) == text
    assert spiffe.SpiffeId(text).path == f"/ns/{ours.namespace}/sa/{ours.service_account}"


def queries():
    options = [dns.edns.ECSOption("10.0.0.0", 24), dns.edns.EDEOption(1, "a")]
    for name in ("api.shop.svc.", ".".join(["a" * 62] * 4)):
        yield dns.message.make_query(name, "A", id=7, use_edns=0, options=options, pad=64).to_wire()
    signed = dns.message.make_query("api.shop.svc.", "AAAA", id=7)
    signed.use_tsig(dns.tsig.Key("key", b"secret"))
    yield signed.to_wire()


@examples(100)
@given(damaged(*queries()), st.booleans())
def test_each_reply_to_a_dns_query_is_whole_and_fits(wire, over_tcp):
    try:
        query = Query.parse(wire, over_tcp=over_tcp)
    except BadQueryError as error:
        assert error.reply is None or error.reply[:2] == wire[:2]
        return
    replies = [query.failure(Rcode.SERVFAIL), query.fitted(wire[:2] + b"\x80" + bytes(70_000))]
    if query.wants_addresses:
        replies.append(query.answer(NameMatch((bytes(4), bytes(16)) * 40, query.name.count("."))))
    assert all(len(reply) <= query.room and query.is_answered_by(reply) for reply in replies)
