"""A part of a file that would be dropped is named."""

import pytest
import yaml

from meshpass._internal.errors import MeshpassError
from meshpass._internal.sidecar.proxy_config import merge
from meshpass._internal.yaml_text import parse_mapping
from meshpass_istiod.config.destination_rule.spec import DestinationRule
from meshpass_istiod.config.mesh.settings import parse_mesh_config
from tests.agent.doctor.rig import doctor
from tests.istiod.check.checking import istiod, lines, mesh_map
from tests.istiod.sources.test_saved_files import entry, load, resource
from tests.support import pki
from tests.support.programs import save

TRUSTED = b"-----BEGIN TRUSTED CERTIFICATE-----\nAAAA\n-----END TRUSTED CERTIFICATE-----\n"


def rule(policy):
    return resource("DestinationRule", f"{{host: ledger.test, trafficPolicy: {policy}}}")


@pytest.mark.parametrize(
    ("policy", "named"),
    [
        ("{tls: {SIMPLE}}", "SIMPLE"),
        ("{tls: {mode: }}", "mode"),
        ("{tls: {mode: SIMPLE, MUTUAL}}", "MUTUAL"),
        ("{portLevelSettings: [{port: {number: 80}, tls: {SIMPLE}}]}", "SIMPLE"),
    ],
)
def test_a_bare_key_is_an_error_and_allows_no_plain_text(policy, named, tmp_path):
    config, said, checked = load(tmp_path, {"a.yaml": entry(), "b.yaml": rule(policy)})

    assert checked.exit_code == 3
    assert f"tls.{named}" in said
    assert not config.all(DestinationRule)[0].spec.traffic_policy.tls.is_usable


def test_a_known_field_with_no_value_is_unset(tmp_path):
    files = {"a.yaml": entry(), "b.yaml": rule("{tls: {mode: SIMPLE, sni: }, loadBalancer: }")}

    _, said, checked = load(tmp_path, files)

    assert (said, checked.exit_code) == ("", 0)


def test_a_bare_key_does_not_undo_a_restriction_of_the_mesh():
    with pytest.raises(MeshpassError, match=r"outboundTrafficPolicy\.REGISTRY_ONLY"):
        parse_mesh_config("outboundTrafficPolicy: {REGISTRY_ONLY}", "mesh")


@pytest.mark.parametrize("text", ["proxyMetadata: {A:s3cret}", "proxyMetadata: {A=s3cret}"])
def test_a_variable_with_no_space_is_an_error(text):
    with pytest.raises(MeshpassError, match="proxyMetadata in the file: A has no value") as caught:
        merge(("the file", parse_mapping(text, "the file")))

    assert "s3cret" not in str(caught.value)
    assert "A has no value" in str(lines(istiod(), mesh_map(defaultConfig=yaml.safe_load(text))))


def test_the_finding_for_an_empty_file_has_a_subject(tmp_path):
    assert "the file is empty" in load(tmp_path, {"a.yaml": entry(), "b.yaml": ""})[2].stdout


def test_check_names_a_skipped_block():
    bundle = TRUSTED + pki.pem_of(pki.Authority().root)

    (line,) = lines(istiod(), mesh_map(caCertificates=[{"pem": bundle.decode()}]))

    assert "caCertificates" in line
    assert "a TRUSTED CERTIFICATE block on line 1" in line


def test_doctor_names_a_skipped_block(world):
    agent = world.agent(world.fake())
    roots = agent.folder / "var/run/secrets/istio/root-cert.pem"
    save(roots, TRUSTED + roots.read_bytes())

    said = doctor(agent).said("warn", "key")

    assert "root-cert.pem" in said
    assert "a TRUSTED CERTIFICATE block on line 1" in said
