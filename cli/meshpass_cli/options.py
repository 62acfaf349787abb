"""Lets the daemons' parsers check the command's options."""

from collections.abc import Callable
from typing import TypeVar

import typer

from meshpass._internal.settings import integer
from meshpass._internal.spiffe_id import parse_segment

T = TypeVar("T")

_MOST_USES = 10_000  # istiod stores a digest for each


def checked(parse: Callable[[str], T], option: str | None = None) -> Callable[[str], T]:
    def parse_option(text: str) -> T:
        try:
            return parse(text)
        except ValueError as error:
            raise typer.BadParameter(f"{text!r}: {error}", param_hint=option) from None

    return parse_option


def refuse_options(problem: str, **options: object) -> None:
    """Refuses the first of these options that was given."""
    for name, value in options.items():
        if value is not None:
            raise typer.BadParameter(f"it {problem}", param_hint=f"--{name.replace('_', '-')}")


checked_uses = checked(integer(1, _MOST_USES), "--uses")
checked_name = checked(parse_segment)  # of a namespace, a service account or a revision
