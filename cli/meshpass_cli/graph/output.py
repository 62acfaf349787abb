"""The call graph as text, JSON or DOT. Labels and Host headers are escaped in all three."""

import json
from collections import Counter
from collections.abc import Iterator

import msgspec

from meshpass._internal.durations import format_duration
from meshpass._internal.logs import printable
from meshpass_cli.status.output import host_and_port
from meshpass_istiod.admin.status.call_graph import MOST_OUTSIDE, CallGraph
from meshpass_istiod.admin.status.facts import Caller

_OUTSIDE = "not in the mesh"
_LONGEST_LABEL = 300  # Graphviz refuses a very long string


def as_json(graph: CallGraph) -> str:
    return json.dumps(msgspec.to_builtins(graph), indent=2)


def as_text(graph: CallGraph) -> str:
    rows = [["CALLER", "CALLS", "PROXIES"]]
    notes: list[str] = []
    for caller, name in zip(graph.callers, _names(graph), strict=True):
        observed = caller.proxies - sum(caller.unobserved.values())
        for call in caller.calls:
            target = host_and_port(call.host, call.port) + f" ({_OUTSIDE})" * (not call.in_mesh)
            rows.append([name, target, f"{call.proxies} of {observed}"])
        if observed and not caller.calls:
            rows.append([name, "nothing", f"{observed} of {observed}"])
        notes += (printable(f"not shown: {name}: {note}") for note in _omissions(caller))
        notes += (printable(f"{name}: {note}") for note in _own_period(caller, graph))
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    blocks = [table if len(table) > 1 else [], notes, [_summary(graph)]]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def as_dot(graph: CallGraph) -> str:
    """Nodes have numbers for names, so that users' text appears only in quoted labels."""
    hosts: dict[tuple[str, bool], str] = {}
    for call in (call for caller in graph.callers for call in caller.calls):
        hosts.setdefault((call.host, call.in_mesh), f"host{len(hosts)}")
    title = _label(_summary(graph), *(f"Incomplete: {error}" for error in graph.errors))
    lines = [f"graph [rankdir=LR, labelloc=t, label={title}]"]
    for (host, in_mesh), node in hosts.items():
        label = _label(host) if in_mesh else f"{_label(host, f'({_OUTSIDE})')}, style=dashed"
        lines.append(f"{node} [label={label}]")
    for number, (caller, name) in enumerate(zip(graph.callers, _names(graph), strict=True)):
        node, notes = f"caller{number}", _own_period(caller, graph)
        notes += ["some calls are not shown"] * any(_omissions(caller))
        lines.append(f"{node} [shape=box, label={_label(name, *notes)}]")
        for call in caller.calls:
            lines.append(f'{node} -> {hosts[call.host, call.in_mesh]} [label="{call.port or ""}"]')
        served = (hosts[host, True] for host in caller.serves if (host, True) in hosts)
        lines += (f"{service} -> {node} [style=dotted]" for service in served)
    return "\n".join(["digraph mesh {", *(f"  {line};" for line in lines), "}"])


def _label(*lines: str) -> str:
    """Graphviz expands both backslash escapes and HTML entities in a label."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    shown = (printable(line[:_LONGEST_LABEL]).translate(escapes) for line in lines)
    return '"' + "\\n".join(shown) + '"'


def _names(graph: CallGraph) -> list[str]:
    """Two workloads of one name are told apart by their identities."""
    names = [f"{caller.name}.{caller.namespace}" for caller in graph.callers]
    counts = Counter(names)
    return [
        f"{name} ({caller.identity})" if counts[name] > 1 else name
        for name, caller in zip(names, graph.callers, strict=True)
    ]


def _omissions(caller: Caller) -> Iterator[str]:
    for reason, count in caller.unobserved.items():
        yield f"the calls of {_proxies(count)}: {reason}"
    if caller.has_more:
        yield f"hosts that are {_OUTSIDE}, past the first {MOST_OUTSIDE}"


def _own_period(caller: Caller, graph: CallGraph) -> list[str]:
    if caller.period_seconds is None or caller.period_seconds == graph.period.seconds:
        return []
    return [f"its period is the last {format_duration(caller.period_seconds)}"]


def _summary(graph: CallGraph) -> str:
    period = graph.period
    observed = sum(item.proxies - sum(item.unobserved.values()) for item in graph.callers)
    return (
        f"Calls of the last {format_duration(period.seconds)}, from {period.start} to {period.end},"
        f" by {_proxies(observed)} connected now."
    )


def _proxies(count: int) -> str:
    return f"{count} {'proxy' if count == 1 else 'proxies'}"
