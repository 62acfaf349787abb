"""The pod's labels and annotations, as Kubernetes' downward API writes them."""

import ast
import re
from pathlib import Path

from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import MIB, is_absent, read_text

_LINE = re.compile(r'([^=\s]+)=("(?:[^"\\]|\\[abfnrtv\\"xuU0-7])*")')


def read_pod_file(path: Path) -> dict[str, str]:
    if is_absent(path):
        return {}
    values = {}
    for number, line in enumerate(read_text(path, MIB).split("\n"), start=1):
        if line.strip():
            try:
                name, value = _assignment(line.strip())
            except (SyntaxError, ValueError):
                raise MeshpassError(f'{path}:{number}: expected name="value"') from None
            values[name] = value
    return values


def _assignment(line: str) -> tuple[str, str]:
    if not (match := _LINE.fullmatch(line)):
        raise ValueError
    return match[1], ast.literal_eval(match[2])  # Go's quoted strings are a subset of Python's
