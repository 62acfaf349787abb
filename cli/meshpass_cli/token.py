"""`meshpass token`."""

import os
import stat
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from meshpass._internal.errors import MeshpassError
from meshpass._internal.extras import needs_extra
from meshpass._internal.files import make_directory
from meshpass._internal.settings import duration
from meshpass_cli.options import checked, checked_name

app = typer.Typer(help="Create the tokens that workloads join the mesh with.", no_args_is_help=True)


@app.command()
def create(
    namespace: Annotated[
        str,
        typer.Option(parser=checked_name, metavar="NAME", help="The namespace of the workload."),
    ],
    service_account: Annotated[
        str,
        typer.Option(
            parser=checked_name, metavar="NAME", help="The service account of the workload."
        ),
    ],
    state_dir: Annotated[
        Path, typer.Option(metavar="DIR", help="The state directory that istiod was started with.")
    ],
    ttl: Annotated[
        str,
        typer.Option(metavar="DURATION", help="How long the token is valid, such as 90s or 24h."),
    ] = "1h",
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Write the token to this file, with mode 0600, instead of printing it.",
        ),
    ] = None,
) -> None:
    """Create a mesh token, and print it or write it to a file."""
    lifetime = checked(duration(at_least=1), "--ttl")(ttl)
    with needs_extra("istiod"):
        from meshpass_istiod.authn.tokens import TokenKey
        from meshpass_istiod.storage.state_directory import StateDirectory
    key = TokenKey.load(StateDirectory(state_dir))
    token = key.create(namespace, service_account, time.time(), lifetime)
    if output:
        _write(output, token)
    else:
        print(token)


def _write(path: Path, token: str) -> None:
    """A running agent reads the old token or the new one, and the old file's mode never applies."""
    if os.path.lexists(path) and not (path.is_file() and not path.is_symlink()):
        raise MeshpassError(
            f"--output names {path}, which is not a regular file",
            "Name the file itself, and not a folder, a link or a device.",
        )
    make_directory(path.parent, 0o755, "--output")
    try:
        descriptor, draft = tempfile.mkstemp(prefix=".token-", dir=path.parent)
        try:
            with os.fdopen(descriptor, "w") as file:
                os.fchmod(descriptor, 0o600)
                os.fchown(descriptor, _owner_to_keep(path), -1)
                print(token, file=file, flush=True)
                os.fsync(descriptor)
            Path(draft).replace(path)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise MeshpassError(f"cannot write {path}: {error.strerror}", "Check --output.") from error


def _owner_to_keep(path: Path) -> int:
    """When root replaces an agent's token, the agent must still be able to read it.

    In a shared folder anyone could have made the old file, so the result is -1, for no change.
    """
    is_shared = path.parent.stat().st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return path.lstat().st_uid if os.geteuid() == 0 and path.exists() and not is_shared else -1
