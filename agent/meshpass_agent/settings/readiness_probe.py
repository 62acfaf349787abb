"""ProxyConfig's `readinessProbe`, and the kinds of probe that Kubernetes' own share with it."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import quote

from meshpass._internal.settings import Parser, T, camel_case, integer, one_of
from meshpass_agent.settings import parsers

_count = integer(0, 2**31 - 1)


class HttpGet(NamedTuple):
    port: int
    path: str = "/"
    host: str = ""
    https: bool = False
    headers: tuple[tuple[str, str], ...] = ()


class TcpSocket(NamedTuple):
    port: int
    host: str = ""


class Grpc(NamedTuple):
    port: int
    service: str = ""


class ExecProbe(NamedTuple):
    command: tuple[str, ...]


Action = HttpGet | TcpSocket | Grpc | ExecProbe


class ReadinessProbe(NamedTuple):
    action: Action
    initial_delay: float
    timeout: float
    period: float
    success_threshold: int
    failure_threshold: int


class Fields:
    """One mapping within a setting. Its errors name the field."""

    def __init__(self, given: object, within: str = "") -> None:
        if not isinstance(given, dict):
            raise ValueError(f"expected a mapping{within and ' under '}{within}")
        self._prefix = within and f"{within}."
        self.given = {camel_case(name): value for name, value in given.items() if value is not None}

    def get(self, name: str, parse: Parser[T], default: str = "") -> T:
        value = self.given.get(name, "")
        try:
            return parse((value if isinstance(value, str) else json.dumps(value)) or default)
        except ValueError as error:
            raise ValueError(f"{self._prefix}{name}: {error}") from None

    def each(self, name: str) -> list["Fields"]:
        if not isinstance(items := self.given.get(name, []), list):
            raise ValueError(f"{self._prefix}{name}: expected a list")
        return [Fields(item, self._prefix + name) for item in items]

    def allow(self, *names: str) -> None:
        if unknown := sorted(self.given.keys() - names):
            raise ValueError(
                f"{self._prefix}{unknown[0]} is unknown: expected one of {', '.join(names)}"
            )

    def action(self, *kinds: str) -> Action:
        chosen = [kind for kind in kinds if kind in self.given]
        if len(chosen) != 1:
            raise ValueError(f"expected exactly one of {', '.join(kinds)}")
        return _ACTIONS[chosen[0]](Fields(self.given[chosen[0]], self._prefix + chosen[0]))

    def positive(self, name: str, default: int) -> int:
        """As in Kubernetes, 0 stands for the default."""
        return self.get(name, _count, "0") or default


def readiness_probe(text: str) -> ReadinessProbe | None:
    if not (given := parsers.json_object(text)):
        return None
    fields = Fields(given)
    defaults = {
        "initialDelaySeconds": 0,
        "timeoutSeconds": 1,
        "periodSeconds": 10,
        "successThreshold": 1,
        "failureThreshold": 1,
    }
    fields.allow(*_ACTIONS, *defaults)
    numbers = (fields.positive(name, default) for name, default in defaults.items())
    return ReadinessProbe(fields.action(*_ACTIONS), *numbers)


def request_target(text: str) -> str:
    """Returns a path and its query, fit for a request line."""
    return quote("/" + text.partition("#")[0].removeprefix("/"), safe="%/?:@!$&'()*+,;=[]")


def _host(text: str) -> str:
    if ":" in text:
        return parsers.ip_address(text.strip("[]"))
    if not re.fullmatch(r"([A-Za-z0-9_-]{1,63}(\.|$))*", text) or "\n" in text:
        raise ValueError("expected a host's name or address")
    return text


def _header_name(text: str) -> str:
    if not re.fullmatch(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+", text):
        raise ValueError("expected a header's name")
    return text.lower()


def _http_get(fields: Fields) -> HttpGet:
    fields.allow("port", "path", "host", "scheme", "httpHeaders")
    return HttpGet(
        fields.get("port", parsers.port),
        fields.get("path", request_target),
        fields.get("host", _host),
        fields.get("scheme", one_of("HTTP", "HTTPS"), "HTTP") == "HTTPS",
        tuple(
            (header.get("name", _header_name), header.get("value", parsers.header_value).strip())
            for header in fields.each("httpHeaders")
        ),
    )


def _tcp_socket(fields: Fields) -> TcpSocket:
    fields.allow("port", "host")
    return TcpSocket(fields.get("port", parsers.port), fields.get("host", _host))


def _grpc(fields: Fields) -> Grpc:
    fields.allow("port", "service")
    return Grpc(fields.get("port", parsers.port), fields.get("service", str))


def _exec(fields: Fields) -> ExecProbe:
    fields.allow("command")
    words: Any = fields.given.get("command")
    if not (isinstance(words, list) and words and words[0]):
        raise ValueError("exec.command: expected a list, of a program and its arguments")
    return ExecProbe(fields.get("command", parsers.command))


_ACTIONS: dict[str, Callable[[Fields], Action]] = {
    "httpGet": _http_get,
    "tcpSocket": _tcp_socket,
    "grpc": _grpc,
    "exec": _exec,
}
