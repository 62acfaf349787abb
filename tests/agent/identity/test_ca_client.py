"""Getting a certificate from the CA, and what happens when the CA misbehaves."""

import threading
import time

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from tests.support import pki, xds
from tests.support.fake_control_plane import hang
from tests.support.programs import ALWAYS_RENEWING, save

FAILED = 'istio_agent_num_failed_outgoing_requests{request_type="csr"}'


def leaf_of(secret):
    return pki.certificates_in(xds.chain_pem(secret))[0]


def test_one_csr_serves_both_names_and_the_files(world, fake):
    agent = world.agent(fake, OUTPUT_CERTS="certs").start().ready()
    stream = agent.sds("default", "ROOTCA")

    identity, roots = stream.wait_for("default"), stream.wait_for("ROOTCA")

    assert len(fake.calls) == 1
    assert pki.uri_of(leaf_of(identity)) == pki.WEB
    assert xds.roots_pem(roots) == fake.root_pem
    as_pkcs8 = pki.key_pem(pki.key_in(xds.private_key_pem(identity)))
    assert (agent.folder / "certs/key.pem").read_bytes() == as_pkcs8
    chain = xds.chain_pem(identity) + fake.root_pem  # Envoy has no use for the root
    assert (agent.folder / "certs/cert-chain.pem").read_bytes() == chain
    assert (agent.folder / "certs/root-cert.pem").read_bytes() == fake.root_pem


@pytest.mark.parametrize(
    ("variables", "kind", "bits", "label"),
    [
        ({"ECC_SIGNATURE_ALGORITHM": None}, rsa.RSAPrivateKey, 2048, b"RSA PRIVATE"),
        (
            {"ECC_SIGNATURE_ALGORITHM": None, "WORKLOAD_RSA_KEY_SIZE": 3072, "PKCS8_KEY": "true"},
            rsa.RSAPrivateKey,
            3072,
            b"PRIVATE",
        ),
        ({}, ec.EllipticCurvePrivateKey, 256, b"EC PRIVATE"),
        ({"ECC_CURVE": "P384"}, ec.EllipticCurvePrivateKey, 384, b"EC PRIVATE"),
    ],
)
def test_the_key_follows_the_settings(world, fake, variables, kind, bits, label):
    agent = world.agent(fake, **variables).start().serving()

    key_pem = xds.private_key_pem(agent.sds("default").wait_for("default"))

    assert key_pem.startswith(b"-----BEGIN %s KEY-----" % label)
    assert isinstance(pki.key_in(key_pem), kind)
    assert pki.key_in(key_pem).key_size == bits


def test_the_request_carries_the_settings(world, fake):
    world.agent(
        fake,
        SECRET_TTL="1h30m",
        ISTIO_META_CLUSTER_ID="east",
        ISTIO_META_CERT_SIGNER="vault",
        CA_HEADER_X_Team="blue",
        XDS_HEADER_X_Other="green",
    ).start().ready()

    request, headers = fake.calls[0]

    assert request.validity_duration == 5400
    assert request.metadata["CertSigner"] == "vault"
    assert pki.uri_of(x509.load_pem_x509_csr(request.csr.encode())) == pki.WEB
    assert (headers["clusterid"], headers["x_team"]) == ("east", "blue")
    assert "x_other" not in headers
    assert fake.root_stream().headers["x_other"] == "green"


def test_each_renewal_has_a_new_key_and_the_token_of_that_moment(world, fake):
    agent = world.agent(fake, SECRET_TTL="2s").start().ready()
    stream = agent.sds("default")
    first = stream.wait_for("default")

    save(agent.token_file, "\ufeff  not.a jwt\r\n")
    agent.until(lambda: fake.calls[-1].headers["authorization"] == "Bearer not.a jwt")

    second = stream.wait_for("default", lambda secret: secret != first)
    assert fake.calls[0].headers["authorization"] == "Bearer token-of-shop-web"
    assert xds.private_key_pem(second) != xds.private_key_pem(first)


def test_the_ca_may_have_its_own_address_and_root(world, fake):
    ca = world.fake()
    agent = world.agent(fake, CA_ADDR=ca.address, CA_ROOT_CA="ca-root.pem")
    save(agent.folder / "ca-root.pem", ca.root_pem)

    roots = agent.start().serving().sds("ROOTCA").wait_for("ROOTCA")

    assert xds.roots_pem(roots) == ca.root_pem
    assert not fake.calls


def test_a_custom_provider_takes_the_root_from_etc_certs(world, fake):
    agent = world.agent(fake, PILOT_CERT_PROVIDER="custom")
    agent.root_file.unlink()
    save(agent.folder / "etc/certs/root-cert.pem", fake.root_pem)

    agent.start().ready()

    assert len(fake.calls) == 1


def test_a_server_under_another_name_needs_istiod_san(world):
    fake = world.fake(names=["istiod.example"])
    agent = world.agent(fake).start()
    agent.unready("set ISTIOD_SAN")
    agent.stop()

    agent.variables["ISTIOD_SAN"] = "istiod.example"

    assert agent.start().ready()
    assert len(fake.calls) == 1


