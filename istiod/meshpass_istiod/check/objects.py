"""The objects that a check reports on, and how to read their unchecked fields."""

from typing import NamedTuple

from meshpass._internal.document_tree import Document
from meshpass_istiod.config.diagnostics import (
    CLUSTER,
    Code,
    Diagnostic,
    FieldPath,
    Origin,
    Severity,
)
from meshpass_istiod.config.fields import Labels
from meshpass_istiod.config.resources import Key
from meshpass_istiod.kube.api import Json


class CheckedObject(NamedTuple):
    """One object, from a file or from the cluster."""

    key: Key
    content: Json
    file: str = ""
    document: Document | None = None
    prefix: FieldPath = ()  # within a List

    @property
    def labels(self) -> Labels:
        return texts_at(self.content, "metadata", "labels")

    @property
    def annotations(self) -> Labels:
        return texts_at(self.content, "metadata", "annotations")

    def line_of(self, path: FieldPath = ()) -> int:
        return self.document.line_of((*self.prefix, *path)) if self.document else 0

    def origin_of(self, path: FieldPath = ()) -> Origin:
        return Origin(self.file, self.line_of(path)) if self.file else CLUSTER

    def problem(
        self,
        code: Code,
        path: FieldPath,
        message: str,
        suggestion: str = "",
        *,
        effect: str = "",
        severity: Severity | None = None,
    ) -> Diagnostic:
        """`severity` replaces the code's own, where the check knows more or less than usual."""
        found = code.at(None, path, message, suggestion, effect=effect)
        return self.placed(found._replace(severity=severity or code.severity))

    def placed(self, finding: Diagnostic) -> Diagnostic:
        """Gives a finding this object's key, and the line of its field."""
        message = f"this {finding.message}" if finding.is_predicate else finding.message
        return finding._replace(
            resource=self.key if self.key.kind else None,
            origin=self.origin_of(finding.path),
            message=message,
            is_predicate=False,
        )


def value_at(content: object, *path: str | int) -> object:
    """Returns a nested field, or None. Nobody has checked the shape of a file's content."""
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
