"""`meshpass ca revoke`."""

import asyncio
import time
from typing import TYPE_CHECKING, Annotated

import typer

from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import printable
from meshpass._internal.spiffe_id import SpiffeId
from meshpass_cli import reach
from meshpass_cli.options import checked

if TYPE_CHECKING:
    from meshpass_istiod.admin.remote import MeshClient

EPILOG = (
    "Exits with 3 if some istiod has not confirmed the change, or none is ready."
    "\n\nExample: meshpass ca revoke --identity spiffe://cluster.local/ns/shop/sa/web"
)

_TIMEOUT_SECONDS = 5
_OUT_OF_REACH = """\
These cannot be reached, and accept its certificates until they expire:
  - programs that use the certificate files, SDS or the Workload API without meshpass.Identity
  - meshpass.Identity beside Istio's agent, an older one, or one with PROXY_CONFIG_XDS_AGENT=false
  - proxies and agents that are not connected to istiod, until they are
  - ports that are not STRICT, which it can still call in plain text"""


def revoke(
    identity: Annotated[
        str | None,
        typer.Option(
            metavar="ID",
            help="The SPIFFE ID to revoke, such as spiffe://cluster.local/ns/shop/sa/web.",
        ),
    ] = None,
    undo: Annotated[
        bool, typer.Option("--undo", help="Cancel the revocation of the identity.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Proceed even if the mesh does not know the identity.")
    ] = False,
    listing: Annotated[bool, typer.Option("--list", help="List the revoked identities.")] = False,
    state_dir: reach.StateDir = None,
    kubeconfig: reach.Kubeconfig = None,
    context: reach.ContextName = None,
    namespace: reach.Namespace = reach.USUAL_NAMESPACE,
) -> None:
    """Revoke a workload's identity.

    Its peers reject it, and istiod gives it no more certificates or configuration.
    """
    if listing == (identity is not None) or (listing and (undo or force)):
        raise typer.BadParameter("give it, or else only --list", param_hint="--identity")
    if identity is None:
        reach.with_mesh(state_dir, kubeconfig, context, namespace, _list)
        return
    # Policies spell it without the scheme.
    parsed = checked(SpiffeId.parse, "--identity")(f"spiffe://{identity.removeprefix('spiffe://')}")
    if not reach.with_mesh(
        state_dir, kubeconfig, context, namespace, lambda it: _set(it, parsed, not undo, force)
    ):
        raise typer.Exit(reach.HAS_PROBLEM)


async def _list(mesh: "MeshClient") -> None:
    newest = (await mesh.mesh_status()).newest
    for identity, when in sorted(newest.revoked.items()):
        print(printable(f"{identity}  since {when}"))


async def _set(mesh: "MeshClient", identity: SpiffeId, revoked: bool, force: bool) -> bool:
    from meshpass_istiod.ca.revocation.revocation_list import is_listed

    mesh_status = await mesh.mesh_status()
    # A slip here would otherwise look like success.
    if revoked and identity.trust_domain not in (domains := mesh_status.newest.trust_domains):
        raise MeshpassError(
            f"{identity} is not in this mesh's trust domain, {' or '.join(domains)}"
        )
    was_revoked = any(is_listed(identity, item.revoked) for item in mesh_status.servers)
    if not (revoked or was_revoked or force):
        raise MeshpassError(f"{identity} is not revoked", "See 'meshpass ca revoke --list'.")
    await mesh.set_revoked(identity, revoked, only_if_known=not (was_revoked or force))
    print(f"{identity} is {'revoked' if revoked else 'revoked no more'}.")
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while True:
        mesh_status = await mesh.mesh_status()
        behind = [
            item for item in mesh_status.servers if is_listed(identity, item.revoked) != revoked
        ]
        if not behind or time.monotonic() > deadline:
            break
        await asyncio.sleep(0.1)
    # A replica that drains is unready too, so one that is ready speaks for its revision.
    serving = {item.revision for item in mesh_status.servers if item.is_ready}
    unready = [item for item in mesh_status.servers if item.revision not in serving]
    doubts = [
        *mesh_status.problems,
        *(f"the istiod {item.server} has not confirmed it" for item in behind),
        *(f"the istiod {item.server} is unready, so its proxies may not hear" for item in unready),
    ]
    for doubt in doubts:
        print(printable(f"But {doubt}."))
    if revoked:
        print(_OUT_OF_REACH)
    if revoked and mesh_status.shared_with:
        print("Another control plane shares the root. If it is Istio's, it ignores revocations.")
    return not doubts
