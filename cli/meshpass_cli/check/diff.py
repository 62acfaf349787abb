"""A proxy's diff, as the lines of a unified diff or as JSON."""

from collections.abc import Iterator

from meshpass_istiod.check.diff.patches import ProxyDiff

_COLOURS = {"+": "green", "-": "red"}


def diff_lines(diff: ProxyDiff) -> Iterator[tuple[str, str | None]]:
    """Returns each line with its colour."""
    for kind, action, (name, *others), hunks in diff.changes:
        more = f", and {len(others):,} more with the same change" if others else ""
        yield f"--- {'nothing' if action == 'added' else f'{kind} {name}'}", None
        yield f"+++ {'nothing' if action == 'removed' else f'{kind} {name}'}{more}", None
        for field, lines in hunks:
            yield f"@@ {field} @@" if field else "@@ @@", "cyan"
            yield from ((line, _COLOURS.get(line[0])) for line in lines)
    filters = ", ".join(map(str, diff.filters)) or "no EnvoyFilter"
    count = sum(len(item.names) for item in diff.changes)
    outcome = {0: "nothing changes", 1: "1 resource changes"}.get(count)
    outcome = outcome or f"{count:,} resources change"
    yield f"The {_proxy(diff)} {diff.workload} is selected by {filters}: {outcome}.", None


def diff_as_json(diff: ProxyDiff) -> dict[str, object]:
    return {
        "workload": diff.workload,
        "proxy": _proxy(diff),
        "filters": [{"namespace": key.namespace, "name": key.name} for key in diff.filters],
        "changes": [
            item._asdict() | {"hunks": [hunk._asdict() for hunk in item.hunks]}
            for item in diff.changes
        ],
    }


def _proxy(diff: ProxyDiff) -> str:
    return "gateway" if diff.is_gateway else "sidecar"
