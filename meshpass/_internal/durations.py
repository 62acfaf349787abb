"""Durations in Go's syntax, which Istio's settings use."""

import re

_UNIT_SECONDS = {
    "ns": 1e-9,
    "us": 1e-6,
    "µs": 1e-6,
    "μs": 1e-6,
    "ms": 1e-3,
    "s": 1,
    "m": 60,
    "h": 3600,
}
_TERM = re.compile(r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h)")
_LONGEST = 2**63 / 1e9  # Go's own limit, about 292 years


def parse_duration(text: str) -> float:
    """Seconds in a duration such as `1h30m` or `100ms`."""
    if text == "0":
        return 0.0
    if not re.fullmatch(f"(?:{_TERM.pattern})+", text):
        raise ValueError("expected a duration such as 90s, 1h30m or 100ms")
    seconds = sum(float(number) * _UNIT_SECONDS[unit] for number, unit in _TERM.findall(text))
    if seconds > _LONGEST:
        raise ValueError("expected a duration under 292 years")
    return seconds


def format_duration(seconds: float) -> str:
    """Returns the nearest whole seconds, as `parse_duration` reads them."""
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    terms = ((hours, "h"), (minutes, "m"), (rest, "s"))
    return "".join(f"{count}{unit}" for count, unit in terms if count) or "0s"
