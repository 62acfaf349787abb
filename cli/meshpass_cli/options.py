"""Lets the daemons' parsers check the command's options."""

from collections.abc import Callable
from typing import TypeVar

import typer

from meshpass._internal.spiffe_id import parse_segment

T = TypeVar("T")


def checked(parse: Callable[[str], T], option: str | None = None) -> Callable[[str], T]:
    def parse_option(text: str) -> T:
        try:
            return parse(text)
        except ValueError as error:
            raise typer.BadParameter(f"{text!r}: {error}", param_hint=option) from None

    return parse_option


checked_name = checked(parse_segment)  # of a namespace, a service account or a revision
