"""Variables, written so that systemd's EnvironmentFile and a POSIX shell read the same text."""

import re
from collections.abc import Mapping

from meshpass._internal.errors import MeshpassError


def is_name(text: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", text))


def encode(variables: Mapping[str, str]) -> str:
    return "".join(f"{name}={_quoted(name, value)}\n" for name, value in sorted(variables.items()))


def _quoted(name: str, value: str) -> str:
    """Uses double quotes, as older systemd takes a backslash in single ones as an escape."""
    # systemd drops a variable, or the whole file, over some of these.
    if not value.isprintable():
        raise MeshpassError(
            f"{name} has a line break or another character that cannot be printed",
            "Remove it from the WorkloadGroup or the mesh's settings.",
        )
    return '"' + re.sub(r'(["\\`$])', r"\\\1", value) + '"'
