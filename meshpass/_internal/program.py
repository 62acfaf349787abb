"""How a daemon's command line starts it and how it ends."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from meshpass import __version__
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import write_last_words

FAILURE = 255  # as Istio's programs exit


class CommandLine(argparse.ArgumentParser):
    """Reports a bad flag like any other bad setting."""

    def error(self, message: str) -> NoReturn:
        raise MeshpassError(message, f"See '{self.prog} --help'.")

    def add_version_flag(self) -> None:
        self.add_argument(
            "--version",
            action="version",
            version=version_line(self.prog),
            help="print the version and exit",
        )


def folder_or_file(text: str) -> Path:
    if not text:  # as from a variable that is not set; it would mean the working directory
        raise argparse.ArgumentTypeError("expected a path")
    return Path(text)


def version_line(program: str) -> str:
    return f"{program} {__version__}"


def run_program(name: str, body: Callable[[], int], failure: int = FAILURE) -> NoReturn:
    """Exit with `body`'s status. A MeshpassError, even from a task, is one line and `failure`."""
    try:
        status = body()
    except* MeshpassError as errors:
        write_last_words(name, str(first_error(errors)))
        status = failure
    except* KeyboardInterrupt:
        status = 130
    sys.exit(status)


def first_error(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
