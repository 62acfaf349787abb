"""Headers that a route sets, adds or removes."""

import re
from collections.abc import Iterator
from typing import Annotated

import msgspec

from meshpass_istiod.config.common.header_variables import unknown_variables
from meshpass_istiod.config.fields import Model, require

AUTHORITY_HEADERS = ("host", ":authority")

# Envoy's own limits.
_LONGEST = 16384
_Values = Annotated[dict[str, str], msgspec.Meta(max_length=250)]  # four maps make up its 1,000

_TOKEN = re.compile(r"[0-9A-Za-z!#$%&'*+.^_`|~-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def require_token(text: str, field: str, kind: str = "a header's name") -> None:
    require(_TOKEN.fullmatch(text), field, f"{text!r} is not {kind}")
    require(len(text) <= _LONGEST, field, f"{kind} is over {_LONGEST} bytes")


def require_writable(header: str, field: str) -> None:
    require_token(header, field)
    require(header.lower() != "host", field, "the Host header cannot be set")


def require_header_text(text: str, field: str, subject: str = "this") -> None:
    """The message leaves the text out, as it may be a credential."""
    require(not _CONTROL.search(text), field, f"{subject} has a line break or a control character")
    require(len(text.encode()) <= _LONGEST, field, f"{subject} is over {_LONGEST} bytes")


class HeaderOperations(Model, frozen=True):
    set: _Values = {}
    add: _Values = {}
    remove: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for field, values in (("set", self.set), ("add", self.add)):
            for name, value in values.items():
                require_header_text(value, field, f"the value of {name!r}")
                if name.lower() not in AUTHORITY_HEADERS:
                    require_token(name, field)
                    list(unknown_variables(value, field, f"the value of {name!r}"))
        for name in self.remove:
            require(name.lower() not in AUTHORITY_HEADERS, "remove", f"{name!r} cannot be removed")
            require_token(name, "remove")

    def unsendable(self) -> Iterator[tuple[str, str, str]]:
        """Yields the field, the header and the variable for each value that Envoy may reject."""
        for field, values in (("set", self.set), ("add", self.add)):
            for name, value in values.items():
                is_literal = name.lower() in AUTHORITY_HEADERS
                if not is_literal and (variable := next(unknown_variables(value), None)):
                    yield field, name, variable

    def sendable(self) -> "HeaderOperations":
        """Leaves those values out. A header that was to be set is removed, as it may be forged."""
        if not (lost := {(field, name) for field, name, _ in self.unsendable()}):
            return self
        return HeaderOperations(
            set={name: value for name, value in self.set.items() if ("set", name) not in lost},
            add={name: value for name, value in self.add.items() if ("add", name) not in lost},
            remove=(*self.remove, *(name for name in sorted(self.set) if ("set", name) in lost)),
        )

    @property
    def authority(self) -> str:
        """Returns the Host that this sets, if any."""
        values = (*self.set.items(), *self.add.items())
        return next((value for name, value in values if name.lower() in AUTHORITY_HEADERS), "")


class Headers(Model, frozen=True):
    request: HeaderOperations = HeaderOperations()
    response: HeaderOperations = HeaderOperations()

    def __post_init__(self) -> None:
        require(not self.response.authority, "response", "only a request has a Host to set")
