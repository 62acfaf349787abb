"""Reads files, folders and standard input."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from meshpass._internal.document_tree import ParseError
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import NotUtf8Error, decode_text, read_file
from meshpass._internal.yaml_text import parse_documents
from meshpass_istiod.check.inputs.inventory import Inventory
from meshpass_istiod.check.objects import CheckedObject, value_at
from meshpass_istiod.config.conversion import InvalidError, without_nulls
from meshpass_istiod.config.diagnostics import Code, Diagnostic, Origin
from meshpass_istiod.config.kinds import find_kind, is_foreign_group
from meshpass_istiod.config.resources import Key
from meshpass_istiod.config.validation import Manifest
from meshpass_istiod.sources.config_file import kustomization_warning, objects_in, refuse_empty
from meshpass_istiod.sources.config_folder import (
    MAX_FILE_BYTES,
    files_in,
    is_config_file,
    warnings_about_skipped,
)

STANDARD_INPUT = Path("-")

_WITHOUT_NAMESPACE = ("Namespace", "MutatingWebhookConfiguration")
_PIPE = "<stdin>"


def read_files(paths: Sequence[Path], namespace: str) -> Inventory:
    """`namespace` is for the resources that name none."""
    found, files = Inventory(), dict[Path, Path]()
    for path in paths:
        try:
            inside = (
                _config_files_in(path, found)
                if path != STANDARD_INPUT and path.is_dir()
                else [path]
            )
        except OSError as error:
            found.gaps.append(f"cannot list {error.filename}: {error.strerror}")
            continue
        if not inside:
            found.gaps.append(f"{path} has no .yaml, .yml or .json file")
        for file in inside:
            files.setdefault(file.absolute(), file)
    for file in files.values():
        try:
            content = _content_of(file)
        except MeshpassError as error:
            found.gaps.append(str(error))
        else:
            _read_objects(content, _PIPE if file == STANDARD_INPUT else str(file), namespace, found)
    if not (found or found.problems or found.gaps):
        # As when the command before the pipe has failed.
        found.gaps.append("there is no resource to check")
    return found


def problem_in_file(file: str, error: MeshpassError) -> Diagnostic:
    line, reason = 0, error.cause
    if reason.startswith(f"{file} "):  # the finding's place names it already
        reason = f"the file{reason.removeprefix(file)}"
    if isinstance(error, ParseError):
        line, reason = error.line, error.reason
    elif isinstance(error, NotUtf8Error):
        line = error.line
    remedy = error.remedy[:1].lower() + error.remedy[1:].rstrip(".")
    return Code.UNREADABLE_FILE.at(None, (), reason, remedy)._replace(
        origin=Origin(file, line or 1)
    )


def _config_files_in(folder: Path, found: Inventory) -> list[Path]:
    paths = files_in(folder)
    for path in paths:
        if not is_config_file(path):
            found.problems += warnings_about_skipped(path)
    return list(filter(is_config_file, paths))


def _content_of(path: Path) -> bytes:
    try:
        if path == STANDARD_INPUT:
            return _drained(sys.stdin.buffer, "standard input")
        if path.is_fifo():  # a shell's <(...)
            with path.open("rb") as pipe:
                return _drained(pipe, path)
    except OSError as error:
        raise MeshpassError(f"cannot read {path}: {error.strerror}") from None
    return read_file(path, MAX_FILE_BYTES)


def _drained(stream: BinaryIO, source: object) -> bytes:
    if len(content := stream.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
        raise MeshpassError(f"{source} is larger than the limit of {MAX_FILE_BYTES:,} bytes")
    return content


def _read_objects(content: bytes, file: str, namespace: str, found: Inventory) -> None:
    try:
        text = decode_text(content, file)
        if file != _PIPE:
            refuse_empty(text, file)
        documents = parse_documents(text, file)
    except MeshpassError as error:
        found.problems.append(problem_in_file(file, error))
        return
    for document in documents:
        if warning := kustomization_warning(document, file, namespace):
            found.problems.append(warning)
            continue
        for prefix, fields in objects_in(document.content):
            group = str(value_at(fields, "apiVersion")).rpartition("/")[0]
            item = CheckedObject(Key("", "", "", group), fields, file, document, prefix)
            try:
                _sort(item, namespace, found)
            except InvalidError as error:
                found.problems.append(item.placed(error.finding))


def _sort(item: CheckedObject, namespace: str, found: Inventory) -> None:
    manifest = Manifest(item.content)
    if manifest.kind == "IstioOperator":
        remedy = "check what 'istioctl manifest generate' makes of it"
        found.problems.append(item.problem(Code.NOT_CHECKED, ("kind",), "this is not read", remedy))
    elif manifest.is_istio and not manifest.is_gateway_api and not _is_anothers(item, manifest):
        found.resources.append(item._replace(key=manifest.key(namespace)))
    elif manifest.kind and isinstance(value_at(item.content, "metadata"), dict):
        content = without_nulls(item.content)
        metadata = content["metadata"]
        own = "" if manifest.kind in _WITHOUT_NAMESPACE else metadata.get("namespace") or namespace
        name = metadata.get("name") or metadata.get("generateName", "")
        found.add_other(
            item._replace(
                key=Key(manifest.kind, str(own), str(name), item.key.group), content=content
            )
        )


def _is_anothers(item: CheckedObject, manifest: Manifest) -> bool:
    is_listed = find_kind(item.key.group, manifest.kind) is not None
    return is_foreign_group(item.key.group) and not (is_listed or manifest.may_restrict)
