import socket

import pytest

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.config.mesh_config import parse_mesh_config
from tests.istiod.calls import sign
from tests.support import pki
from tests.support.programs import save


@pytest.mark.parametrize(
    ("flag", "reason"),
    [
        ("--nonsense", "unrecognized arguments: --nonsense"),
        ("--httpAddr=8080", "--httpAddr: '8080': expected host:port"),
        ("--state-dir=", "--state-dir: the path is empty"),
        ("--state-dir=output.log/state", "Check --state-dir"),
        ("--configDir=absent", "fix --configDir"),
        ("--meshConfig=absent", "cannot read absent"),
        ("--log_output_level=loud", "unknown level 'loud'"),
    ],
)
def test_a_bad_flag_is_one_message_and_makes_no_root(world, flag, reason):
    istiod = world.istiod(flag)
    (istiod.folder / "output.log").touch()

    assert reason in istiod.refusal()
    assert not istiod.state.exists()


def test_a_port_in_use_is_one_message_and_makes_no_root(world):
    istiod = world.istiod()

    with socket.create_server(("127.0.0.1", istiod.http_port)):
        message = istiod.refusal()

    assert f"port {istiod.http_port} is already in use" in message
    assert "--httpAddr" in message
    assert not istiod.state.exists()


def test_the_default_mesh_file_sets_the_trust_domain_and_sigterm_stops_cleanly(world):
    istiod = world.istiod()
    save(istiod.folder / "etc/istio/config/mesh", "\ufefftrust_domain: example.org\r\nother: 1\r\n")
    istiod.start().ready()

    assert pki.uri_of(sign(istiod)[0]) == "spiffe://example.org/ns/shop/sa/web"
    assert "other is not supported" in istiod.log
    istiod.stop()
    assert istiod.exit_status() == 0


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("TrustDomain: example.org", "TrustDomain is misspelled"),
        ("defaultConfig: {trustDomain: example.org}", "trustDomain is under defaultConfig"),
        ("trustDomain: spiffe://example.org", "expected a trust domain"),
        ("", "is empty"),
        ("trustDomain=example.org", "must be one YAML mapping"),
    ],
)
def test_a_mistyped_mesh_file_is_refused(text, reason):
    with pytest.raises(MeshpassError, match=reason):
        parse_mesh_config(text, "mesh")
