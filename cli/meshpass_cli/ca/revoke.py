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
    from meshpass_istiod.admin.remote import Mesh

EPILOG = (
    "Exits with 3 if some istiod has not confirmed the change."
    "\n\nExample: meshpass ca revoke --identity spiffe://cluster.local/ns/shop/sa/web"
)

_PATIENCE_SECONDS = 5


def revoke(
    identity: Annotated[
        str | None, typer.Option(metavar="ID", help="spiffe://<domain>/ns/<namespace>/sa/<account>")
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Let that identity back in.")] = False,
    listing: Annotated[bool, typer.Option("--list", help="List those that are revoked.")] = False,
    state_dir: reach.StateDir = None,
    kubeconfig: reach.Kubeconfig = None,
    context: reach.ContextName = None,
    namespace: reach.Namespace = reach.USUAL_NAMESPACE,
) -> None:
    """Shut an identity out: proxies refuse it, and istiod neither signs for it nor serves it."""
    if listing == (identity is not None) or (listing and undo):
        raise typer.BadParameter("give it, or else only --list", param_hint="--identity")
    if identity is None:
        reach.with_mesh(state_dir, kubeconfig, context, namespace, _list)
        return
    # Policies spell it without the scheme.
    parsed = checked(SpiffeId.parse, "--identity")(f"spiffe://{identity.removeprefix('spiffe://')}")
    if not reach.with_mesh(
        state_dir, kubeconfig, context, namespace, lambda it: _set(it, parsed, not undo)
    ):
        raise typer.Exit(reach.HAS_PROBLEM)


async def _list(mesh: "Mesh") -> None:
    newest = (await mesh.survey()).newest
    for identity, when in sorted(newest.revoked.items()):
        print(printable(f"{identity}  since {when}"))


async def _set(mesh: "Mesh", identity: SpiffeId, revoked: bool) -> bool:
    from meshpass_istiod.ca.revocations import is_listed

    survey = await mesh.survey()
    # A slip here would otherwise look like success.
    if revoked and identity.trust_domain not in (domains := survey.newest.trust_domains):
        raise MeshpassError(
            f"{identity} is not in this mesh's trust domain, {' or '.join(domains)}"
        )
    if not (revoked or any(is_listed(identity, item.revoked) for item in survey.servers)):
        raise MeshpassError(f"{identity} is not revoked", "See 'meshpass ca revoke --list'.")
    await mesh.set_revoked(identity, revoked)
    print(f"{identity} is {'revoked' if revoked else 'revoked no more'}.")
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        survey = await mesh.survey()
        behind = [item for item in survey.servers if is_listed(identity, item.revoked) != revoked]
        if not behind or time.monotonic() > deadline:
            break
        await asyncio.sleep(0.1)
    doubts = [
        *survey.problems,
        *(f"the istiod {item.server} has not confirmed it" for item in behind),
    ]
    for doubt in doubts:
        print(printable(f"But {doubt}."))
    if revoked and survey.shared_with:
        print("Another control plane shares the root. If it is Istio's, it ignores revocations.")
    return not doubts
