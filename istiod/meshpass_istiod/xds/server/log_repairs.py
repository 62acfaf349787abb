"""Keeps a proxy serving when its Envoy refuses an access log, and with it every listener.

Only Envoy knows which files it can open, and which operators and functions it has. So its refusal
is read, the part that it blames is replaced for that proxy, and the listeners are sent again.
"""

import re
from collections.abc import Iterable, Iterator

from meshpass._internal.logs import get_logger
from meshpass._internal.xds.table import Table
from meshpass_istiod.config.mesh.providers import STDOUT
from meshpass_istiod.ir.telemetry import AccessLog, TelemetryConfig
from meshpass_istiod.xds.generators.patches.patcher import PatchedTable
from meshpass_istiod.xds.generators.telemetry.listeners import TelemetryTable, with_telemetry

log = get_logger("ads")

_ABOUT_A_PORT = re.compile(r"cannot bind|duplicate address|cannot listen|socket option")


class AccessLogRepairs:
    """Replaces the log settings that one stream's Envoy refused. A reconnect tries them again."""

    def __init__(self) -> None:
        self._offered: list[AccessLog] = []
        self._refused: set[tuple[str, str]] = set()  # a part of a log, and its text

    def applied_to(self, tables: tuple[Table, ...]) -> tuple[Table, ...]:
        self._offered = []
        return tuple(map(self._repaired, tables))

    def learn_from(self, refusal: str) -> None:
        """Reads Envoy's NACK, which has a line for each listener. One fault is fixed at a time."""
        lines = refusal.splitlines()
        if len(lines) > 1 and refusal.endswith("(truncated)"):
            lines.pop()
        if reason := next((line for line in lines if not _ABOUT_A_PORT.search(line)), None):
            suspects = dict(_suspects(self._offered, reason))
            for part in [item for item in suspects if _is_named(*item, reason)] or suspects:
                self._refused.add(part)
                log.warning("%s", suspects[part])

    def _repaired(self, table: Table) -> Table:
        if isinstance(table, PatchedTable):
            return table.over(self._repaired(table.plain))
        if not isinstance(table, TelemetryTable):
            return table
        sides = [
            side._replace(logs=tuple(map(self._fixed, side.logs)))
            for side in table.telemetry_config
        ]
        self._offered = [item for side in sides for item in side.logs]
        return with_telemetry(table.plain, TelemetryConfig(*sides)) if self._refused else table

    def _fixed(self, item: AccessLog) -> AccessLog:
        if ("path", item.path) in self._refused:
            item = item._replace(path=STDOUT)
        if ("condition", item.condition) in self._refused:
            item = item._replace(condition="")
        if ("format", item.format.template) in self._refused:
            item = item._replace(format=item.format.stand_in)
        if item.attributes and ("format", item.attributes.template) in self._refused:
            item = item._replace(attributes=None)
        return item


def _suspects(logs: Iterable[AccessLog], reason: str) -> Iterator[tuple[tuple[str, str], str]]:
    """Returns the parts that may be at fault, each with what to say if it is replaced."""
    for item in logs:
        if "unable to open file" in reason:
            if item.path not in (STDOUT, ""):
                outcome = f"a proxy cannot open {item.path!r}, and logs to {STDOUT} instead"
                yield ("path", item.path), f"{item.path_field}: {outcome}"
            continue
        is_about_cel = "expression" in reason
        if is_about_cel and item.condition and "to parse expression" not in reason:
            outcome = "a proxy refuses it, and logs with no filter instead"
            yield ("condition", item.condition), f"{item.condition_field}: {outcome}"
        for form, outcome in (
            (item.format, "a proxy refuses it, and logs in the default format"),
            (item.attributes, "a proxy refuses its labels, and logs with none"),
        ):
            if not (form and form.is_custom):
                continue
            if not is_about_cel or ("CEL" in form.template and "filter expr" not in reason):
                yield ("format", form.template), f"{item.format_field}: {outcome}"


def _is_named(part: str, text: str, reason: str) -> bool:
    """Envoy's reason quotes a file, and often ends with a name that it does not know."""
    return f"'{text}'" in reason if part == "path" else re.split(r"\W", reason)[-1] in text
