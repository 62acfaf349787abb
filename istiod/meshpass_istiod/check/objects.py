"""What a check reports, and the objects that it reports on."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from meshpass._internal.logs import get_logger
from meshpass._internal.yaml_text import YamlDocument
from meshpass_istiod.config.conversion import Finding
from meshpass_istiod.config.diagnostics import FieldPath, Severity
from meshpass_istiod.config.fields import Labels
from meshpass_istiod.config.resources import Key
from meshpass_istiod.kube.api import Json


class Problem(NamedTuple):
    severity: Severity
    finding: Finding
    file: str = ""  # empty for the cluster
    line: int = 0
    resource: Key | None = None
    effect: str = ""


class CheckedObject(NamedTuple):
    """One object, from a file or from the cluster."""

    key: Key
    group: str
    content: Json
    file: str = ""
    document: YamlDocument | None = None
    prefix: FieldPath = ()  # within a List

    @property
    def labels(self) -> Labels:
        return texts_at(self.content, "metadata", "labels")

    @property
    def annotations(self) -> Labels:
        return texts_at(self.content, "metadata", "annotations")

    def line_of(self, path: FieldPath = ()) -> int:
        return self.document.line_of((*self.prefix, *path)) if self.document else 0

    def problem(
        self, severity: Severity, path: FieldPath, message: str, suggestion: str = ""
    ) -> Problem:
        key = self.key if self.key.kind else None
        finding = Finding(path, message, suggestion)
        return Problem(severity, finding, self.file, self.line_of(path), key)


def value_at(content: object, *path: str | int) -> object:
    """None where there is none. Nobody has checked the shape of what a file holds."""
    for step in path:
        content = content.get(step) if isinstance(content, dict) else None
    return content


def texts_at(content: object, *path: str | int) -> Labels:
    found = value_at(content, *path)
    pairs = found.items() if isinstance(found, dict) else ()
    return {str(name): str(value) for name, value in pairs if value is not None}


def list_at(content: object, *path: str | int) -> list[object]:
    found = value_at(content, *path)
    return found if isinstance(found, list) else []


@contextmanager
def overheard() -> Iterator[list[str]]:
    """Collects what the daemons' code logs, so that a check has their rules and their words."""
    lines: list[str] = []

    class Listener(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            lines.append(record.getMessage())

    logger, listener = get_logger("check").parent, Listener(logging.WARNING)
    assert logger is not None
    logger.addHandler(listener)
    try:
        yield lines
    finally:
        logger.removeHandler(listener)
