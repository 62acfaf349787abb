"""A report as JSON, as wrapped text for a terminal, or as one line a finding for a pipe."""

import json
import os
import shutil
import sys
import textwrap
from collections import Counter
from itertools import groupby

import typer

from meshpass._internal.logs import printable
from meshpass_cli.check.diff import diff_as_json, diff_lines
from meshpass_istiod.check.run import CheckReport
from meshpass_istiod.config.diagnostics import Diagnostic, Severity
from meshpass_istiod.config.resources import Key

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan", "incomplete": "red"}
_MARGIN, _WIDEST = 11, 100


def print_json(report: CheckReport) -> None:
    facts = {
        "version": 1,
        "objects": report.objects,
        "incomplete": report.gaps,
        "findings": [
            {
                "code": item.code.identifier,
                "severity": item.severity,
                "file": item.file or None,
                "line": item.line or None,
                "resource": _as_json(item.resource) if item.resource else None,
                "field": item.field or None,
                "message": item.message,
                "suggestion": item.suggestion or None,
                "effect": item.effect or None,
            }
            for item in report.problems
        ],
    }
    if report.diff:
        facts["diff"] = diff_as_json(report.diff)
    print(json.dumps(facts, indent=2))


def print_text(report: CheckReport) -> None:
    for line, colour in diff_lines(report.diff) if report.diff else ():
        typer.secho(printable(line), fg=colour, color=sys.stdout.isatty() and _has_colour())
    if sys.stdout.isatty():
        _print_wrapped(report)
    else:
        for item in report.problems:
            words = (_place(item), item.severity, _name(item), item.detail)
            print(printable(": ".join(filter(None, words))))
        for gap in report.gaps:
            print(f"incomplete: {printable(gap)}")
    print(_summary(report))


def _print_wrapped(report: CheckReport) -> None:
    for (file, name), group in groupby(report.problems, lambda item: (item.file, _name(item))):
        typer.secho(printable(name or file), bold=True, color=_has_colour())
        for item in group:
            parts = (file and _place(item), item.field, f"[{item.code.identifier}]")
            where = " ".join(filter(None, parts))
            said = "; ".join(filter(None, (item.message, item.effect)))
            hint = item.suggestion
            _print_row(f"  {item.severity}", where, said, hint and f"-> {hint}")
        print()
    for gap in report.gaps:
        _print_row("incomplete", gap)


def _print_row(label: str, *paragraphs: str) -> None:
    width = max(min(shutil.get_terminal_size().columns, _WIDEST) - _MARGIN, 20)
    lines = [
        line
        for text in paragraphs
        for line in textwrap.wrap(printable(text), width, break_on_hyphens=False)
    ]
    heading = typer.style(label.ljust(_MARGIN), fg=_COLOURS[label.strip()])
    typer.echo(heading + f"\n{' ' * _MARGIN}".join(lines), color=_has_colour())


def _has_colour() -> bool:
    return not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def _place(item: Diagnostic) -> str:
    return f"{item.file}:{item.line}" if item.file else "the cluster"


def _name(item: Diagnostic) -> str:
    key = item.resource
    return "" if not key else str(key) if key.namespace else f"{key.kind} {key.name}"


def _as_json(key: Key) -> dict[str, str]:
    return {"kind": key.kind, "namespace": key.namespace, "name": key.name}


def _summary(report: CheckReport) -> str:
    def counted(count: int, noun: str) -> str:
        return f"{count:,} {noun}{'s' * (count != 1)}"

    counts = Counter(item.severity for item in report.problems)
    found = ", ".join(counted(counts[level], level) for level in Severity if counts[level])
    ending = " The check is incomplete." * bool(report.gaps)
    return f"{counted(report.objects, 'object')}: {found or 'no findings'}.{ending}"
