"""Parsers for the injector's settings, so that a bad one fails at `kubectl apply`, by name."""

import re

import msgspec

from meshpass._internal.settings import Parser
from meshpass_istiod.config.fields import is_ip_or_network
from meshpass_istiod.kube.api import Json


def _list_of(is_valid: Parser[object], expected: str) -> Parser[str]:
    def parse(text: str) -> str:
        items = [item.strip() for item in text.split(",") if item.strip()]
        if not all(map(is_valid, items)):
            raise ValueError(f"expected {expected}, separated by commas")
        return ",".join(items)

    return parse


def _all_or(parse: Parser[str]) -> Parser[str]:
    return lambda text: "*" if text.strip() == "*" else parse(text)


def _is_port_range(text: str) -> bool:
    match = re.fullmatch(r"([0-9]{1,5})(?::([0-9]{1,5}))?", text)
    return bool(match and int(match[1]) <= int(match[2] or match[1]) <= 65535)


ports = _list_of(_is_port_range, "ports up to 65535")
ranges = _list_of(is_ip_or_network, "CIDR ranges such as 10.0.0.0/8")
interfaces = _list_of(re.compile(r"\w[\w.@+-]{0,14}", re.ASCII).fullmatch, "interfaces' names")
all_or_ports, all_or_ranges = _all_or(ports), _all_or(ranges)


def quantity(text: str) -> str:
    if not re.fullmatch(r"([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE]-?[0-9]+)?", text):
        raise ValueError("expected a quantity such as 100m or 128Mi")
    return text


def interception_mode(text: str) -> str:
    if text not in ("REDIRECT", "NONE"):
        raise ValueError(
            "expected REDIRECT or NONE" + "; TPROXY is not supported" * (text == "TPROXY")
        )
    return text


def named_objects(text: str) -> list[Json]:
    """Parses a JSON map by name, or a list of objects that have names."""
    given = msgspec.json.decode(text, type=dict[str, Json] | list[Json])
    if isinstance(given, dict):
        given = [{"name": name} | fields for name, fields in given.items()]
    if not all(isinstance(fields.get("name"), str) for fields in given):
        raise ValueError("expected a name in each item")
    return given
