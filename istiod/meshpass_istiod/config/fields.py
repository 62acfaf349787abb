"""What the kinds' models are made of."""

import ipaddress
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, ClassVar, TypeVar

import msgspec

T = TypeVar("T")
PortNumber = Annotated[int, msgspec.Meta(ge=1, le=65535)]
Labels = dict[str, str]

_DNS_LABEL = r"[A-Za-z0-9_]([A-Za-z0-9_-]{0,61}[A-Za-z0-9])?"
_HOST = re.compile(rf"\*|(\*\.)?{_DNS_LABEL}(\.{_DNS_LABEL})*")


class Model(msgspec.Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    """A model checks itself in `__post_init__`, and raises ValueError("field: problem")."""

    # Istio's fields that are accepted and reported, and have no effect.
    ignored: ClassVar[tuple[str, ...]] = ()

    def ignored_fields(self) -> Iterator[tuple[str | int, ...]]:
        """The path of each ignored field that is set, here or below."""
        for attribute, name in zip(
            self.__struct_fields__, self.__struct_encode_fields__, strict=True
        ):
            value = getattr(self, attribute)
            if name in self.ignored and value:
                yield (name,)
            elif isinstance(value, Model):
                yield from ((name, *path) for path in value.ignored_fields())
            elif isinstance(value, tuple):
                for index, item in enumerate(value):
                    if isinstance(item, Model):
                        yield from ((name, index, *path) for path in item.ignored_fields())


def require(condition: object, field: str, problem: str) -> None:
    if not condition:
        raise ValueError(f"{field}: {problem}")


def checked(parse: Callable[[str], T], field: str, text: str) -> T:
    try:
        return parse(text)
    except ValueError as error:
        raise ValueError(f"{field}: {text!r}: {error}") from None


def selects(selector: Mapping[str, str], labels: Mapping[str, str]) -> bool:
    return selector.items() <= labels.items()


def is_host(text: str) -> bool:
    """A DNS name, which may start with a wildcard."""
    return len(text) <= 253 and bool(_HOST.fullmatch(text))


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
    """Whether `namespace` can see what the namespace `owner` has."""
    return "*" in export_to or namespace in export_to or (namespace == owner and "." in export_to)
