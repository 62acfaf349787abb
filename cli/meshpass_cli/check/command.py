"""The options of `meshpass check`."""

import gc
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from meshpass._internal.extras import needs_extra
from meshpass_cli import reach
from meshpass_cli.options import checked_name

EPILOG = "\n\n".join(
    [
        "Exits with 0 if nothing fails, 3 if something does, and 1 if the check is incomplete.",
        "Check files, as in CI: meshpass check deploy/ -n shop",
        "Check a chart: helm template shop ./chart | meshpass check -",
        "Check files against a cluster: meshpass check deploy/ --cluster",
        "See what an EnvoyFilter would change: meshpass check filter.yaml --cluster --diff web",
        "Check an Istio mesh before you migrate: meshpass check --cluster",
    ]
)

_INCOMPLETE = 1


class Threshold(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


def check(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="PATH",
            help="The YAML files or directories to check, or - for standard input.",
            show_default=False,
        ),
    ] = None,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            parser=checked_name,
            metavar="NAME",
            help="The namespace for resources that do not have one (default: the context's "
            "namespace, otherwise default).",
        ),
    ] = None,
    mesh_config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The mesh settings file (default: the mesh's ConfigMap)."
        ),
    ] = None,
    cluster: Annotated[
        bool,
        typer.Option(
            "--cluster", help="Read resources from the cluster in KUBECONFIG or ~/.kube/config."
        ),
    ] = False,
    kubeconfig: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Read resources from the cluster in this kubeconfig."),
    ] = None,
    context: reach.ContextName = None,
    istio_namespace: Annotated[
        str,
        typer.Option(
            parser=checked_name, metavar="NAME", help="The namespace that istiod runs in."
        ),
    ] = reach.USUAL_NAMESPACE,
    revision: Annotated[
        str,
        typer.Option(
            parser=checked_name,
            metavar="NAME",
            help="The revision of istiod whose settings the check uses.",
        ),
    ] = "default",
    domain: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The cluster's DNS suffix (default: the one that istiod uses, otherwise "
            "cluster.local).",
        ),
    ] = None,
    fail_on: Annotated[
        Threshold,
        typer.Option(
            metavar="LEVEL",
            help="The lowest severity that fails the check: error, warning or note.",
        ),
    ] = Threshold.ERROR,
    diff: Annotated[
        str | None,
        typer.Option(
            metavar="WORKLOAD",
            help="Also show what the EnvoyFilters change in this workload's proxy. Give its name "
            "or its labels, as in shop/web or shop/app=web.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Find configuration that Meshpass would reject or ignore.

    The command checks YAML files, a cluster, or both.
    """
    cluster = cluster or bool(kubeconfig or context)
    if not (paths or cluster):
        raise typer.BadParameter("give files, or --cluster", param_hint="PATH")
    gc.disable()  # nearly all that is made is kept to the end
    with needs_extra("istiod"):
        from meshpass_cli.check import agent, output
        from meshpass_istiod.check import run
        from meshpass_istiod.check.target import CheckTarget
        from meshpass_istiod.kube.kubeconfig import load_context

    subject = CheckTarget(istio_namespace, revision, domain, mesh_config, agent.faults)
    chosen = load_context(kubeconfig, context) if cluster else None
    namespace = namespace or (chosen.namespace if chosen else "default")
    report = run.check(paths or [], namespace, chosen, subject, diff)
    gc.enable()
    (output.print_json if as_json else output.print_text)(report)
    if report.gaps:
        raise typer.Exit(_INCOMPLETE)
    failing = list(Threshold)[: list(Threshold).index(fail_on) + 1]
    if any(problem.severity.value in failing for problem in report.problems):
        raise typer.Exit(reach.HAS_PROBLEM)
