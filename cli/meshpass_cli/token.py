"""`meshpass token`."""

import asyncio
import os
import stat
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from meshpass._internal.addresses import Address
from meshpass._internal.dns_names import parse_dns_names
from meshpass._internal.errors import MeshpassError
from meshpass._internal.extras import needs_extra
from meshpass._internal.files import make_directory
from meshpass._internal.settings import duration
from meshpass_cli.options import checked, checked_name, checked_uses, refuse_options
from meshpass_cli.reach import USUAL_NAMESPACE, ContextName, Kubeconfig, StateDir, cluster_context

if TYPE_CHECKING:
    from meshpass_istiod.admin.join_tokens import JoinRequest
    from meshpass_istiod.authn.grant import Grant
    from meshpass_istiod.kube.kubeconfig import Context

_JOIN = "For a join token"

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
    state_dir: StateDir = None,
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
    join: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help="Make a join token for 'meshpass-agent certs'. It carries this address of "
            "istiod, pins the mesh's root, and works once.",
            rich_help_panel=_JOIN,
        ),
    ] = None,
    uses: Annotated[
        str | None,
        typer.Option(
            metavar="N", help="How many times the token works (default: 1).", rich_help_panel=_JOIN
        ),
    ] = None,
    dns: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A DNS name for the certificate and its renewals. Repeat it for more.",
            rich_help_panel=_JOIN,
        ),
    ] = None,
    max_cert_ttl: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION",
            help="The longest lifetime of the certificate and its renewals.",
            rich_help_panel=_JOIN,
        ),
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: ContextName = None,
    istio_namespace: Annotated[
        str | None,
        typer.Option(
            parser=checked_name,
            metavar="NAME",
            help=f"The namespace that istiod runs in, in a cluster (default: {USUAL_NAMESPACE}).",
        ),
    ] = None,
) -> None:
    """Create a mesh token, or with --join a join token."""
    lifetime = checked(duration(at_least=1), "--ttl")(ttl)
    cluster = {"kubeconfig": kubeconfig, "context": context, "istio_namespace": istio_namespace}
    if state_dir:
        refuse_options("is for a cluster, and cannot go with --state-dir", **cluster)
    if output:
        _verify_replaceable(output)
    if join is None:
        refuse_options("needs --join", uses=uses, dns=dns, max_cert_ttl=max_cert_ttl, **cluster)
        if not state_dir:
            raise typer.BadParameter("it is required without --join", param_hint="--state-dir")
        token = _mesh_token(state_dir, namespace, service_account, lifetime)
    else:
        address = checked(Address.parse_remote, "--join")(join)
        with needs_extra("istiod"):
            from meshpass_istiod.admin.join_tokens import JoinRequest, create_in_state_directory

        count = 1 if uses is None else checked_uses(uses)
        grant = _grant(dns or [], max_cert_ttl)
        request = JoinRequest(address, namespace, service_account, lifetime, count, grant)
        if state_dir:
            token = create_in_state_directory(state_dir, request).text
        else:
            where = cluster_context(kubeconfig, context), istio_namespace or USUAL_NAMESPACE
            token = asyncio.run(_join_token_in_cluster(*where, request))
    if output:
        _write(output, token)
    else:
        print(token)


def _mesh_token(state_dir: Path, namespace: str, service_account: str, lifetime: float) -> str:
    with needs_extra("istiod"):
        from meshpass_istiod.authn.tokens import TokenKey
        from meshpass_istiod.storage.state_directory import StateDirectory
    key = TokenKey.load(StateDirectory(state_dir))
    return key.create(namespace, service_account, time.time(), lifetime)


def _grant(dns: list[str], max_cert_ttl: str | None) -> "Grant":
    from meshpass_istiod.authn.grant import Grant

    try:
        names = parse_dns_names(dns)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--dns") from None
    parse_cap = checked(duration(at_least=2), "--max-cert-ttl")
    cap = None if max_cert_ttl is None else int(parse_cap(max_cert_ttl))
    return Grant(dns_names=names, max_lifetime=cap, opens_xds=False)


async def _join_token_in_cluster(context: "Context", namespace: str, request: "JoinRequest") -> str:
    from meshpass_istiod.admin.join_tokens import create_in_cluster
    from meshpass_istiod.kube.api import Api

    api = Api(context)
    try:
        return (await create_in_cluster(api, namespace, request)).text
    finally:
        await api.close()


def _verify_replaceable(path: Path) -> None:
    if os.path.lexists(path) and not (path.is_file() and not path.is_symlink()):
        raise MeshpassError(
            f"--output names {path}, which is not a regular file",
            "Name the file itself, and not a folder, a link or a device.",
        )


def _write(path: Path, token: str) -> None:
    """A running agent reads the old token or the new one, and the old file's mode never applies."""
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
