"""`meshpass fetch`."""

import json
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from envoy.extensions.transport_sockets.tls.v3.secret_pb2 import Secret
from envoy.service.discovery.v3.discovery_pb2 import DiscoveryResponse

from meshpass import Identity
from meshpass._internal import rpc
from meshpass._internal.xds.variants import SDS_SERVICE, SOTW
from tests.agent.identity.test_odd_certificates import in_latin_1
from tests.support import pki
from tests.support.programs import run


def fetch(*arguments, **options):
    return run("meshpass", "fetch", *arguments, **options)


def test_it_shows_and_writes_the_agents_identity_and_never_prints_the_key(world, istiod):
    agent = world.agent(istiod, OUTPUT_CERTS="certs").start().ready()
    output = world.folder / "new/folder"

    text = fetch(cwd=agent.folder)
    as_json = fetch("--socket", agent.socket, "--json", "--output", output)

    (root,) = pki.certificates_in(istiod.root_pem)
    leaf = pki.certificates_in((agent.folder / "certs/cert-chain.pem").read_bytes())[0]
    name = root.subject.rfc4514_string()
    expiry, root_expiry = (f"{item.not_valid_after_utc:%FT%TZ}" for item in (leaf, root))
    facts = json.loads(as_json.stdout)
    assert facts.pop("seconds_left") == pytest.approx(pki.DAY, abs=120)
    assert facts == {
        "id": pki.WEB,
        "issuer": name,
        "serial": f"{leaf.serial_number:x}",
        "expiry": expiry,
        "roots": [{"subject": name, "expiry": root_expiry}],
    }
    assert [line.partition(" (in ")[0] for line in text.stdout.splitlines()] == [
        f"id      {pki.WEB}",
        f"issuer  {name}",
        f"serial  {leaf.serial_number:x}",
        f"expiry  {expiry}",
        f"root    {name}, until {root_expiry}",
    ]
    assert [(result.returncode, result.stderr) for result in (text, as_json)] == [(0, "")] * 2
    for path in output.glob("*.pem"):
        assert stat.S_IMODE(path.stat().st_mode) == (0o600 if "key" in path.name else 0o644)
    with Identity.from_files(output) as written:
        assert (written.spiffe_id, written.expiry) == (pki.WEB, leaf.not_valid_after_utc)


def serve(world, leaf):
    """Another maker's SDS server, which names its files or sends text."""
    folder = leaf.write(world.folder / "served")
    own = {
        "certificate_chain": {"filename": str(folder / "cert-chain.pem")},
        "private_key": {"filename": str(folder / "key.pem")},
    }
    trusted = {"trusted_ca": {"inline_string": pki.pem_of(leaf.root).decode()}}
    secrets = (
        Secret(name="default", tls_certificate=own),
        Secret(name="ROOTCA", validation_context=trusted),
    )

    def respond(requests, _):
        for secret, _ in zip(secrets, requests, strict=False):
            response = DiscoveryResponse(resources=[{"value": secret.SerializeToString()}])
            yield response.SerializeToString()
        list(requests)  # a stream that the server ended would be reported

    server = grpc.server(ThreadPoolExecutor())
    method = grpc.stream_stream_rpc_method_handler(respond)
    rpc.add_service(server, SDS_SERVICE, {SOTW.sds_method: method})
    rpc.add_socket(server, world.folder / "sds", "TMPDIR")
    server.start()
    world.cleanup.callback(server.stop, None)
    return world.folder / "sds"


def test_an_expired_certificate_is_shown_and_not_written(world):
    socket = serve(world, pki.Authority().leaf(end=time.time() - 5))

    result = fetch("--socket", socket, "--output", world.folder / "out")

    assert result.returncode == 1
    assert "(EXPIRED)" in result.stdout
    assert "has expired, so no file was written" in result.stderr
    assert not (world.folder / "out").exists()


def test_a_certificates_text_cannot_steer_the_terminal(world):
    result = fetch("--socket", serve(world, pki.Authority().leaf("spiffe://a/\x1b[2J\nb")))

    assert result.stdout.startswith("id      spiffe://a/\\x1b[2J\\nb\n")


def test_an_issuer_with_a_latin_1_name_is_no_failure(world):
    old = pki.Authority()
    leaf = old.leaf()
    odd = pki.Leaf(leaf.key, [in_latin_1(leaf.certificate, old)], in_latin_1(old.root, old))

    result = fetch("--socket", serve(world, odd))

    assert (result.returncode, result.stderr) == (0, "")
    assert "issuer  (an unreadable name)\n" in result.stdout


def test_an_output_that_is_a_file_is_named_and_kept(world):
    (taken := world.folder / "taken").write_text("mine")

    result = fetch("--socket", serve(world, pki.Authority().leaf()), "--output", taken)

    assert result.returncode == 1
    assert result.stderr.endswith(f"{taken}: File exists. Check --output.\n")
    assert taken.read_text() == "mine"


def test_no_agent(world):
    result = fetch("--timeout", "300ms", cwd=world.folder)

    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == (
        f"meshpass: no certificate after 0.3 s: no agent answers at {world.folder}"
        "/var/run/secrets/workload-spiffe-uds/socket: No such file or directory\n"
    )


@pytest.mark.loopback
def test_a_bad_timeout_is_named():
    result = fetch("--timeout", "soon")

    assert result.returncode == 2
    assert "--timeout: 'soon'" in result.stderr
