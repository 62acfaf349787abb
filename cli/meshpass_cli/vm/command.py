"""`meshpass vm bundle`."""

import asyncio
import sys
from contextlib import AsyncExitStack
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated

import typer

from meshpass._internal.addresses import Address
from meshpass._internal.clock import format_time
from meshpass._internal.extras import needs_extra
from meshpass._internal.logs import printable
from meshpass._internal.settings import duration
from meshpass._internal.spiffe_id import parse_segment
from meshpass_cli.options import checked, checked_name, checked_uses, refuse_options
from meshpass_cli.reach import USUAL_NAMESPACE, ContextName, Kubeconfig, StateDir, cluster_context
from meshpass_cli.vm.folder import BundleFolder
from meshpass_cli.vm.istiod_address import IstiodAddress

EXAMPLES = """\
Without a cluster, on istiod's host:

meshpass vm bundle api -n shop -o api --state-dir /var/lib/meshpass-istiod

For a revision in a cluster, whose host name the VMs cannot resolve:

meshpass vm bundle api -n shop -o api --revision blue --istiod-ip 192.0.2.10
"""

_SETTINGS = Path("/etc/meshpass-istiod")  # as in the systemd unit
_STANDALONE, _CLUSTER = "With no cluster", "With a cluster"


def bundle(
    group: Annotated[
        str,
        typer.Argument(metavar="GROUP", help="The name of the WorkloadGroup that the VMs join."),
    ],
    namespace: Annotated[
        str,
        typer.Option(
            "--namespace",
            "-n",
            parser=checked_name,
            metavar="NAME",
            help="The namespace of the WorkloadGroup.",
        ),
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="DIR", help="The directory to create for the bundle."
        ),
    ],
    state_dir: StateDir = None,
    kubeconfig: Kubeconfig = None,
    context: ContextName = None,
    address: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help="The address at which the VMs reach istiod (default: the chart's machines.host, "
            "otherwise the mesh's discoveryAddress).",
        ),
    ] = None,
    istiod_ip: Annotated[
        str | None,
        typer.Option(
            metavar="IP", help="The IP address of istiod, if the VMs cannot resolve its host name."
        ),
    ] = None,
    check: Annotated[
        bool,
        typer.Option(
            help="Connect to istiod at that address and verify its certificate, as the VMs will."
        ),
    ] = True,
    ttl: Annotated[
        str,
        typer.Option(
            metavar="DURATION", help="How long the bundle's token is valid for joining the mesh."
        ),
    ] = "1h",
    uses: Annotated[
        str | None,
        typer.Option(
            metavar="N", help="How many VMs can join with the bundle (default: any number)."
        ),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace an existing bundle in the output directory.")
    ] = False,
    config_dir: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="The directory that istiod reads resources from, without a cluster "
            f"(default: {_SETTINGS}/config).",
            rich_help_panel=_STANDALONE,
        ),
    ] = None,
    mesh_config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The mesh settings file that istiod reads, without a cluster "
            f"(default: {_SETTINGS}/mesh.yaml, unless you pass --config-dir).",
            rich_help_panel=_STANDALONE,
        ),
    ] = None,
    istio_namespace: Annotated[
        str | None,
        typer.Option(
            parser=checked_name,
            metavar="NAME",
            help=f"The namespace that istiod runs in (default: {USUAL_NAMESPACE}).",
            rich_help_panel=_CLUSTER,
        ),
    ] = None,
    revision: Annotated[
        str | None,
        typer.Option(
            parser=checked_name,
            metavar="NAME",
            help="The revision of istiod that the VMs connect to, in a cluster.",
            rich_help_panel=_CLUSTER,
        ),
    ] = None,
) -> None:
    """Write the files that a VM needs to join the mesh.

    The bundle holds the settings, trust bundle and token for the VMs of one WorkloadGroup.
    """
    group = checked(parse_segment, "GROUP")(group)
    lifetime = checked(duration(at_least=1), "--ttl")(ttl)
    count = None if uses is None else checked_uses(uses)
    chosen = None if address is None else checked(Address.parse_remote, "--address")(address)
    ip = None if istiod_ip is None else checked(ip_address, "--istiod-ip")(istiod_ip)
    if state_dir:
        refuse_options(
            "is for a cluster, and cannot go with --state-dir",
            kubeconfig=kubeconfig,
            context=context,
            istio_namespace=istio_namespace,
            revision=revision,
        )
    else:
        refuse_options("needs --state-dir", config_dir=config_dir, mesh_config=mesh_config)
    folder = BundleFolder(output, may_replace=force)
    with needs_extra("istiod"):
        from meshpass_cli.vm import contents, sources
        from meshpass_istiod.admin.join_tokens import JoinRequest
        from meshpass_istiod.authn.grant import Grant

    async def write() -> None:
        async with AsyncExitStack() as stack:
            source: sources.BundleSource
            if state_dir:
                mesh_file = mesh_config or (None if config_dir else _SETTINGS / "mesh.yaml")
                source = sources.Standalone(
                    state_dir, config_dir or _SETTINGS / "config", mesh_file
                )
            else:
                source = sources.InCluster(
                    cluster_context(kubeconfig, context),
                    istio_namespace or USUAL_NAMESPACE,
                    revision,
                )
                stack.push_async_callback(source.close)
            mesh, found = await source.mesh(), await source.group(namespace, group)
            istiod = IstiodAddress(chosen or mesh.address, ip, source.how_to_name)
            files = contents.public_files(mesh, found, istiod, _warn)
            if check:
                istiod.verify(mesh.roots)
            service_account = contents.service_account_of(found)
            if count is None:
                token = await source.token(namespace, service_account, lifetime)
            else:
                token = await source.join_token(
                    JoinRequest(
                        istiod.address, namespace, service_account, lifetime, count, Grant()
                    )
                )
        folder.write(files, token.text)
        who = "VMs" if count is None else f"{count} VM{'s' * (count > 1)}"
        print(
            f"Wrote {output} for spiffe://{mesh.trust_domain}/ns/{namespace}/sa/{service_account}.\n"
            f"{who} can join with it at {istiod.address} until {format_time(token.expiry)}."
        )

    asyncio.run(write())


def _warn(message: str) -> None:
    print(f"meshpass: warning: {printable(message)}", file=sys.stderr)
