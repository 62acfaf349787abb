"""Reads the resources in one file."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from meshpass._internal.document_tree import Document
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import MIB, read_text
from meshpass._internal.yaml_text import parse_documents
from meshpass_istiod.config.conversion import InvalidError
from meshpass_istiod.config.diagnostics import Code, Diagnostic, FieldPath, Origin
from meshpass_istiod.config.kinds import GATEWAY_API_REFUSAL
from meshpass_istiod.config.validation import Manifest
from meshpass_istiod.sources.config_folder import MAX_FILE_BYTES
from meshpass_istiod.sources.parsing import ParseResult, parse_manifest

_LARGE_FILE_CHARACTERS = MIB // 4
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml")


class ConfigFile(NamedTuple):
    parse_results: list[ParseResult]
    warnings: list[Diagnostic]


class _Place(NamedTuple):
    """The position of an object in its file, which gives a diagnostic its line."""

    path: Path
    document: Document
    prefix: FieldPath

    def of(self, field: FieldPath = ()) -> Origin:
        return Origin(str(self.path), self.document.line_of((*self.prefix, *field)))


def read_config_file(path: Path) -> ConfigFile:
    """Raises MeshpassError if it is not clear which resources the file holds."""
    text = read_text(path, MAX_FILE_BYTES)
    refuse_empty(text, path)
    with _without_collections() if len(text) > _LARGE_FILE_CHARACTERS else nullcontext():
        return _read_text(text, path)


def refuse_empty(text: str, source: object) -> None:
    if not text:
        raise MeshpassError(
            f"{source} is empty, which istiod takes for a save in progress",
            "Finish saving it, or delete it",
        )


def kustomization_warning(document: Document, file: str, namespace: str) -> Diagnostic | None:
    """Says so if a kustomization would change the resources, which are read as they stand."""
    if not isinstance(content := document.content, dict):
        return None
    if "apiVersion" in content:
        is_one = str(content["apiVersion"]).startswith("kustomize.config.k8s.io/")
    else:
        is_one = Path(file).name in _KUSTOMIZATIONS
    changes = [name for name in content if name not in ("apiVersion", "kind", "resources")]
    if not (changes and is_one):
        return None
    field, effect = changes[0], ""
    if "namespace" in changes:
        field, effect = "namespace", f"a resource with no namespace is in {namespace}"
    remedy = "use the output of 'kubectl kustomize'"
    warning = Code.SKIPPED_OBJECT.at(
        None, (field,), "a kustomization is not applied", remedy, effect=effect
    )
    return warning._replace(origin=Origin(file, document.line_of([field])))


@contextmanager
def _without_collections() -> Iterator[None]:
    """A collection stops every thread while it visits the parser's nodes, which are no garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _read_text(text: str, path: Path) -> ConfigFile:
    found = ConfigFile([], [])
    for document in parse_documents(text, path):
        if warning := kustomization_warning(document, str(path), "default"):
            found.warnings.append(warning)
            continue
        for prefix, content in objects_in(document.content):
            place = _Place(path, document, prefix)
            try:
                _read_object(Manifest(content), place, found)
            except InvalidError as error:
                raise MeshpassError(f"{place.of(error.finding.path)}: {error.finding}") from None
        document.forget_lines()
    return found


def objects_in(content: Any, prefix: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    match content:
        case {"kind": str(kind), "items": list(items)} if kind.endswith("List"):
            # The API server leaves these out of the items of a list such as a ServiceList.
            implied = {"apiVersion": content.get("apiVersion"), "kind": kind.removesuffix("List")}
            for index, item in enumerate(items):
                is_bare = isinstance(item, dict) and implied.keys().isdisjoint(item)
                whole = implied | item if is_bare and implied["kind"] else item
                yield from objects_in(whole, (*prefix, "items", index))
        case _:
            yield prefix, content


def _read_object(manifest: Manifest, place: _Place, found: ConfigFile) -> None:
    def skip(code: Code, message: str, path: FieldPath = (), effect: str = "") -> None:
        warning = code.at(None, (), message, effect=effect)
        found.warnings.append(warning._replace(origin=place.of(path)))

    if manifest.is_gateway_api:
        skip(Code.GATEWAY_API, f"{manifest.kind}: {GATEWAY_API_REFUSAL}")
        return
    if not manifest.is_istio:
        skip(Code.SKIPPED_OBJECT, f"{manifest.kind or 'this'} is not Istio's", effect="skipped")
        return
    try:
        key = manifest.key()
    except InvalidError as error:
        if manifest.may_restrict and manifest.placeholder():
            raise  # nobody can say what it protects, so there is nothing to deny in its place
        message = ": ".join(filter(None, (manifest.kind, error.finding.detail)))
        skip(Code.SKIPPED_OBJECT, message, error.finding.path, "it is not served")
        return
    found.parse_results.append(parse_manifest(manifest, key, place.of))
