"""The options by which a subcommand finds its mesh."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from meshpass._internal.errors import MeshpassError
from meshpass._internal.extras import needs_extra
from meshpass._internal.files import is_absent
from meshpass_cli.options import checked_name

if TYPE_CHECKING:
    from meshpass_istiod.admin.remote import Mesh

T = TypeVar("T")

HAS_PROBLEM = 3  # 1 is for a command that could not ask, and 2 for a bad option
USUAL_NAMESPACE = "istio-system"

StateDir = Annotated[Path | None, typer.Option(metavar="DIR", help="istiod's --state-dir.")]
Kubeconfig = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A cluster. Unset: KUBECONFIG, then ~/.kube/config."),
]
Namespace = Annotated[
    str,
    typer.Option("--namespace", "-n", parser=checked_name, metavar="NAME", help="istiod's."),
]


def with_mesh(
    state_dir: Path | None,
    kubeconfig: Path | None,
    namespace: str,
    work: Callable[["Mesh"], Awaitable[T]],
) -> T:
    if state_dir and kubeconfig:
        raise typer.BadParameter("give it or --kubeconfig, not both", param_hint="--state-dir")
    with needs_extra("istiod"):
        from meshpass_istiod.admin import remote

    async def run() -> T:
        if state_dir:
            return await work(remote.by_state_directory(state_dir))
        async with remote.by_cluster(kubeconfig or usual_kubeconfig(), namespace) as mesh:
            return await work(mesh)

    return asyncio.run(run())


def usual_kubeconfig() -> Path:
    match list(dict.fromkeys(filter(None, os.environ.get("KUBECONFIG", "").split(os.pathsep)))):
        case [only]:
            return Path(only)
        case [_, *_]:
            raise MeshpassError("KUBECONFIG lists several files", "Choose one with --kubeconfig.")
    with suppress(RuntimeError):  # a user with no home
        if not is_absent(default := Path.home() / ".kube/config"):
            return default
    raise MeshpassError("there is no mesh to ask", "Give --state-dir DIR or --kubeconfig FILE.")
