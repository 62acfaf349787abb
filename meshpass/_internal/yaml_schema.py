"""What a YAML scalar means to Kubernetes. Unlike in PyYAML, a date, 12:30 and = are text."""

import base64
import math
import re

from meshpass._internal.document_tree import MERGE, RefusedError, refuse_long_number, simplest

TAG = "tag:yaml.org,2002:"


def _spellings(words: str, value: object) -> dict[str, object]:
    return {form: value for word in words.split() for form in (word, word.title(), word.upper())}


_WORDS = {
    **_spellings("y yes true on", True),
    **_spellings("n no false off", False),
    **_spellings("null ~", None),
    **_spellings(".inf +.inf", math.inf),
    **_spellings("-.inf", -math.inf),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
    "": None,
    "<<": MERGE,
}
_NUMBER_STARTS = frozenset("+-.0123456789")
_OCTAL = re.compile(r"[-+]?0[0-7]+")
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]*|0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_TYPES = {"bool": (bool,), "int": (int,), "float": (int, float), "null": (type(None),)}


def plain_value(line: int, typed: str) -> object:
    """The value of a scalar with no quotes and no tag."""
    if typed in _WORDS:
        return _WORDS[typed]
    if typed[0] not in _NUMBER_STARTS or typed.startswith("._"):
        return typed
    digits = typed.replace("_", "")
    is_octal = _OCTAL.fullmatch(digits)
    if is_octal or _INTEGER.fullmatch(digits):
        refuse_long_number(line, typed)
        if -(2**63) <= (number := int(digits, 8 if is_octal else 0)) < 2**64:
            return number
    if _FLOAT.fullmatch(digits):
        refuse_long_number(line, typed)
        if math.isfinite(fraction := float(digits)):
            return simplest(fraction)
    return typed


def tagged_value(line: int, typed: str, tag: str) -> object:
    kind = tag.removeprefix(TAG)
    if kind in ("str", "timestamp", "!"):
        return typed
    if kind == "merge" and typed == "<<":
        return MERGE
    if kind == "binary":
        try:
            return base64.b64decode("".join(typed.split()), validate=True).decode(errors="replace")
        except ValueError:
            raise RefusedError(line, "this !!binary is not base64") from None
    if kind not in _TYPES:
        raise unsupported_tag(line, tag)
    if type(value := plain_value(line, typed)) not in _TYPES[kind]:
        raise RefusedError(line, f"this is no !!{kind}")
    return value


def unsupported_tag(line: int, tag: str) -> RefusedError:
    """kubectl drops a tag that it does not know, and so reads `!admin` as empty text."""
    return RefusedError(
        line, f"{tag.replace(TAG, '!!')} is not supported; put text that starts with ! in quotes"
    )
