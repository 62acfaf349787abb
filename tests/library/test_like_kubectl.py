"""Texts that kubectl takes, each with what it makes of them."""

import json
import subprocess

import pytest

from meshpass._internal.yaml_text import parse_documents
from tests.support import needs

HEAD = "apiVersion: example.test/v1\nkind: Sample\nmetadata: {name: a}\nspec:"
TEXTS = (
    *("2001:1:2:3:4:5:6:7", "12:30", "1:30.5", "=", "<<", "2026-03-01", "2026-02-31", "1.2.3"),
    *("2026-03-01T10:00:00Z", "2026-03-01 10:00:00", "1e", "0x", "1e999", "_1", "._5", "+"),
    *("tRUE", "nULL", "NaN", "1,000", "0xFFFFFFFFFFFFFFFFF", "http://a/b?c=d#e", "a:,b", "a\\'b"),
)
VALUES = {
    **{f" {text}": text for text in TEXTS},
    " [1e-05, 1e3, 1E+2, 80.0, .5, -.5, 1., +1, 1_000, 1_0.5]": [
        *(1e-05, 1000, 100, 80, 0.5, -0.5, 1, 1, 1000, 10.5)
    ],
    " [010, 08, 0o17, 0x1F, 0X1f, 0b11, -010, 00]": [8, 8, 15, 31, 31, 3, -8, 0],
    " [y, Y, yes, On, TRUE, n, N, No, OFF, ~, Null]": [*[True] * 5, *[False] * 4, None, None],
    " [2001:db8::, 2001:db8::/32, a:b, a:]": ["2001:db8::", "2001:db8::/32", "a:b", "a:"],
    r""" ["it\'s", "a\\'b", 'c\', "\\\'", "d:]", "\u00e9"]""": [
        *("it's", "a\\'b", "c\\", "\\'", "d:]", "é")
    ],
    " [!!str 1, !!int '7', !!float 1, !!binary YQ==, !!timestamp 2026-03-01, !!set {a}]": [
        *("1", 7, 1, "a", "2026-03-01", {"a": None})
    ],
    " [&a 1, *a, &a 2, *a]": [1, 1, 2, 2],
    " [&a {p: 1}, &b {p: 2}, {<<: *a, p: 3}, {p: 1, <<: *a}, {<<: [*b, *a]}]": [
        {"p": number} for number in (1, 2, 3, 1, 2)
    ],
    " {8080: a, 2026-03-01: b, =: c, '<<': d}": {
        "8080": "a",
        "2026-03-01": "b",
        "=": "c",
        "<<": "d",
    },
    " |\n  no final newline": "no final newline\n",
    " |\r\n  a\r\n  b\r\n": "a\nb\n",
    " ship it \U0001f680": "ship it \U0001f680",
}


def as_json(spec, indent=None):
    whole = {
        "apiVersion": "example.test/v1",
        "kind": "Sample",
        "metadata": {"name": "a"},
        "spec": 0,
    }
    return json.dumps(whole, indent=indent).replace("0", spec)


FILES = {
    **{HEAD + text: [value] for text, value in VALUES.items()},
    as_json(r'["\ud83d\ude80", "\ud83d", "a\/b", "\u0000"]'): [
        ["\U0001f680", "\ufffd", "a/b", "\0"]
    ],
    as_json("[1e-05, 1E3, 80.0, -0, true, null]", indent="\t"): [[1e-05, 1000, 80, 0, True, None]],
    as_json('"\x7f\u2028\x85"'): ["\x7f\u2028\x85"],
    as_json("1", indent=2) + "\n" + as_json("2") + as_json("3"): [1, 2, 3],
    as_json("1") + f"\n---\n{HEAD} 2": [1, 2],
    as_json("1") + " # the end": [1],
    as_json("[a, 1,]"): [["a", 1]],
    f"{HEAD} 1\n---\n\ufeff{HEAD} 2": [1, 2],
    f"---\n{HEAD} 1\n---# next\n{HEAD} 2\n--- \t\n# nothing\n---\n{HEAD} 3\n...\n": [1, 2, 3],
}


@pytest.mark.parametrize("text", FILES, ids=lambda text: ascii(text[-40:]))
def test_we_read_it(text):
    specs = [document.content["spec"] for document in parse_documents(text, "f")]

    assert repr(specs) == repr(FILES[text])  # to ==, 1, 1.0 and True are the same


@pytest.mark.system
def test_kubectl_reads_it_the_same_way(tmp_path):
    for index, text in enumerate(FILES):
        (tmp_path / f"{index:03}.yaml").write_bytes(text.encode())
    (empty := tmp_path / "kubeconfig").touch()

    output = subprocess.check_output(
        [needs.tool("kubectl"), "label", "--local", "-f", tmp_path, "a=b", "-o", "json"],
        env={"KUBECONFIG": str(empty), "HOME": str(tmp_path)},
    )

    objects = json.loads(b"[" + output.replace(b"\n}\n{", b"\n},{") + b"]")
    assert [item["spec"] for item in objects] == [x for specs in FILES.values() for x in specs]
