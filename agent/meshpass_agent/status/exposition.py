"""Prometheus's two text formats, as far as merging pages needs them."""

import re
from collections.abc import AsyncGenerator

from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import MIB
from meshpass_agent.http.client import HttpReply

TEXT = "text/plain; version=0.0.4; charset=utf-8"
OPEN_METRICS = "application/openmetrics-text"
END = b"# EOF\n"

_MAX_LINE_BYTES = MIB
_NAME = rb"[A-Za-z_:][\w:]*+"
_LABELS = rb'\{(?:[^"}\n]++|"(?:[^"\\\n]++|\\.)*+")*+\}'
_SERIES = rb"[ \t]*+(?:%s[ \t]*+(?:%s)?+|%s)[ \t]*+" % (_NAME, _LABELS, _LABELS)
_NUMBER = rb"[-+]?+(?:(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?+\d++)?+|(?i:inf(?:inity)?+|nan))"
_SAMPLE = rb"(%s%s)(?:[ \t]++(%s))?+[ \t]*+(?:# \{.*+)?+" % (_SERIES, _NUMBER, _NUMBER)
# The groups of _SAMPLE are left out, as captures in a possessive repeat upset some Pythons.
_LINES = rb"(?:(?:[ \t]*+(?:#.*+)?+|%s)\n)*+" % re.sub(rb"\((?!\?)", b"(?:", _SAMPLE)


async def whole_lines(reply: HttpReply) -> AsyncGenerator[bytes, None]:
    """Blocks of sound lines, so that a page may stop after any of them and still be parsed."""
    rest = b""
    async for chunk in _terminated(reply):
        lines, newline, rest = (rest + chunk).rpartition(b"\n")
        block = (lines + newline).replace(b"\r\n", b"\n")
        # Only the first can have been gathered from several chunks.
        _verify_length(block.find(b"\n"))
        sound = match.end() if (match := re.match(_LINES, block)) else 0
        yield re.sub(rb"\n(?:[ \t]*+\n|# EOF\n)++", b"\n", b"\n" + block[:sound])[1:]
        if sound < len(block):
            raise MeshpassError("a line is not in Prometheus's text format")
        _verify_length(len(rest) - rest.endswith(b"\r"))
    if rest.strip() not in (b"", END.strip()):
        raise MeshpassError("the page stops in the middle of a line")


def _verify_length(of_line: int) -> None:
    if of_line > _MAX_LINE_BYTES:
        raise MeshpassError("a line is longer than 1 MiB")


async def _terminated(reply: HttpReply) -> AsyncGenerator[bytes, None]:
    async for chunk in reply.body:
        yield chunk
    # Without one of these, a body that was cut looks the same as one that is whole.
    if any(name in (b"content-length", b"transfer-encoding") for name, _ in reply.headers):
        yield b"\n"


def as_text(block: bytes) -> bytes:
    """Lines of OpenMetrics, less what the older format lacks."""

    def sample(match: re.Match[bytes]) -> bytes:
        return b"%s %.0f" % (match[1], float(match[2]) * 1000) if match[2] else match[1]

    block = re.sub(
        rb"(?m)^# (?:TYPE .* (?:unknown|info|stateset|gaugehistogram)|UNIT .*)\n", b"", block
    )
    return re.sub(rb"(?m)^%s$" % _SAMPLE, sample, block)
