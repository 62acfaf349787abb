"""Parsers for what goes into a rule. Each rebuilds or matches its text, so none can add a word."""

import grp
import ipaddress
import pwd
import re
from collections.abc import Callable
from typing import TypeVar

from meshpass._internal.settings import Parser, integer, one_of
from meshpass_agent.settings.parsers import port_or_off

T = TypeVar("T")
Range = ipaddress.IPv4Interface | ipaddress.IPv6Interface

_owner_id = integer(0, 2**32 - 2)


def list_of(parse: Parser[T]) -> Parser[tuple[T, ...]]:
    def parse_item(item: str) -> T:
        try:
            return parse(item)
        except ValueError as error:
            raise ValueError(f"{error}, not {item!r}") from None

    return lambda text: tuple(map(parse_item, filter(None, map(str.strip, text.split(",")))))


def all_or_list_of(parse: Parser[T]) -> Parser[tuple[T, ...] | None]:
    """Returns a parser of a list or of `*`, for which it gives None."""
    return lambda text: None if text == "*" else list_of(parse)(text)


def ports(text: str) -> str:
    try:
        bounds = [port_or_off(bound) for bound in text.split(":", 1)]
    except ValueError:
        bounds = []
    if not bounds or bounds[0] > bounds[-1]:
        raise ValueError("expected a port up to 65535, or a range such as 8000:8010")
    return ":".join(map(str, dict.fromkeys(bounds)))


def ip_range(text: str) -> Range:
    try:
        found = ipaddress.ip_interface(text)
    except ValueError:
        found = None
    if found is None or "%" in text:
        raise ValueError("expected a CIDR range such as 10.0.0.0/8 or fd00::/8")
    if found.version == 6 and found.ipv4_mapped:
        raise ValueError("expected an IPv4 range in IPv4's own notation, as no packet has this one")
    return found


def loopback_range(text: str) -> Range:
    found = ip_range(text)
    if found.version != 4 or not found.network.is_loopback:
        raise ValueError("expected a range within 127.0.0.0/8")
    return found


def interface(text: str) -> str:
    if not re.fullmatch(r"\w[\w.@-]*\+?", text, re.ASCII) or len(text) > 15:
        raise ValueError("expected an interface's name of up to 15 characters, such as eth1 or br+")
    return text


def user(text: str) -> str:
    return _owner(text, "user", lambda name: pwd.getpwnam(name).pw_uid)


def group(text: str) -> str:
    return _owner(text, "group", lambda name: grp.getgrnam(name).gr_gid)


def _owner(text: str, kind: str, look_up: Callable[[str], int]) -> str:
    if re.fullmatch(r"[0-9]+(-[0-9]+)?", text):
        bounds = [_owner_id(bound) for bound in text.split("-")]
        if bounds[0] > bounds[-1]:
            raise ValueError("expected the lower id first")
        return "-".join(map(str, dict.fromkeys(bounds)))
    try:
        return str(look_up(text))
    except (KeyError, ValueError):
        raise ValueError(f"expected the number or the name of a {kind}") from None


def interception_mode(text: str) -> str:
    if text.upper() == "TPROXY":
        raise ValueError("TPROXY is not supported, so use REDIRECT")
    return one_of("REDIRECT")(text)


def unsupported(parse: Parser[object], remedy: str) -> Parser[None]:
    """Returns a parser for a setting that can only be off."""

    def refuse(text: str) -> None:
        if parse(text):
            raise ValueError(f"this is not supported, so {remedy}")

    return refuse
