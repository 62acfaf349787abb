"""`meshpass ca status`, with a state directory."""

import json
import stat
import subprocess
import sys
import time

import pytest

from tests.support import pki
from tests.support.programs import run, save


def status(folder, *arguments):
    return run("meshpass", "ca", "status", f"--state-dir={folder}", *arguments)


def plug_in(istiod, authority, *roots):
    files = {
        "ca-cert.pem": pki.pem_of(authority.certificate),
        "ca-key.pem": pki.key_pem(authority.key),
        "root-cert.pem": pki.pem_of(authority.root, *roots),
    }
    for name, content in files.items():
        save(istiod.folder / "etc/cacerts" / name, content)
    return istiod


def test_two_servers_share_a_directory_with_a_long_path(world):
    folder = world.folder / ("deep" * 40)
    first, second = (world.istiod(f"--state-dir={folder}").start() for _ in range(2))
    first.ready()
    second.ready()
    (root,) = pki.certificates_in((folder / "root-cert.pem").read_bytes())

    shown = status(folder, "--json")

    facts = json.loads(shown.stdout)
    assert (shown.returncode, facts["healthy"], len(facts["servers"])) == (0, True, 2)
    for server in facts["servers"]:
        assert server["source"] == str(folder)
        assert server["roots"] == server["path"] == [server["issuer"]]
        assert int(server["issuer"]["serial"], 16) == root.serial_number
    assert [stat.S_IMODE(path.stat().st_mode) for path in folder.glob("*.sock")] == [0o600] * 2

    first.kill()
    second.stop()
    gone = status(folder)
    assert (gone.returncode, "no istiod is running" in gone.stderr) == (1, True)

    first.start().ready()
    assert len(list(folder.glob("*.sock"))) == 1


@pytest.mark.parametrize("roots", ["/dev/null", "/absent/roots.pem"])
def test_a_server_is_reached_whatever_the_systems_roots(istiod, roots):
    """Servers ask each other in the same way, and a rotation passes over one that is silent."""
    command = ("meshpass", "ca", "status", "--state-dir", istiod.state)

    shown = run(*command, variables={"SSL_CERT_FILE": roots})

    assert (shown.returncode, shown.stderr) == (0, "")


def test_it_shows_the_path_and_an_issuer_near_its_end(world):
    root = pki.Authority()
    issuer = pki.Authority(root, start=time.time() - 99 * pki.DAY, end=time.time() + 3.5 * pki.DAY)
    istiod = plug_in(world.istiod(), issuer).start().ready()

    shown = status(istiod.state)

    rows = [line.split(maxsplit=1) for line in shown.stdout.splitlines() if line[0] != " "]
    own, above = issuer.name.rfc4514_string(), root.name.rfc4514_string()
    assert rows[1:5] == [
        ["keys", "etc/cacerts"],
        ["issuer", own],
        ["under", above],
        ["root", above],
    ]
    assert f"problem  {own} expires soon" in shown.stdout
    assert "(in 3 days)" in shown.stdout
    assert shown.returncode == 3
    assert max(map(len, shown.stdout.splitlines())) <= 80


def test_roots_that_cannot_be_written_are_reported_and_written_later(world):
    one, other = pki.Authority(), pki.Authority()
    istiod = plug_in(world.istiod(ISTIO_MULTIROOT_MESH="true"), one).start().ready()
    (obstacle := istiod.state / ".root-cert.pem.draft").mkdir()

    plug_in(istiod, one, other.root)
    istiod.wait_for_log("cannot write .*root-cert.pem")
    shown = status(istiod.state)
    assert (shown.returncode, "cannot write" in shown.stdout) == (3, True)

    obstacle.rmdir()
    istiod.until(lambda: istiod.root_pem == pki.pem_of(one.root, other.root))


@pytest.mark.loopback
@pytest.mark.parametrize(
    ("arguments", "variables", "code", "message"),
    [
        ([], {}, 1, "Give --state-dir DIR or --kubeconfig FILE"),
        ([], {"KUBECONFIG": "a:b"}, 1, "no file of KUBECONFIG exists: a:b"),
        ([], {"KUBECONFIG": "absent:"}, 1, "no file of KUBECONFIG exists: absent"),
        (["--state-dir=absent"], {}, 1, "cannot read absent: No such file"),
        (["--state-dir=a", "--kubeconfig=b"], {}, 2, "not both"),
    ],
)
def test_a_mesh_that_cannot_be_found_is_named(tmp_path, arguments, variables, code, message):
    variables = variables | {"HOME": str(tmp_path)}
    done = run("meshpass", "ca", "status", *arguments, cwd=tmp_path, variables=variables)

    assert (done.returncode, message in done.stderr) == (code, True), done.stderr


@pytest.mark.loopback
def test_the_command_loads_without_the_control_plane_and_names_its_extra(tmp_path):
    script = (
        "import sys; from meshpass_cli.main import main; "
        "assert 'meshpass_istiod' not in sys.modules; sys.modules['httpx2'] = None; main()"
    )
    command = [sys.executable, "-c", script, "ca", "status", f"--state-dir={tmp_path}"]

    done = subprocess.run(command, capture_output=True, text=True)

    assert (done.returncode, "needs the 'istiod' extra" in done.stderr) == (1, True), done.stderr
