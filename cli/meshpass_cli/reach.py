"""The options by which a subcommand finds its mesh."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from meshpass._internal.errors import MeshpassError
from meshpass._internal.extras import needs_extra
from meshpass_cli.options import checked_name

if TYPE_CHECKING:
    from meshpass_istiod.admin.remote import MeshClient
    from meshpass_istiod.kube.kubeconfig import Context

T = TypeVar("T")

HAS_PROBLEM = 3  # 1 is for a command that could not ask, and 2 for a bad option
USUAL_NAMESPACE = "istio-system"

StateDir = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The state directory that istiod was started with."),
]
Kubeconfig = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="The kubeconfig of istiod's cluster (default: KUBECONFIG, otherwise ~/.kube/config).",
    ),
]
ContextName = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The kubeconfig context to use (default: the current context)."
    ),
]
Namespace = Annotated[
    str,
    typer.Option(
        "--namespace",
        "-n",
        parser=checked_name,
        metavar="NAME",
        help="The namespace that istiod runs in.",
    ),
]


def with_mesh(
    state_dir: Path | None,
    kubeconfig: Path | None,
    context: str | None,
    namespace: str,
    work: Callable[["MeshClient"], Awaitable[T]],
) -> T:
    if state_dir and (kubeconfig or context):
        other = "--kubeconfig" if kubeconfig else "--context"
        raise typer.BadParameter(f"give it or {other}, not both", param_hint="--state-dir")
    with needs_extra("istiod"):
        from meshpass_istiod.admin import remote

    async def run() -> T:
        if state_dir:
            return await work(remote.by_state_directory(state_dir))
        async with remote.by_cluster(cluster_context(kubeconfig, context), namespace) as mesh:
            return await work(mesh)

    return asyncio.run(run())


def cluster_context(kubeconfig: Path | None, name: str | None) -> "Context":
    with needs_extra("istiod"):
        from meshpass_istiod.kube.kubeconfig import NoKubeconfigError, load_context

    try:
        return load_context(kubeconfig, name)
    except NoKubeconfigError as error:
        raise MeshpassError(error.cause, "Give --state-dir DIR or --kubeconfig FILE.") from None
