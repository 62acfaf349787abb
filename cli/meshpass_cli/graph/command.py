"""The options of `meshpass graph`."""

import sys
from typing import Annotated

import typer

from meshpass._internal.logs import printable
from meshpass_cli import reach
from meshpass_cli.options import checked_name

EPILOG = "\n\n".join(
    [
        "Exits with 0 if every istiod replica answered, with 3 if the graph lacks a replica's"
        " proxies, and with 1 if istiod cannot be asked.",
        "Examples:",
        "meshpass graph --state-dir ./state",
        "meshpass graph --from shop --json",
        "meshpass graph --dot | dot -Tsvg > mesh.svg",
    ]
)


def graph(
    callers_in: Annotated[
        str | None,
        typer.Option(
            "--from",
            parser=checked_name,
            metavar="NAMESPACE",
            help="Show only the callers in this namespace.",
        ),
    ] = None,
    state_dir: reach.StateDir = None,
    kubeconfig: reach.Kubeconfig = None,
    context: reach.ContextName = None,
    namespace: reach.Namespace = reach.USUAL_NAMESPACE,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    as_dot: Annotated[
        bool, typer.Option("--dot", help="Print the result in Graphviz's DOT language.")
    ] = False,
) -> None:
    """Show which workloads call which services, and over what period.

    The calls are known from the configuration that each sidecar has loaded on demand.
    """
    if as_json and as_dot:
        raise typer.BadParameter("give it or --json, not both", param_hint="--dot")
    found = reach.with_mesh(
        state_dir, kubeconfig, context, namespace, lambda mesh: mesh.call_graph(callers_in or "")
    )
    from meshpass_cli.graph import output

    print((output.as_json if as_json else output.as_dot if as_dot else output.as_text)(found))
    for error in found.errors:
        print(f"The graph is incomplete: {printable(error)}", file=sys.stderr)
    if found.errors:
        raise typer.Exit(reach.HAS_PROBLEM)
