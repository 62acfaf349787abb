"""`meshpass ca rotate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from meshpass._internal.durations import parse_duration
from meshpass_cli import reach
from meshpass_cli.options import checked

if TYPE_CHECKING:
    from meshpass_istiod.admin.remote import MeshClient

EPILOG = (
    "If a rotation is in progress, the command shows, waits for or forces that one, "
    "and starts another only with --compromised. It lists the agents that need a new "
    "token. It exits with 3 if the wait ends before the rotation does.\n\nExample: "
    "meshpass ca rotate --wait --state-dir ./state"
)


def rotate(
    wait: Annotated[
        bool, typer.Option("--wait", help="Show the rotation's progress until it finishes.")
    ] = False,
    timeout: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="How long to wait for the rotation, which continues after the timeout. By "
            "default, until 5m after the start or after the last wait that an agent announces.",
        ),
    ] = None,
    force: Annotated[
        bool,
        typer.Option(
            "--force",
            help="Proceed even if that locks out workloads that delay the rotation, or another "
            "control plane that shares the root.",
        ),
    ] = False,
    abort: Annotated[
        bool, typer.Option("--abort", help="Abort the rotation and return to the old root.")
    ] = False,
    issuer: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Rotate to the issuer in this directory, which has the same files as the Secret "
            "cacerts.",
        ),
    ] = None,
    self_signed: Annotated[
        bool,
        typer.Option(
            "--self-signed",
            help="Rotate from an issuer given with --issuer back to a self-signed root.",
        ),
    ] = False,
    key: Annotated[
        str | None,
        typer.Option(
            metavar="URI",
            help="Make the new root's key on the token with this pkcs11: URI, or outside an HSM "
            "with 'software'. By default, a key in an HSM is followed by one on the same token.",
        ),
    ] = None,
    compromised: Annotated[
        bool,
        typer.Option(
            "--compromised",
            help="Invalidate every certificate at once because the CA's keys were stolen. This "
            "interrupts traffic.",
        ),
    ] = False,
    state_dir: reach.StateDir = None,
    kubeconfig: reach.Kubeconfig = None,
    context: reach.ContextName = None,
    namespace: reach.Namespace = reach.USUAL_NAMESPACE,
) -> None:
    """Rotate the root certificate and key without downtime.

    A rotation also invalidates every mesh token.
    """
    seconds = checked(parse_duration, "--timeout")("5m" if timeout is None else timeout)
    if sum(map(bool, (abort, issuer, self_signed))) > 1:
        raise typer.BadParameter("give one of --abort, --issuer and --self-signed")
    if key is not None and (abort or issuer):
        raise typer.BadParameter("give one of --abort, --issuer and --key")
    if abort and compromised:
        raise typer.BadParameter("give one of --abort and --compromised")

    async def work(mesh: "MeshClient") -> bool:
        from meshpass_cli.ca.rotating import RotationCommand

        rotating = RotationCommand(mesh, seconds, is_extended=timeout is None)
        await rotating.order(
            issuer,
            key,
            has_state_dir=bool(state_dir),
            abort=abort,
            force=force,
            self_signed=self_signed,
            compromised=compromised,
        )
        # Only the rotation's end shows that no replica accepts the stolen keys.
        went_well = await rotating.follow(to_its_end=wait or compromised, is_abort=abort)
        rotating.say_who_needs_a_token()
        return went_well

    if not reach.with_mesh(state_dir, kubeconfig, context, namespace, work):
        raise typer.Exit(reach.HAS_PROBLEM)
