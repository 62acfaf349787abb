"""A mesh's status as text or JSON. What proxies and resources say is escaped in both."""

import itertools
import json
import shutil
import sys
import textwrap
import time
from collections.abc import Iterator, Sequence
from datetime import datetime

import msgspec

from meshpass._internal.clock import format_time
from meshpass._internal.durations import format_duration
from meshpass._internal.logs import printable
from meshpass_istiod.admin.status.facts import Destination, DetailItem, Loaded, Proxy
from meshpass_istiod.admin.status.overview import Overview

_TYPES = ("cds", "eds", "lds", "rds", "ecds", "sds", "nds")
_MARKS = {"rejected": "NACK", "pending": "wait", "not sent": "none", "synced": "ok"}  # worst first
_MARGIN = 10
_DAY, _HOUR = 24 * 3600, 3600
_ROOT_DIGITS = 6


def as_json(overview: Overview, indent: int | None = None) -> str:
    healthy = overview.is_healthy(format_time(time.time()))
    return json.dumps({"healthy": healthy, **msgspec.to_builtins(overview)}, indent=indent)


def as_text(overview: Overview, name: str) -> str:
    if name:
        blocks = [list(_detail(proxy)) for proxy in overview.proxies]
    else:
        faults = [line for proxy in overview.proxies for line in _faults(proxy, f"{proxy.name}: ")]
        blocks = [list(_table(overview.proxies)), faults]
    findings = [_row("error", line) for line in overview.errors]
    findings += [_row("warning", line) for line in overview.warnings]
    blocks += [findings, [] if name else [_summary(overview)]]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def as_screen(overview: Overview, name: str) -> str:
    """If it does not fit, its end stays, where the faults are."""
    lines, height = as_text(overview, name).splitlines(), shutil.get_terminal_size().lines
    if (extra := len(lines) - height + 1) > 0:
        lines = [f"({extra + 1} more lines above)", *lines[extra + 1 :]]
    return "\n".join(lines) + "\n"


def _summary(overview: Overview) -> str:
    count, behind = len(overview.proxies), sum(not _is_synced(item) for item in overview.proxies)
    servers = len(overview.servers)
    return (
        f"{count} {'proxy' if count == 1 else 'proxies'} at {servers} istiod{'s' * (servers != 1)},"
        f" {behind or 'none'} out of sync."
    )


def _is_synced(proxy: Proxy) -> bool:
    return all(item.state == "synced" for item in proxy.sync.values())


def _table(proxies: Sequence[Proxy]) -> Iterator[str]:
    """Returns a line for each proxy. Where a terminal is too narrow, the ids become headings."""
    types = [name for name in _TYPES if any(name in proxy.sync for proxy in proxies)]
    rows = [["PROXY", "EXPIRES", "ROOTS", *map(str.upper, types), "LOADED"]]
    for proxy in proxies:
        roots = ",".join(root[:_ROOT_DIGITS] for root in proxy.roots) or "?"
        marks = [*(_mark(proxy, name) for name in types), _count(proxy.loaded)]
        rows.append([printable(proxy.name), _time_left(proxy.expiry), roots, *marks])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    heading, *lines = (" ".join(map(str.ljust, row, widths)) for row in rows)
    identities = [printable(proxy.identity) for proxy in proxies]
    if not proxies:
        return
    if len(heading) + 1 + max(map(len, identities)) <= _width():
        yield f"{heading} ID"
        yield from map(" ".join, zip(lines, identities, strict=True))
        return
    yield f" {heading}".rstrip()
    pairs = sorted(zip(identities, lines, strict=True), key=lambda pair: pair[0])
    for identity, group in itertools.groupby(pairs, key=lambda pair: pair[0]):
        yield identity
        yield from (f" {line}".rstrip() for _, line in group)


def _mark(proxy: Proxy, column: str) -> str:
    """Virtual hosts share the column of their routes, so that the table fits a terminal."""
    names = ("rds", "vhds") if column == "rds" else (column,)
    states = {proxy.sync[name].state for name in names if name in proxy.sync}
    return next((mark for state, mark in _MARKS.items() if state in states), "-")


def _count(loaded: Loaded | None) -> str:
    return "-" if not loaded else str(loaded.services) if loaded.on_demand else "all"


