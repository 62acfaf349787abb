"""What the three commands have in common."""

import pytest

from meshpass import __version__
from tests.support.programs import run

pytestmark = [pytest.mark.loopback, pytest.mark.cold_start]

SUBCOMMANDS = {
    "meshpass": ["demo", "fetch", "token"],
    "meshpass-agent": ["proxy"],
    "meshpass-istiod": ["discovery"],
}
every_command = pytest.mark.parametrize("command", SUBCOMMANDS)


@every_command
def test_version(command):
    result = run(command, "version")

    assert (result.returncode, result.stdout) == (0, f"{command} {__version__}\n")


@every_command
def test_help_lists_the_subcommands_and_each_has_its_own(command):
    listing = run(command, "--help")

    assert listing.returncode == 0
    for name in SUBCOMMANDS[command]:
        assert name in listing.stdout
        result = run(command, name, "--help")
        assert result.returncode == 0
        assert f"{command} {name}" in result.stdout


@every_command
def test_an_unknown_subcommand_is_named(command):
    result = run(command, "bogus")

    assert result.returncode != 0
    assert "bogus" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_letter_that_the_locale_lacks_is_escaped(tmp_path):
    (tmp_path / "mesh.yaml").write_bytes("kind: Sidecar\nmetadata: {Zoë: a}".encode())
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}

    result = run("meshpass", "check", tmp_path, variables=ascii_only)

    assert (result.returncode, result.stderr) == (3, "")
    assert r"Zo\xeb" in result.stdout