def test_an_untrusted_server_never_sees_the_token_until_its_root_is_configured(world, fake):
    agent = world.agent(fake)
    save(agent.root_file, pki.pem_of(pki.Authority().root))

    agent.start().unready("is not trusted: it does not chain to var/run/secrets/istio/root-cert")
    assert not fake.calls

    save(agent.root_file, fake.root_pem)
    agent.ready()


def test_a_valid_certificate_serves_new_subscribers_through_an_outage(world, fake):
    agent = world.agent(fake, **ALWAYS_RENEWING).start().ready()
    old = agent.sds("default")
    fake.refuse()
    agent.until(lambda: agent.metrics()[FAILED] >= 2, "two failed renewals")

    served = agent.sds("default").wait_for("default")

    assert old.wait_for("default", lambda secret: secret == served)
    assert agent.readiness().status == 200
    assert agent.log.count("cannot get a certificate") == 1


def test_readiness_fails_while_the_certificate_is_expired_and_recovers(world, fake):
    agent = world.agent(fake, SECRET_TTL="2s").start().ready()

    fake.refuse()
    agent.unready("the certificate expired at .*: the CA at .*UNAVAILABLE: the CA is down")
    assert agent.metrics()['istio_agent_cert_expiry_seconds{resource_name="default"}'] <= 0

    fake.sign = fake.sign_honestly
    agent.ready()


def test_a_silent_ca_is_asked_again_while_its_first_call_still_hangs(world, fake):
    deadlines, first_ended = [], threading.Event()

    def silent_once(request, context):
        deadlines.append(context.time_remaining())
        if len(deadlines) > 1:
            assert not first_ended.is_set()
            return fake.sign_honestly(request, context)
        hang(request, context)
        return first_ended.set()

    fake.sign = silent_once
    world.agent(fake).start().ready()

    assert len(deadlines) == 2
    assert max(deadlines) <= 10.1  # gRPC rounds a deadline up on the wire


def test_a_ca_that_starts_late_is_found(world, fake):
    fake.stop()
    agent = world.agent(fake).start()
    agent.unready("there is no certificate yet: the CA at .*UNAVAILABLE")
    waiting = agent.sds("default")

    fake.start()

    assert pki.uri_of(leaf_of(waiting.wait_for("default"))) == pki.WEB


def test_a_reply_for_another_key_is_never_served(world, fake):
    fake.sign = lambda *_: fake.authority.reply_to(pki.csr_for(pki.new_key()))
    agent = world.agent(fake, OUTPUT_CERTS="certs").start()
    agent.unready("refused the CA's certificate: it is for another key")
    waiting = agent.sds("default")
    assert not (agent.folder / "certs/key.pem").exists()

    fake.sign = fake.sign_honestly

    secret = waiting.secrets()["default"]
    assert leaf_of(secret).public_key() == pki.key_in(xds.private_key_pem(secret)).public_key()


def test_a_refused_token_is_described_and_never_shown(world, istiod):
    token = istiod.token(lifetime=-30)
    agent = world.agent(istiod)
    save(agent.token_file, token)

    reason = agent.start().unready("refused the agent")

    assert "the token in var/run/secrets/tokens/istio-token has the audience istio-ca" in reason
    assert "and expired at 20" in reason
    for part in token.split("."):
        assert part not in reason + agent.log + istiod.log


def test_a_server_that_quotes_the_token_does_not_get_it_logged(world, fake):
    fake.refuse(grpc.StatusCode.UNAUTHENTICATED, "bad token token-of-shop-web")
    agent = world.agent(fake).start()

    reason = agent.unready("bad token <token>")

    assert "token-of-shop-web" not in reason + agent.log


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), ("\n", "is empty"), ("one\ntwo", "as one line of ASCII")],
)
def test_an_unusable_token_file_is_named(world, istiod, content, cause):
    agent = world.agent(istiod)
    agent.token_file.unlink()
    if content:
        save(agent.token_file, content)

    assert cause in agent.start().unready("no token was sent: .*tokens/istio-token")


def test_skew_against_the_servers_certificate_is_given_in_seconds(world):
    fake = world.fake(start=time.time() + 3660)

    reason = world.agent(fake).start().unready("clock skew")

    assert "not valid for another 36" in reason


def test_the_seconds_left_are_exported_for_each_part(world, istiod):
    now = time.time()
    root = pki.Authority(end=now + 9000)
    fake = world.fake(pki.Authority(root, end=now + 7000))
    agent = world.agent(fake, SECRET_TTL="5000s")
    save(agent.token_file, istiod.token(lifetime=3000))

    metrics = agent.start().ready().metrics()

    for part, left in {"token": 3000, "leaf": 5000, "issuer": 7000, "root": 9000}.items():
        name = f'istio_agent_credential_expiry_seconds{{part="{part}"}}'
        assert metrics[name] == pytest.approx(left, abs=100)
    assert metrics['istio_agent_outgoing_latency{request_type="csr"}'] > 0
    assert metrics['istio_agent_num_outgoing_retries{request_type="csr"}'] == 0
