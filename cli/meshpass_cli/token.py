"""`meshpass token`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from meshpass._internal.extras import needs_extra
from meshpass._internal.settings import duration
from meshpass_cli.options import checked, checked_name

app = typer.Typer(help="Tokens with which workloads join a mesh.", no_args_is_help=True)


@app.command()
def create(
    namespace: Annotated[
        str, typer.Option(parser=checked_name, metavar="NAME", help="The workload's.")
    ],
    service_account: Annotated[
        str, typer.Option(parser=checked_name, metavar="NAME", help="The workload's.")
    ],
    state_dir: Annotated[Path, typer.Option(metavar="DIR", help="istiod's --state-dir.")],
    ttl: Annotated[
        str, typer.Option(metavar="DURATION", help="How long it lasts, such as 90s or 24h.")
    ] = "1h",
) -> None:
    """Print a token, and nothing else."""
    lifetime = checked(duration(at_least=1), "--ttl")(ttl)
    with needs_extra("istiod"):
        from meshpass_istiod.authn.tokens import TokenKey
        from meshpass_istiod.state_directory import StateDirectory
    key = TokenKey.load(StateDirectory(state_dir))
    print(key.create(namespace, service_account, time.time(), lifetime))
