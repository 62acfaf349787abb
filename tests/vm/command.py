"""`meshpass vm bundle`, in this process and inside a network namespace."""

import pytest
import typer

from meshpass._internal.errors import MeshpassError
from meshpass_cli.main import app


def bundle(namespace, *arguments):
    words = ["vm", "bundle", *map(str, arguments)]
    namespace.call(lambda: app(words, standalone_mode=False))


def refusal(namespace, *arguments):
    with pytest.raises((MeshpassError, typer.BadParameter)) as caught:
        bundle(namespace, *arguments)
    error = caught.value
    return str(error) if isinstance(error, MeshpassError) else error.format_message()
