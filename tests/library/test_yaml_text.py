import pytest

from meshpass._internal.document_tree import MAX_DEPTH
from meshpass._internal.errors import MeshpassError
from meshpass._internal.yaml_text import parse_documents, parse_mapping, to_yaml


def multiplied(seed, levels):
    lines = [f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 10}]" for n in range(levels)]
    return "\n".join([f"k0: &k0 {seed}", *lines])


REFUSED = {
    "deep": ("[\n" * 100_000, "nested deeper than the limit"),
    "deep by alias": (f"a: &a {'[' * 40}{']' * 40}\nb: {'[' * 40}*a{']' * 40}", "nested deeper"),
    "many aliases": (multiplied("x", 9), "aliases expand past"),
    "aliases of a long text": (multiplied("x" * 100_000, 5), "aliases expand past"),
    "cycle": ("a: &a [*a]", "inside itself"),
    "twice": ("a: 1\nb: 2\na: 3", "f:3: .*'a' is given twice"),
    "tag": ("a: !!python/name:os.getcwd", "!!python/name:os.getcwd is not supported"),
    "negation": ("a: [!admin ]", "!admin is not supported; put text that starts with ! in quotes"),
    "wrong tag": ("a: !!int b", "f:1: .*no !!int"),
    "null byte": ("é: 1\na: \0", "f:2: not valid YAML: .*U.0000"),
    "UTF-16 with no mark": ("a: 1".encode("utf-16-le").decode(), "looks like UTF-16"),
    "star": (
        "a:\n- *.shop.test",
        r"f:2: .*line 2 has a value that starts with \*; put it in quotes",
    ),
    "star in brackets": ("a: [b, *]", r"starts with \*"),
    "template": ("a: 1\nb: {{ .Values.b }}", "f:2: .*render the template first"),
    "template's condition": ("a: 1\n{{- if .Values.b }}\nb: 1", "line 2 has a template"),
    "merged text": ("<<: a", "<< takes a mapping"),
    "merged over a key": ("mode: STRICT\n<<: {mode: DISABLE}", "f:2: .*move << above 'mode'"),
    "cut JSON": ('{"a": 1,\n"b": [', "f:2: not valid JSON"),
    "cut JSON stream": ('{"a": 1}\n{"a": 2}\n{"a"', "f:3: not valid JSON"),
    "twice in JSON": ('{"a": 1,\n"a": 2}', "f:2: not valid JSON: 'a' is given twice"),
    "deep JSON": ('{"a":' * 65 + "1" + "}" * 65, "nested deeper than the limit"),
    "very deep JSON": ('{"a":' * 100_000, "nested deeper than the limit"),
    "long number in JSON": ('{"a": ' + "9" * 5000 + "}", "over 300 characters"),
    "tab": ("a:\n\tb: 1", "line 2 has a tab"),
    "no-break space": ("a:\xa01\nb: 2", "line 1 has a no-break space"),
    "list": ("- a", "one YAML mapping"),
    "two documents": ("a: 1\n---\nb: 2", "one YAML mapping"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_refusal_names_its_cause(case):
    text, reason = REFUSED[case]

    with pytest.raises(MeshpassError, match=reason):
        parse_mapping(text, "f")


def test_what_is_within_the_limits_is_read():
    assert len(parse_documents("[" * MAX_DEPTH + "]" * MAX_DEPTH, "f")) == 1
    assert parse_mapping("a: &a {x: 1, y: 1}\nb: {<<: *a, y: 2}", "f")["b"] == {"x": 1, "y": 2}
    assert parse_mapping("# nothing\n", "f") == {}


def test_a_field_has_its_own_line_or_its_nearest_parents():
    (document,) = parse_documents("---\n---\na:\n  - x\n  - b: 1\n    c: 2\n", "f")

    assert document.line_of(["a", 1, "c"]) == 6
    assert document.line_of(["a", 1, "absent"]) == 5


def test_json_has_lines_too():
    _, second = parse_documents('{"a": 1}\n{"a": [\n"x\\n",\n{"b": 1,\n"c":\n2}]}', "f")

    assert [second.line_of(path) for path in ([], ["a", 0], ["a", 1, "c"])] == [2, 3, 5]


def test_a_key_keeps_its_text():
    assert list(parse_mapping("{on: a, 1.10: a, 010: a, ~: a}", "f")) == ["on", "1.10", "010", "~"]


def test_a_bare_y_or_n_is_text_where_no_boolean_can_stand():
    text = "{name: n, labels: {a: y}, values: [y], disabled: y}"

    assert parse_mapping(text, "f") == {
        "name": "n",
        "labels": {"a": "y"},
        "values": ["y"],
        "disabled": True,
    }


def test_variables_stay_as_typed_through_an_alias():
    text = "a: &a {A: 1.10, B: NO, C: True, D: ~}\nb: &b 0123\nproxyMetadata: {<<: *a, E: *b}"

    assert parse_mapping(text, "f") == {
        "a": {"A": 1.1, "B": False, "C": True, "D": None},
        "b": 83,
        "proxyMetadata": {"A": "1.10", "B": "NO", "C": "true", "D": None, "E": "0123"},
    }


def test_what_is_written_reads_back_the_same():
    content = {"a": ["1e3", "y", "08", "0o7", "<<", "", "12:30", "9" * 400, 1e-05, True]}

    assert parse_mapping(to_yaml(content), "f") == content
