"""What an authorization rule can ask about a caller or a request, and the values it may ask for."""

import re
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from meshpass_istiod.config import budget
from meshpass_istiod.config.common.headers import require_header_text, require_token
from meshpass_istiod.config.fields import is_ip_or_network, require

ONE_SEGMENT, ANY_SEGMENTS = "{*}", "{**}"

_LONGEST_PATTERN = 1024  # keeps the regex that it becomes within Envoy's limit
_LITERAL_SEGMENT = re.compile(r"[A-Za-z0-9._~%!$&'()+,;:@=-]+")


class Attribute(Enum):
    """Each value is its key in a `when`."""

    PRINCIPAL = "source.principal"
    NAMESPACE = "source.namespace"
    ACCOUNT = "source.serviceAccount"
    SOURCE_IP = "source.ip"
    REMOTE_IP = "remote.ip"
    REQUEST_PRINCIPAL = "request.auth.principal"
    AUDIENCES = "request.auth.audiences"
    PRESENTER = "request.auth.presenter"
    CLAIM = "request.auth.claims[<name>]"
    HEADER = "request.headers[<name>]"
    DESTINATION_IP = "destination.ip"
    PORT = "destination.port"
    SERVER_NAME = "connection.sni"
    METADATA = "experimental.envoy.filters.<filter>[<name>]"
    # Only an operation has these.
    HOST = "hosts"
    METHOD = "methods"
    PATH = "paths"


OF_PEER = frozenset({Attribute.PRINCIPAL, Attribute.NAMESPACE, Attribute.ACCOUNT})
OF_TOKEN = frozenset(
    {Attribute.REQUEST_PRINCIPAL, Attribute.AUDIENCES, Attribute.PRESENTER, Attribute.CLAIM}
)
_ADDRESSES = (Attribute.SOURCE_IP, Attribute.REMOTE_IP, Attribute.DESTINATION_IP)
_KEYS = {item.value: item for item in Attribute if "." in item.value}

# What one value takes to translate, in the budget's steps. These few become regexes or lists.
_STEPS = {Attribute.NAMESPACE: 200, Attribute.ACCOUNT: 200, Attribute.HOST: 50}
# Published block lists are long, and so are allowed all the values that a resource may have.
_STEPS |= dict.fromkeys(_ADDRESSES, 5)
_USUAL_STEPS = 20


class AttributeCondition(NamedTuple):
    """A condition on one attribute of a request.

    It is true if any of `values` matches, or there are none, and none of `not_values` does.
    """

    attribute: Attribute
    values: tuple[str, ...]
    not_values: tuple[str, ...]
    names: tuple[str, ...] = ()  # of the header, the nested claim, or the filter and its entry

    @property
    def steps(self) -> int:
        return _steps_of(self.attribute, (*self.values, *self.not_values))


def _steps_of(attribute: Attribute, values: Sequence[str]) -> int:
    count = len(values)
    if attribute is Attribute.REQUEST_PRINCIPAL:  # any slash may end the issuer
        count += sum(value.count("/") for value in values)
    return count * _STEPS.get(attribute, _USUAL_STEPS)


def parse_key(key: str) -> tuple[Attribute, tuple[str, ...]]:
    if header := re.fullmatch(r"request\.headers\[(.+)\]", key):
        require_token(header[1].removeprefix(":"), "key")
        return Attribute.HEADER, (header[1].lower(),)
    if claim := re.fullmatch(r"request\.auth\.claims((?:\[[^][]+\])+)", key):
        return Attribute.CLAIM, tuple(claim[1][1:-1].split("]["))
    if entry := re.fullmatch(r"experimental\.(envoy\.filters\.[^[]+)\[(.+)\]", key):
        return Attribute.METADATA, entry.groups()
    require(key in _KEYS, "key", f"{key!r} is none of {', '.join(_KEYS)}")
    return _KEYS[key], ()


def is_template(path: str) -> bool:
    return ONE_SEGMENT in path or ANY_SEGMENTS in path


def check_values(attribute: Attribute, values: Sequence[str], field: str) -> None:
    if values:
        budget.current().spend(_steps_of(attribute, values), field)
    for value in values:
        require(value, field, "a value is empty")
        require_header_text(value, field, "a value")
        if attribute in OF_PEER or attribute is Attribute.REQUEST_PRINCIPAL or is_template(value):
            is_short = len(value.encode()) <= _LONGEST_PATTERN
            require(is_short, field, f"a value is over {_LONGEST_PATTERN} bytes")
        if problem := _problem_with(attribute, value):
            raise ValueError(f"{field}: {value!r} {problem}")


def _problem_with(attribute: Attribute, value: str) -> str | None:
    if attribute in _ADDRESSES and not is_ip_or_network(value):
        return "is not an IP address or a CIDR range"
    if attribute is Attribute.PORT and not (
        re.fullmatch("[0-9]{1,5}", value) and int(value) < 2**16
    ):
        return "is not a port number"
    if attribute is Attribute.ACCOUNT and not re.fullmatch(r"([^/*]+/)?[^/*]+", value):
        return "is not <account> or <namespace>/<account>, with no wildcard"
    if attribute is Attribute.PRINCIPAL and value.startswith("spiffe://"):
        return "would match nobody: leave out spiffe://"
    if attribute is Attribute.METADATA and not value.strip("[]"):
        return "is an empty list"
    if attribute is Attribute.PATH and {"{", "}"} & set(value):
        return _problem_with_template(value)
    return None


def _problem_with_template(path: str) -> str | None:
    segments = path.removesuffix("/").split("/")
    operators = [item for item in segments[1:] if not _LITERAL_SEGMENT.fullmatch(item)]
    if segments[0] or not {ONE_SEGMENT, ANY_SEGMENTS}.issuperset(operators):
        return "must start with /, and have only {*}, {**} or plain text between its slashes"
    return "has an operator after {**}" if ANY_SEGMENTS in operators[:-1] else None
