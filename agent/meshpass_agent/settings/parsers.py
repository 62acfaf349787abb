"""Parsers for the kinds of setting that only the agent has."""

import grp
import ipaddress
import json
import os
import re
import shlex
import signal
from pathlib import Path
from typing import Any

from meshpass._internal.addresses import Address
from meshpass._internal.settings import camel_case, integer

port = integer(1, 65535)
port_or_off = integer(0, 65535)


def ip_address(text: str) -> str:
    try:
        return str(ipaddress.ip_address(text))
    except ValueError:
        raise ValueError("expected an IP address") from None


def addresses(text: str) -> tuple[Address, ...]:
    return tuple(Address.parse_remote(item.strip()) for item in text.split(",") if item.strip())


def folders(text: str) -> tuple[Path, ...]:
    return tuple(Path(item) for item in text.split(os.pathsep) if item)


def file_name(text: str) -> str:
    if "/" in text or text in (".", ".."):
        raise ValueError("expected a file name with no directory")
    return text


def file_mode(text: str) -> int:
    if not re.fullmatch(r"0?[67][0-7]{2}", text):
        raise ValueError("expected an octal mode that lets the owner read and write, such as 0640")
    return int(text, 8)


def group(text: str) -> int:
    try:
        number = int(text) if text.isdecimal() else grp.getgrnam(text).gr_gid
    except KeyError:
        raise ValueError("expected the number or the name of a group") from None
    if os.geteuid() != 0 and number not in (os.getegid(), *os.getgroups()):
        raise ValueError("expected a group that the agent's user is in")
    return number


def signal_name(text: str) -> signal.Signals:
    try:
        return signal.Signals["SIG" + text.upper().removeprefix("SIG")]
    except KeyError:
        raise ValueError("expected a signal's name, such as SIGHUP") from None


def command(text: str) -> tuple[str, ...]:
    """Parses a JSON list, or words that are quoted as for a shell. No shell ever sees them."""
    try:
        words = json.loads(text) if text.startswith("[") else shlex.split(text)
    except ValueError as error:
        raise ValueError(f"expected a command and its arguments ({error})") from None
    if not all(isinstance(word, str) and "\0" not in word for word in words):
        raise ValueError("expected a list of strings")
    return tuple(words)


def json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text or "{}")
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise ValueError("expected a mapping of names to values")
    return value


def header_value(text: str) -> str:
    if not re.fullmatch(r"[ -~]*", text):
        raise ValueError("expected printable ASCII, as this is sent in a header")
    return text


def stats_matcher(text: str) -> dict[str, list[str]]:
    kinds = ("inclusionPrefixes", "inclusionSuffixes", "inclusionRegexps")
    matcher = {camel_case(kind): items or [] for kind, items in json_object(text).items()}
    for kind, items in matcher.items():
        is_text = isinstance(items, list) and all(item and isinstance(item, str) for item in items)
        if kind not in kinds or not is_text:
            raise ValueError(f"expected lists of strings under {', '.join(kinds)}")
    return matcher


def ports(text: str) -> tuple[int, ...]:
    return tuple(dict.fromkeys(port(item.strip()) for item in text.split(",") if item.strip()))
