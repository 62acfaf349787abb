"""Lets the daemons' parsers check the command's options."""

from collections.abc import Callable
from typing import TypeVar

import typer

T = TypeVar("T")


def checked(parse: Callable[[str], T], option: str | None = None) -> Callable[[str], T]:
    def parse_option(text: str) -> T:
        try:
            return parse(text)
        except ValueError as error:
            raise typer.BadParameter(f"{text!r}: {error}", param_hint=option) from None

    return parse_option
