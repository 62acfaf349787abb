"""What each request leaves in the log and in the metrics."""

import argparse
import json
import logging
from datetime import datetime

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from meshpass._internal import logs, rpc
from meshpass._proto.ca_pb2 import IstioCertificateRequest
from tests.support import pki
from tests.support.calls import bearer, refusal, sign
from tests.support.waiting import PATIENCE

UNAUTHENTICATED = "authentication_failure_count"
BAD_CSR = 'csr_sign_err_count{error="CSR_ERROR"}'
UNREADABLE = [BAD_CSR, "csr_parsing_err_count"]


@pytest.fixture(scope="module", params=["--log_as_json", "--log_output_level=default:error"])
def ca(request, shared_world):
    return shared_world.istiod(request.param).start().ready()


def fields_of(line):
    if line.startswith("{"):
        return json.loads(line)
    _, _, scope, _, *more = line.split("\t")
    return {"scope": scope, **(json.loads(*more) if more else {})}


def traces_of(ca, call):
    """What `call` returns, the one line that it logs, and the counters that it moves."""
    log, before = ca.log, ca.metrics()
    result = call()
    (line,) = map(fields_of, ca.log.removeprefix(log).splitlines())
    assert line["scope"] == "audit"
    moved = {
        name.removeprefix("citadel_server_"): value - before[name]
        for name, value in ca.metrics().items()
        if name.startswith("citadel_server_") and "expiry" not in name and value != before[name]
    }
    return result, line, moved


def message(**fields):
    fields = {"csr": pki.csr_for(pki.new_key())} | fields
    return IstioCertificateRequest(**fields).SerializeToString()


def send(ca, content, token):
    with ca.channel() as channel:
        call = channel.unary_unary(f"/{rpc.CA_SERVICE}/{rpc.CREATE_CERTIFICATE}")
        return call(content, PATIENCE, bearer(token))


def csr_with_exponent(exponent):
    sound = pki.new_rsa_key().private_numbers()
    p, q = sound.p, sound.q
    d = pow(exponent, -1, (p - 1) * (q - 1))
    public = rsa.RSAPublicNumbers(exponent, p * q)
    numbers = rsa.RSAPrivateNumbers(p, q, d, d % (p - 1), d % (q - 1), sound.iqmp, public)
    return pki.csr_for(numbers.private_key())


def test_an_ipv4_caller_has_its_own_address_on_a_port_that_takes_ipv6_too(world):
    istiod = world.istiod()
    istiod.command.append(f"--secureGRPCAddr=:{istiod.port}")

    sign(istiod.start().ready())

    assert '"address": "127.0.0.1"' in istiod.wait_for_log("issued a certificate")


def test_an_issuance_is_recorded(ca):
    token = ca.token()

    (leaf, root), line, moved = traces_of(ca, lambda: sign(ca, token))

    assert (line["event"], line["identity"], line["address"]) == ("issued", pki.WEB, "127.0.0.1")
    assert int(line["serial"], 16) == leaf.serial_number
    assert int(line["issuer_serial"], 16) == root.serial_number
    assert datetime.fromisoformat(line["expires"]) == leaf.not_valid_after_utc
    assert moved == {"csr_count": 1, "success_cert_issuance_count": 1}
    assert token not in ca.log


@pytest.mark.parametrize(
    ("content", "cause", "reason", "counters"),
    [
        (b"\xff\xff", "CSR_ERROR", "not an IstioCertificateRequest", UNREADABLE),
        (b"\x0a\x01\xff", "CSR_ERROR", "not an IstioCertificateRequest", UNREADABLE),
        (b"", "CSR_ERROR", "not a PEM", UNREADABLE),
        (message(csr="é" * 17_000), "CSR_ERROR", "limit of 32,768", [BAD_CSR]),
        (message(metadata={"a": "b" * 70_000}), "CSR_ERROR", "limit of 65,536", [BAD_CSR]),
        (message(csr=csr_with_exponent(2**61 - 1)), "CSR_ERROR", "exponent", [BAD_CSR]),
        (
            message(validity_duration=91 * pki.DAY),
            "TTL_ERROR",
            "MAX_WORKLOAD_CERT_TTL",
            ['csr_sign_err_count{error="TTL_ERROR"}'],
        ),
    ],
    ids=["garbled", "not UTF-8", "empty", "large CSR", "large request", "exponent", "lifetime"],
)
def test_a_bad_request_is_recorded(ca, content, cause, reason, counters):
    said, line, moved = traces_of(ca, lambda: refusal(send, ca, content, ca.token()))

    assert said == f"INVALID_ARGUMENT: {line['reason']}"
    assert reason in said
    assert (line["event"], line["identity"], line["cause"]) == ("refused", pki.WEB, cause)
    assert moved == dict.fromkeys(["csr_count", *counters], 1)


@pytest.mark.parametrize("token", [None, "not-a-token"])
def test_a_failed_authentication_is_recorded(ca, token):
    said, line, moved = traces_of(ca, lambda: refusal(send, ca, message(), token))

    assert said == f"UNAUTHENTICATED: {line['reason']}"
    assert (line["identity"], line["address"], line["code"]) == ("", "127.0.0.1", "UNAUTHENTICATED")
    assert moved == {"csr_count": 1, UNAUTHENTICATED: 1}


def test_an_impersonation_is_recorded_under_the_real_caller(ca):
    content = message(metadata={"ImpersonatedIdentity": "spiffe://cluster.local/ns/bank/sa/admin"})

    _, line, moved = traces_of(ca, lambda: refusal(send, ca, content, ca.token()))

    assert (line["identity"], line["cause"]) == (pki.WEB, "IMPERSONATION_ERROR")
    assert moved == {"csr_count": 1, UNAUTHENTICATED: 1}


@pytest.mark.parametrize("as_json", ["true", "false"])
def test_a_callers_text_stays_in_its_field(as_json, capsys, monkeypatch):
    text = 'a\t"}\n\x1b\x7f\u2028%s", "event": "issued'
    monkeypatch.setattr(logging.root, "handlers", [])
    logs.configure_logging(argparse.Namespace(log_as_json=as_json, log_output_level=""))

    logs.get_logger("audit").warning("no", extra=logs.with_fields(event="refused", reason=text))

    (line,) = capsys.readouterr().err.splitlines()
    assert line.replace("\t", "").isprintable()
    assert (fields_of(line)["event"], fields_of(line)["reason"]) == ("refused", text)
