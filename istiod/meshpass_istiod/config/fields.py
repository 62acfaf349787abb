"""What the kinds' models are made of."""

import ipaddress
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Annotated, Any, TypeVar
from urllib.parse import urlsplit

import msgspec

from meshpass._internal.compatibility import Names, Status, names
from meshpass._internal.durations import parse_duration

T = TypeVar("T")
PortNumber = Annotated[int, msgspec.Meta(ge=1, le=65535)]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]
WholePercent = Annotated[int, msgspec.Meta(ge=0, le=100)]
Percentage = Annotated[float, msgspec.Meta(ge=0, le=100)]
Name = Annotated[str, msgspec.Meta(min_length=1)]
Labels = dict[str, str]

_TEN_YEARS = "87600h"
_DNS_LABEL = r"[A-Za-z0-9_]([A-Za-z0-9_-]{0,61}[A-Za-z0-9])?"
_HOST = re.compile(rf"\*|(\*\.)?{_DNS_LABEL}(\.{_DNS_LABEL})*")
_LABEL_TEXT = r"[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
_LABEL_NAME = re.compile(rf"([A-Za-z0-9.-]{{1,253}}/)?{_LABEL_TEXT}")
_LABEL_VALUE = re.compile(f"({_LABEL_TEXT})?")


class Model(msgspec.Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    """A model checks itself in `__post_init__`, and raises ValueError("field: problem")."""

    def named_values(self) -> Iterator[tuple[str, Any]]:
        """Returns each field, as YAML spells it."""
        return zip(self.__struct_encode_fields__, msgspec.structs.astuple(self), strict=True)

    def ignored_fields(self) -> Iterator[tuple[str | int, ...]]:
        """Returns the path of each ignored field that is set, here or below."""
        unsupported = _unsupported_in(type(self).__name__)
        for name, value in self.named_values():
            if name in unsupported and value:
                yield (name,)
            elif isinstance(value, Model):
                yield from ((name, *path) for path in value.ignored_fields())
            elif isinstance(value, tuple):
                for index, item in enumerate(value):
                    if isinstance(item, Model):
                        yield from ((name, index, *path) for path in item.ignored_fields())


def fields_of(model_name: str) -> Names:
    """Returns the status of each field that Istio has in this part of a resource."""
    return names("resources", "fields", model_name)


@cache
def _unsupported_in(model_name: str) -> frozenset[str]:
    return frozenset(fields_of(model_name).having(Status.UNSUPPORTED))


class PortSelector(Model, frozen=True):
    number: PortNumber


def require(condition: object, field: str, problem: str) -> None:
    if not condition:
        raise ValueError(f"{field}: {problem}")


def checked(parse: Callable[[str], T], field: str, text: str) -> T:
    try:
        return parse(text)
    except ValueError as error:
        raise ValueError(f"{field}: {text!r}: {error}") from None


def check_duration(
    field: str, text: str | None, least: str = "1ms", most: str = _TEN_YEARS
) -> None:
    if text is not None:
        seconds = checked(parse_duration, field, text)
        is_within = parse_duration(least) <= seconds <= parse_duration(most)
        require(is_within, field, f"expected a duration from {least} to {most}")
        # Envoy counts in milliseconds, and would take less than one for no limit at all.
        require(not 0 < seconds < 0.001, field, "expected 0s, or 1ms or more")


def require_paths(**paths: str) -> None:
    for field, path in paths.items():
        # In a secret's name, a tilde separates two paths.
        require(path.isprintable() and "~" not in path, field, "expected a path, with no ~")


def fault_in_selector(selector: Mapping[str, str]) -> str | None:
    """Says why a selector would select nothing, if one of its labels is not valid in Kubernetes."""
    for name, value in selector.items():
        if not (_LABEL_NAME.fullmatch(name) and _LABEL_VALUE.fullmatch(value)):
            return (
                f"{name!a} would select nothing: {f'{name}={value}'!a} is not a valid label,"
                " which has up to 63 letters, digits and inner '-', '_' or '.'"
            )
    return None


def require_selector(selector: Mapping[str, str], field: str) -> None:
    if fault := fault_in_selector(selector):
        raise ValueError(f"{field}: {fault}")


def selects(selector: Mapping[str, str], labels: Mapping[str, str]) -> bool:
    return selector.items() <= labels.items()


def is_host(text: str) -> bool:
    """Says whether the text is a DNS name, which may start with a wildcard."""
    return len(text) <= 253 and bool(_HOST.fullmatch(text))


def without_final_dot(host: str) -> str:
    """`example.com.` is the host `example.com`. A dot after anything but a name stays."""
    name = host.removesuffix(".")
    return name if name != "*" and not name.replace(".", "").isdigit() and is_host(name) else host


def is_host_as_written(text: str) -> bool:
    """Says whether the text is a DNS name, which may also end with a dot."""
    return is_host(without_final_dot(text))


def is_ip(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return "%" not in text


def is_ip_or_network(text: str) -> bool:
    try:
        ipaddress.ip_network(text, strict=False)
    except ValueError:
        return False
    return "%" not in text


def host_matches(pattern: str, host: str) -> bool:
    return host.endswith(pattern[1:]) if pattern.startswith("*") else host == pattern


def is_exported(export_to: tuple[str, ...], owner: str, namespace: str) -> bool:
    """Says whether `namespace` can see what the namespace `owner` has."""
    return "*" in export_to or namespace in export_to or (namespace == owner and "." in export_to)


def parse_url(text: str) -> str:
    url = urlsplit(text)
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError("expected an http or https URL")
    return text
