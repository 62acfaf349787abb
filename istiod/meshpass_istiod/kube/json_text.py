"""Decodes the API server's JSON, in which a custom object may be nested past any use."""

import re
from typing import Any

import msgspec

_DEEPEST = 128  # past what any resource may have, so what is cut is still seen to be too deep
_TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*+"|[][{}]')


def decode(text: bytes) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except RecursionError:
        # One such object must not hide the rest of its kind.
        return msgspec.json.decode(_cut(text), type=dict[str, Any])


def _cut(text: bytes) -> bytes:
    """Returns the JSON with null in place of whatever is nested too deeply."""
    kept, start, depth = [], 0, 0
    for token in _TOKEN.finditer(text):
        if token[0] in (b"[", b"{"):
            depth += 1
            if depth == _DEEPEST:
                kept.append(text[start : token.start()])
        elif token[0] in (b"]", b"}"):
            if depth == _DEEPEST:
                start = token.end()
            depth -= 1
    return b"null".join([*kept, text[start:]])
