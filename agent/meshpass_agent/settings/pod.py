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
            match = _LINE.fullmatch(line.strip())
            try:
                # Go's quoted strings are a subset of Python's.
                values[match[1] if match else ""] = ast.literal_eval(match[2] if match else "")
            except (SyntaxError, ValueError):
                raise MeshpassError(f'{path}:{number}: expected name="value"') from None
    return values
