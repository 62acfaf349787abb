"""What both commands print: wrapped in a terminal, whole lines in a pipe, and never a secret."""

import io
import re
import shutil
import signal
import sys
import textwrap

from meshpass._internal.logs import printable

HAS_PROBLEM = 3

_NARROWEST, _WIDEST = 40, 120
_LONGEST_TEXT = 4000
# For a secret that was put where none belongs, such as a key in the setting that names its file.
_SECRETS = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|\Z)"
    r"|\beyJ[\w-]{8,}\.[\w.-]+"
    r"|(?<=://)[^\s/]+(?=@)"
    r"|(?<![^\s'\"])[^\s/:@'\"]+:[^\s/@]+(?=@)",
    re.DOTALL,
)


def without_secrets(text: str) -> str:
    shown = _SECRETS.sub("<hidden>", text[: 2 * _LONGEST_TEXT])
    return shown if len(shown) <= _LONGEST_TEXT else f"{shown[:_LONGEST_TEXT]}..."


def as_text(text: str) -> str:
    return printable(without_secrets(text))


def row(label: str, text: str) -> str:
    if not sys.stdout.isatty():
        return label + as_text(text)
    width = min(max(shutil.get_terminal_size().columns, _NARROWEST), _WIDEST)
    indent = " " * min(len(label), width // 2)
    return textwrap.fill(
        as_text(text), width, initial_indent=label, subsequent_indent=indent, break_on_hyphens=False
    )


def show(text: str) -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly under `| head`
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    print(text, flush=True)
