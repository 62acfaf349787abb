"""What goes into the command, and what comes out."""

import fcntl
import os
import pty
import re
import struct
import subprocess
import termios
from contextlib import suppress

import pytest
import yaml

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.inject.admission import AdmissionRequest
from meshpass_istiod.inject.validator import validate
from meshpass_istiod.sources.config_file import read_config_file
from tests.istiod.check.checking import assert_says, invoke, lines, report, route, rule
from tests.support import chart
from tests.support.cluster import service
from tests.support.manifests import manifest, mtls
from tests.support.programs import BIN

FAULTY = """\
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata:
  name: web
spec:
  hosts: [web]
  http:
    - rout:
        - destination: {host: web}
"""
HOSTILE = manifest("Sidecar", "web", **{"\x1b[2J[bold]x\nerror: forged": 1})


@pytest.fixture
def faulty(tmp_path):
    (path := tmp_path / "web.yaml").write_text(FAULTY)
    return path


def test_a_finding_has_its_file_line_field_and_suggestion(faulty):
    finding = {
        "code": "invalid-field",
        "severity": "error",
        "file": str(faulty),
        "line": 8,
        "resource": {"kind": "VirtualService", "namespace": "shop", "name": "web"},
        "field": "spec.http[0].rout",
        "message": "unknown field",
        "suggestion": "did you mean route?",
        "effect": "it is not served",
    }
    expected = {"version": 1, "objects": 1, "incomplete": [], "findings": [finding], "status": 3}

    assert report(faulty.parent, "-n", "shop") == expected
    faulty.write_bytes(b"\xef\xbb\xbf" + FAULTY.strip().replace("\n", "\r\n").encode())
    assert report(faulty, faulty.parent, "-n", "shop") == expected


def test_discovery_and_the_webhook_have_the_same_words(faulty):
    words = "spec.http[0].rout: unknown field (did you mean route?)"
    given = {"object": yaml.safe_load(FAULTY), "uid": "1"}

    assert words in invoke(faulty).stdout
    assert str(read_config_file(faulty).parse_results[0].error).endswith(words)
    with pytest.raises(MeshpassError, match=re.escape(words)):
        validate(AdmissionRequest(**given))


@pytest.mark.parametrize(
    ("item", "suggestion"),
    [
        (mtls("STRIKT"), "did you mean STRICT?"),
        (mtls("strict"), "did you mean STRICT?"),
        (mtls("ON"), "expected DISABLE or PERMISSIVE or STRICT or UNSET"),
        (mtls("STRICT", portLevelMtls={80: {"mod": "STRICT"}}), "did you mean mode?"),
        (manifest("PeerAuthentication", "a", mode="STRICT"), "it belongs under mtls"),
        (rule(trafficPolicy={"subsets": []}), "it belongs further out"),
        (manifest("ServiceEntry", "a", hosts="a.example.com"), "write a list"),
        (route(subset=2), "put it in quotes"),
        (route(port={"number": "80"}), "with no quotes"),
        (manifest("VirtualServices", "a"), "did you mean VirtualService?"),
        (route() | {"metadata": {"name": "a", "namspace": "b"}}, "did you mean namespace?"),
    ],
)
def test_suggestions(item, suggestion):
    assert_says(lines(item), ("error", suggestion))


def test_the_threshold_decides_what_fails():
    def statuses(*objects):
        text, levels = yaml.safe_dump_all(objects), ("error", "warning", "note")
        return [invoke("-", "--fail-on", level, stdin=text).exit_code for level in levels]

    assert statuses(route(), service("web")) == [0, 0, 0]
    assert statuses(route()) == [0, 0, 3]
    assert statuses(service("web", sessionAffinity="ClientIP")) == [0, 3, 3]
    assert statuses(mtls("ON")) == [3, 3, 3]
    assert invoke("-", "--fail-on", "never").exit_code == invoke().exit_code == 2


def test_a_check_of_less_than_was_asked_for_does_not_pass(faulty, tmp_path):
    (empty := tmp_path / "empty").mkdir()

    found = report(tmp_path / "absent.yaml", empty, faulty)

    assert (found["status"], len(found["findings"])) == (1, 1)
    assert_says(found["incomplete"], ("absent.yaml", "No such file"), ("empty has no .yaml",))
    assert report("-", stdin="")["status"] == 1


def test_a_file_that_cannot_be_parsed_stops_no_other(faulty, tmp_path):
    (tmp_path / "a.yaml").write_text("kind: Service\nspec:\n\tports: []\n")
    (tmp_path / "b.yaml").write_bytes(FAULTY.encode("utf-16"))
    (tmp_path / "c.yaml").touch()
    (tmp_path / "values.yaml").write_text("replicas: 2\n")

    assert_says(
        invoke(tmp_path).stdout.splitlines(),
        ("a.yaml:3: error: not valid YAML", "a tab"),
        ("b.yaml:1: error", "save it as UTF-8"),
        ("c.yaml:1: error", "empty"),
        ("web.yaml:8: error",),
        ("4 errors",),
    )


def test_a_list_keeps_its_lines():
    text = yaml.safe_dump({"kind": "List", "items": [service("web"), mtls("ON")]})

    (finding,) = report("-", stdin=text)["findings"]

    assert text.splitlines()[finding["line"] - 1].strip() == "mode: 'ON'"


@pytest.mark.system
def test_our_own_examples_and_chart_are_clean():
    assert invoke(chart.ROOT / "examples", "--fail-on", "note").exit_code == 0
    assert lines(*chart.render()) == []


def test_a_resources_text_stays_text_in_a_pipe():
    (line,) = lines(HOSTILE)

    assert r"spec.\x1b[2J[bold]x\nerror: forged: unknown field" in line


@pytest.mark.loopback
def test_a_terminal_gets_80_columns_and_only_our_colours(faulty):
    (faulty.parent / "more.yaml").write_text(yaml.safe_dump_all([HOSTILE, route("a" * 60)]))
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    command, shown = [BIN / "meshpass", "check", "."], b""
    with subprocess.Popen(command, cwd=faulty.parent, stdout=theirs, env={}) as process:
        os.close(theirs)
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                shown += chunk

    plain = re.sub(r"\x1b\[\d+m", "", shown.decode())
    assert process.returncode == 3
    assert b"\x1b[31m  error" in shown
    assert "\x1b" not in plain
    assert "-> did you mean route?" in plain
    assert "[invalid-field]" in plain
    assert max(map(len, plain.splitlines())) <= 80
