"""The DNS names that a workload's certificate can have."""

import re
from collections.abc import Iterable

MOST_NAMES = 32

_LONGEST = 253
_LABEL = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
# A wildcard needs two labels after it, as TLS libraries ignore one such as *.com.
_NAME = re.compile(rf"(?:\*\.{_LABEL}\.)?(?:{_LABEL}\.)*{_LABEL}")
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")


def parse_dns_name(text: str) -> str:
    """Returns a host name or a wildcard in lower case, with no final dot."""
    name = text.lower().removesuffix(".")
    if not (text.isascii() and len(name) <= _LONGEST and _NAME.fullmatch(name)):
        raise ValueError(
            "expected a DNS name in ASCII, such as db.shop.example, or a wildcard such as "
            "*.shop.example"
        )
    if _NUMBER.fullmatch(name.rpartition(".")[2]):
        raise ValueError("expected a DNS name, not an IP address")
    return name


def parse_dns_names(texts: Iterable[str]) -> tuple[str, ...]:
    """Keeps the order, as the first name becomes the common name, and drops repeats."""
    names: dict[str, None] = {}
    for text in texts:
        try:
            names[parse_dns_name(text)] = None
        except ValueError as error:
            raise ValueError(f"{text[: _LONGEST + 1]!r}: {error}") from None
    if len(names) > MOST_NAMES:
        raise ValueError(f"expected at most {MOST_NAMES} DNS names")
    return tuple(names)


def covers(name: str, host: str) -> bool:
    """Whether a client that dials `host` accepts a certificate for `name`."""
    name, host = name.lower(), host.lower().removesuffix(".")
    return name in (host, f"*.{host.partition('.')[2]}")
