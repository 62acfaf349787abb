import pytest

from meshpass._internal.errors import MeshpassError
from meshpass._internal.yaml_text import MAX_DEPTH, parse_documents, parse_mapping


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
    "tag": ("a: !!python/name:os.getcwd", "constructor"),
    "date": ("a: 2026-02-31", "not valid YAML"),
    "null byte": ("a: \0", "not valid YAML"),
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