def _faults(proxy: Proxy, prefix: str = "") -> Iterator[str]:
    for name, sync in proxy.sync.items():
        if sync.state == "rejected":
            yield _row("rejected", f"{prefix}{name.upper()}: {sync.reason}")
    yield from (_row("warning", prefix + line) for line in proxy.warnings)


def _detail(proxy: Proxy) -> Iterator[str]:
    yield _row(proxy.kind, f"{proxy.name} at {proxy.address}")
    yield _row("id", proxy.identity)
    expiry = proxy.expiry and f"{proxy.expiry} ({_time_left(proxy.expiry)})"
    yield _row("expires", expiry or "not known: this mesh's CA has no record of its certificate")
    yield _row("roots", ", ".join(proxy.roots) or "not known")
    yield _row("istiod", f"{proxy.server}, since {proxy.connected_at}")
    states = (f"{name.upper()} {sync.state}" for name, sync in sorted(proxy.sync.items()))
    yield _row("sync", ", ".join(states) or "it asks for no configuration")
    yield from _faults(proxy)
    if not (detail := proxy.detail):
        return
    labels = ", ".join(map("=".join, detail.labels.items())) or "none"
    doubt = "" if detail.has_record else " (by its own word: it has no Pod or WorkloadEntry)"
    yield _row("labels", labels + doubt)
    if proxy.loaded:
        yield ""
        yield from _loaded(proxy.loaded)
    for heading, items, otherwise in (
        ("scope", detail.scope, ""),
        ("port", detail.ports, "it serves none"),
        ("policy", detail.policies, "none, so every caller is allowed"),
        ("route", detail.routes, "no VirtualService applies"),
        ("service", detail.destinations, "no DestinationRule applies"),
    ):
        yield ""
        yield from (line for item in items for line in _item(heading, item))
        yield from [] if items else [_row(heading, otherwise)]


def _loaded(loaded: Loaded) -> Iterator[str]:
    if not loaded.on_demand:
        yield _row("loaded", f"all of its scope: {loaded.reason}")
        return
    yield _row("loaded", f"{loaded.services} service{'s' * (loaded.services != 1)}, on demand")
    yield from (_row("", _destination(item), "- ") for item in loaded.clusters or ())
    for port in loaded.whole_ports or ():
        yield _row("", f"every host or listener of port {port}", "- ")
    for called in loaded.called or ():
        routed = ", ".join(map(_destination, called.routed_to))
        outcome = f" -> {routed}" if routed else " (not in the mesh)" * (not called.in_mesh)
        name = host_and_port(called.host, called.port)
        yield _row("called", f"{name}{outcome}, loaded at {called.since}")
    if loaded.copy is not None:
        state = f"version {loaded.copy}" if loaded.copy else "not sent yet"
        yield _row("copy", f"of the rest of its scope, for when istiod is down: {state}")


def _destination(item: Destination) -> str:
    return host_and_port(item.host, item.port) + f" subset {item.subset}" * bool(item.subset)


def host_and_port(host: str, port: int) -> str:
    """A port of 0 is not known, and is left out."""
    shown = f"[{host}]" if ":" in host and not host.startswith("[") else host
    return f"{shown}:{port}" if port else host


def _item(heading: str, item: DetailItem) -> Iterator[str]:
    yield _row(heading, item.subject)
    yield _row("", f"by {item.resource or 'default'}")
    yield from (_row("", line, "- ") for line in item.lines)


def _time_left(expiry: str | None) -> str:
    if not expiry:
        return "?"
    left = datetime.fromisoformat(expiry).timestamp() - time.time()
    if left >= 2 * _DAY:
        return f"{left // _DAY:.0f}d"
    return format_duration(left // 60 * 60 if left >= _HOUR else left) if left > 0 else "EXPIRED"


def _width() -> int:
    """A pipe has none, so that each finding is one line for grep."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize


def _row(name: str, text: str, bullet: str = "") -> str:
    return textwrap.fill(
        printable(text),
        _width(),
        initial_indent=name.ljust(_MARGIN) + bullet,
        subsequent_indent=" " * (_MARGIN + len(bullet)),
        break_long_words=False,
        break_on_hyphens=False,
    )
