"""`meshpass-agent certs` gives files that grpcio takes with its default settings."""

import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from meshpass._internal.certificates import dns_names_of, expires_at
from meshpass._internal.credential import KeyPair
from tests.istiod.authn.test_oidc_issuers import CI, DEPLOY, MAIN, served
from tests.istiod.ca.server.grants import audit_of, istiod_with
from tests.support import pki
from tests.support.calls import refusal
from tests.support.joining import QUICK_KEY, join_token
from tests.support.programs import run, save
from tests.support.waiting import PATIENCE, until


@pytest.fixture(scope="module")
def ca(shared_world):
    settings = {"oidcIssuers": [served(shared_world, CI, DEPLOY)]}
    return istiod_with(shared_world, settings, MESHPASS_EXPIRED_RENEWAL_WINDOW="1h")


def certs_once(folder, **variables):
    flags = ("--once", "--token-file", folder / "token", "--output", folder / "certs")
    done = run("meshpass-agent", "certs", *flags, cwd=folder, variables=variables)
    assert done.returncode == 0, done.stderr
    return KeyPair.read(folder / "certs/cert-chain.pem", folder / "certs/key.pem").leaf


def create_token(ca, folder, account):
    identity = ("--namespace=shop", f"--service-account={account}", f"--dns={account}.shop.example")
    where = (f"--join={ca.address}", f"--state-dir={ca.state}", f"--output={folder / 'token'}")
    done = run("meshpass", "token", "create", *identity, *where)
    assert done.returncode == 0, done.stderr


def files_for(ca, folder, account):
    create_token(ca, folder, account)
    certs_once(folder)
    names = ("root-cert.pem", "key.pem", "cert-chain.pem")
    return [(folder / "certs" / name).read_bytes() for name in names]


def test_grpcio_verifies_the_name_and_sees_the_callers(world, ca):
    roots, *pair = files_for(ca, world.folder / "api", "api")
    client = grpc.ssl_channel_credentials(*files_for(ca, world.folder / "app", "app"))
    greet = grpc.unary_unary_rpc_method_handler(lambda _, call: b" ".join(call.peer_identities()))
    server = grpc.server(
        ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("a", {"b": greet})]
    )
    port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([pair], roots, True))
    server.start()
    world.cleanup.callback(server.stop, None)

    def call(name):
        """The authority stands in for DNS, and is the name that gRPC verifies."""
        options = [("grpc.default_authority", name)]
        with grpc.secure_channel(f"127.0.0.1:{port}", client, options) as channel:
            return channel.unary_unary("/a/b")(b"", timeout=PATIENCE)

    assert call("api.shop.example") == b"spiffe://cluster.local/ns/shop/sa/app app.shop.example"
    assert refusal(call, "db.shop.example").startswith("UNAVAILABLE")


def test_a_ci_job_gets_a_short_certificate_with_its_own_token(world, ca):
    save(world.folder / "token", CI.token(**MAIN))

    leaf = certs_once(world.folder, CA_ADDR=ca.address, CA_ROOT_CA=str(ca.state / "root-cert.pem"))

    assert pki.uri_of(leaf) == "spiffe://cluster.local/ns/shop/sa/deploy"
    assert expires_at(leaf) == pytest.approx(time.time() + 900, abs=30)


def test_a_machine_that_joined_comes_back_after_its_certificate_expired(world, ca):
    _, without = folders = world.folder / "with-token", world.folder / "without"
    for folder in folders:
        save(folder / "token", join_token(ca, dns_names=("db.shop.example",)))
    old = {folder: certs_once(folder, SECRET_TTL="2s", **QUICK_KEY) for folder in folders}
    (without / "token").unlink()
    until(lambda: time.time() > max(map(expires_at, old.values())), "the certificates to expire")

    for folder in folders:
        new = certs_once(folder, **QUICK_KEY)

        assert dns_names_of(new) == ["db.shop.example"]
        assert audit_of(ca, new)["expired_serial"] == f"{old[folder].serial_number:x}"
