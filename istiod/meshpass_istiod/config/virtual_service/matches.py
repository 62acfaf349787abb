"""The conditions of a VirtualService's routes."""

import re
from typing import Annotated

import msgspec
import re2
from msgspec.structs import force_setattr

from meshpass_istiod.config import budget
from meshpass_istiod.config.common.headers import require_token
from meshpass_istiod.config.fields import (
    Labels,
    Model,
    is_host,
    is_ip_or_network,
    require,
    without_final_dot,
)

MESH = "mesh"  # among gateways, it stands for all sidecars

# Both agents let Envoy take 32,768. The margin is for another release of RE2.
_LARGEST_PROGRAM = 30_000
# RE2 sizes a program only once it is built, which can take minutes or gigabytes. These three stop
# it sooner, and each is well past what a program within the limit needs.
_LONGEST_REGEX = 256 * 1024
_MOST_PARTS = 10 * _LARGEST_PROGRAM
_COMPILER_BYTES = 768 * 1024
_PARTS_OF_A_UNICODE_CLASS = 100
_ESCAPE_OR_REPEAT = re.compile(r"\\(x\{|.)|\{(?:([0-9]{1,4}),)?([0-9]{1,4}),?\}")
_IGNORES_CASE = re.compile(r"\(\?[a-zA-Z]*i")
# What RE2 was measured to take for both encodings, in the budget's steps.
_STEPS_OF_A_REGEX, _STEPS_OF_A_CLASS, _STEPS_OF_A_FOLDED_CLASS = 40, 500, 8000
_SQUARED_CHOICES_PER_STEP = 200
_LONGEST_PARAMETER = 1024
_PSEUDO_HEADERS = (":authority", ":method", ":path", ":scheme", ":protocol")
_CLAIMS = "@request.auth.claims"
_GATEWAY = re.compile(r"((\.|[\w-]+)/)?[\w-]+(\.[\w-]+)*", re.ASCII)


