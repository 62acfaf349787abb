"""Reads JSON objects that follow one another, as `jq` writes them."""

import json
import re
from typing import NamedTuple, NoReturn

from meshpass._internal.document_tree import (
    TOO_DEEP,
    Document,
    ParseError,
    RefusedError,
    TreeBuilder,
    refuse_long_number,
    simplest,
)

_GAP = re.compile("[ \t\r\n\ufeff]*")  # files that were joined may each have a byte order mark
_TOKEN = re.compile(r'[{}\[\]"]|[^ \t\r\n,:{}\[\]]+')
_CONSTANTS = {"true": True, "false": False, "null": None}


class JsonObjects(NamedTuple):
    documents: list[Document]
    end: int  # where the last of them ends
    error: ParseError | None  # why the rest of the text is not JSON, if there is a rest


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number")


def _drop(_: object) -> None:
    """As Python code, this lets other threads run while a large text is checked."""


_SYNTAX = json.JSONDecoder(
    object_pairs_hook=_drop, parse_int=_drop, parse_float=_drop, parse_constant=_refuse_constant
)


def leading_objects(text: str, source: object) -> JsonObjects:
    """Reads as many objects as the text starts with. Raises ParseError for one over a limit."""
    builder, end, line = TreeBuilder(), 0, 1
    while (gap := _GAP.match(text, end)) and (start := gap.end()) < len(text):
        line += text.count("\n", end, start)
        try:
            if text[start] != "{":
                raise ValueError("expected an object")
            _, stop = _SYNTAX.raw_decode(text, start)
        except ValueError as error:
            problem = str(error)
            if isinstance(error, json.JSONDecodeError):
                line, problem = error.lineno, error.msg.removesuffix(" at")
            problem = problem[0].lower() + problem[1:]
            return JsonObjects(builder.documents, end, ParseError(source, line, problem, "JSON"))
        except RecursionError:
            raise ParseError(source, line, TOO_DEEP, "JSON") from None
        try:
            line, end = _build(builder, text, start, stop, line), stop
        except RefusedError as error:
            raise ParseError(source, error.line, error.problem, "JSON") from None
    return JsonObjects(builder.documents, end, None)


def _build(builder: TreeBuilder, text: str, at: int, stop: int, line: int) -> int:
    """Walks a valid object, because `json` gives no lines. Returns the object's last line."""
    while token := _TOKEN.search(text, at, stop):
        line += text.count("\n", at, token.start())
        typed, at = token[0], token.end()
        if typed == '"':
            string, at = _SYNTAX.raw_decode(text, token.start())
            if not string.isascii():
                # Half of a surrogate pair cannot be encoded. As in kubectl, it becomes U+FFFD.
                string = string.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            builder.scalar(line, string, string)
        elif typed in ("{", "["):
            builder.begin(line, is_mapping=typed == "{")
        elif typed in ("}", "]"):
            builder.end()
        elif typed in _CONSTANTS:
            builder.scalar(line, _CONSTANTS[typed], typed)
        else:
            refuse_long_number(line, typed)
            is_whole = typed.lstrip("-").isdigit()
            builder.scalar(line, int(typed) if is_whole else simplest(float(typed)), typed)
    return line