def groups_in_regex(pattern: str, field: str) -> int:
    """Compiles it as proxies will: Envoy reads a regex byte by byte, and gRPC as UTF-8."""
    require(pattern, field, "a regex cannot be empty")
    is_short = len(pattern.encode()) <= _LONGEST_REGEX
    require(is_short, field, f"this regex is over {_LONGEST_REGEX} bytes")
    too_complex = f"this regex is too complex: its program's size is over {_LARGEST_PROGRAM}"
    require(_expanded_parts(pattern) <= _MOST_PARTS, field, too_complex)
    allowance = budget.current()
    if (steps := _steps_to_compile(pattern)) > budget.MOST_STEPS:
        problem = f"it takes {steps} steps to compile, over {budget.MOST_STEPS}"
        raise ValueError(f"{field}: this regex is too complex: {problem}")
    allowance.spend(steps, field)
    if pattern not in allowance.regexes:
        try:
            allowance.regexes[pattern] = _compile(pattern, field, too_complex)
        except ValueError:
            allowance.left -= _LARGEST_PROGRAM  # a placeholder reads on past a faulty regex
            raise
    size, groups = allowance.regexes[pattern]
    allowance.spend(size // 2, field)
    return groups


def _compile(pattern: str, field: str, too_complex: str) -> tuple[int, int]:
    """Returns the size of the larger program, and the number of groups."""
    largest = 0
    for encoding in (re2.Options.Encoding.LATIN1, re2.Options.Encoding.UTF8):
        options = re2.Options()
        options.encoding, options.log_errors, options.max_mem = encoding, False, _COMPILER_BYTES
        try:
            compiled = re2.compile(pattern.encode(), options)
        except re2.error as error:
            reason = error.args[0].decode(errors="replace")
            require(not reason.startswith("pattern too large"), field, too_complex)
            raise ValueError(f"{field}: not a regex in RE2's syntax: {reason}") from None
        size = compiled.programsize
        problem = f"this regex is too complex: its program has size {size}, over {_LARGEST_PROGRAM}"
        require(size <= _LARGEST_PROGRAM, field, problem)
        largest = max(largest, size)
    return largest, int(compiled.groups)


def _steps_to_compile(pattern: str) -> int:
    """A chain of optional parts takes quadratic time, and so every choice is taken for one."""
    found = _ESCAPE_OR_REPEAT.findall(pattern)
    choices = sum(map(pattern.count, "?*+|")) - pattern.count("(?") + pattern.count(r"\(?")
    choices += sum(max(0, int(most) - int(least)) for _, least, most in found if least)
    classes = sum(escaped in ("p", "P") for escaped, _, _ in found)
    each_class = _STEPS_OF_A_FOLDED_CLASS if _IGNORES_CASE.search(pattern) else _STEPS_OF_A_CLASS
    linear = _STEPS_OF_A_REGEX + len(pattern) + classes * each_class
    return linear + choices**2 // _SQUARED_CHOICES_PER_STEP


def _expanded_parts(pattern: str) -> int:
    """Roughly what RE2 makes of its counted repeats and Unicode classes."""
    return sum(
        _PARTS_OF_A_UNICODE_CLASS if escaped in ("p", "P") else int(count or 0)
        for escaped, _, count in _ESCAPE_OR_REPEAT.findall(pattern)
    )


def require_gateways(names: tuple[str, ...]) -> None:
    for name in names:
        require(_GATEWAY.fullmatch(name), "gateways", f"{name!r} is not name or namespace/name")


def claim_path(header: str) -> list[str]:
    """Returns the nested claims that a match's header name stands for. A real header has none."""
    if not header.lower().startswith(_CLAIMS):
        return []
    rest = header[len(_CLAIMS) :]
    if rest.startswith("[") and rest.endswith("]"):
        return rest[1:-1].split("][")
    return rest[1:].split(".") if rest.startswith(".") else []


class StringMatch(Model, frozen=True):
    exact: str | None = None
    prefix: str | None = None
    regex: str | None = None

    def __post_init__(self) -> None:
        given = [field for field in self.__struct_fields__ if getattr(self, field) is not None]
        if len(given) > 1:
            raise ValueError(f"{given[1]}: give only one of exact, prefix and regex")
        if self.regex is not None and not self.takes_any_value:
            groups_in_regex(self.regex, "regex")

    @property
    def takes_any_value(self) -> bool:
        return self.exact is None and not self.prefix and self.regex is None


class UnwantedValue(StringMatch, frozen=True):
    @property
    def takes_any_value(self) -> bool:
        """Istio takes `*`, though it is no regex, to mean that the header must be absent."""
        return self.regex == "*" or super().takes_any_value


class SourceMatch(Model, frozen=True, kw_only=True):
    """What is settled for each proxy and port, before any request comes."""

    port: Annotated[int, msgspec.Meta(ge=0, le=65535)] = 0
    source_labels: Labels = {}
    source_namespace: str = ""
    gateways: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        require_gateways(self.gateways)


class HttpMatch(SourceMatch, frozen=True):
    name: str = ""
    uri: StringMatch | None = None
    ignore_uri_case: bool = False
    scheme: StringMatch | None = None
    method: StringMatch | None = None
    authority: StringMatch | None = None
    headers: dict[str, StringMatch] = {}
    without_headers: dict[str, UnwantedValue] = {}
    query_params: dict[str, StringMatch] = {}
    stat_prefix: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        for field, names in (("headers", self.headers), ("withoutHeaders", self.without_headers)):
            for name in names:
                if name.lower().startswith(_CLAIMS):
                    path, forms = claim_path(name), f"{_CLAIMS}.a.b or {_CLAIMS}[a][b]"
                    require(path and all(path), field, f"{name!r} is not of the form {forms}")
                elif name not in _PSEUDO_HEADERS:
                    require_token(name, field)
        for name in self.query_params:
            fits = 0 < len(name.encode()) <= _LONGEST_PARAMETER
            require(fits, "queryParams", f"a name has 1 to {_LONGEST_PARAMETER} bytes")

    @property
    def reads_claims(self) -> bool:
        return any(map(claim_path, (*self.headers, *self.without_headers)))


class _ConnectionMatch(SourceMatch, frozen=True, kw_only=True):
    destination_subnets: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        for subnet in self.destination_subnets:
            require(is_ip_or_network(subnet), "destinationSubnets", f"{subnet!r} is no IP or CIDR")


class TcpMatch(_ConnectionMatch, frozen=True):
    source_subnet: str = ""


class TlsMatch(_ConnectionMatch, frozen=True):
    sni_hosts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.sni_hosts, "sniHosts", "name at least one")
        # A server name in TLS never has a final dot.
        force_setattr(self, "sni_hosts", tuple(map(without_final_dot, self.sni_hosts)))
        for host in self.sni_hosts:
            require(is_host(host), "sniHosts", f"{host!r} is not a host name")
