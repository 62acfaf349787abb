"""Judges one object, whatever its source. The webhook and `meshpass check` use this too."""

import math
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from meshpass._internal.document_tree import MAX_DEPTH
from meshpass_istiod.config import budget, kinds
from meshpass_istiod.config.conversion import InvalidError, is_deeper
from meshpass_istiod.config.diagnostics import CLUSTER, Code, Diagnostic, FieldPath, Origin
from meshpass_istiod.config.extensions import IGNORE_UNSUPPORTED
from meshpass_istiod.config.fields import Model
from meshpass_istiod.config.resources import REVISION, ConfigResource, Key
from meshpass_istiod.config.revisions import ForeignResource
from meshpass_istiod.config.service_entry import ServiceEntry
from meshpass_istiod.config.validation import Manifest, warnings_about
from meshpass_istiod.kube.api import Json


class ParseResult(NamedTuple):
    """The newest version of a resource, valid or not."""

    key: Key
    origin: Origin
    resource: ConfigResource[Model] | None = None
    deny_placeholder: ConfigResource[Model] | None = None  # for one that restricts traffic
    effect: str = "it is not served"  # if it is invalid, and has no last good version
    error: Diagnostic | None = None
    warnings: tuple[Diagnostic, ...] = ()

    @property
    def can_be_hidden(self) -> bool:
        return kinds.can_be_hidden(self.key, is_restricting=bool(self.deny_placeholder))


def parse_manifest(
    manifest: Manifest, key: Key, locate: Callable[[FieldPath], Origin] = lambda _: CLUSTER
) -> ParseResult:
    """`locate` says where a field of the object stands."""

    def placed(finding: Diagnostic) -> Diagnostic:
        return finding._replace(resource=key, origin=locate(finding.path))

    origin = locate(())
    if manifest.is_waived:
        # It has no resource, or that would be its last good version once the annotation is gone.
        message = f"ignored as {IGNORE_UNSUPPORTED} asks"
        waiver = placed(Code.WAIVED_EXTENSION.at(key, ("kind",), message))
        return ParseResult(key, origin, warnings=(waiver,))
    try:
        resource = manifest.resource(key)
    except InvalidError as error:
        return _invalid(manifest, key, origin, placed(error.finding))
    warnings = tuple(map(placed, (*warnings_about(resource.spec), *manifest.metadata_warnings())))
    # A mesh has thousands of its own services, and the removal of one need not be held back.
    is_own = isinstance(resource.spec, ServiceEntry) and resource.spec.location == "MESH_INTERNAL"
    placeholder = None if is_own else manifest.deny_placeholder(key)
    effect = manifest.effect_of(placeholder)
    return ParseResult(key, origin, resource, placeholder, effect, warnings=warnings)


def parse_cluster_object(item: Json) -> ParseResult:
    metadata, group = item["metadata"], item["apiVersion"].rpartition("/")[0]
    key = kinds.key_of(group, item["kind"], metadata.get("namespace", ""), metadata["name"])
    # The server has checked the metadata, and a newer one may add fields to it.
    read = ("name", "labels", "annotations", "creationTimestamp", "generation")
    item = item | {"metadata": {name: metadata.get(name) for name in read}}
    # Of an oversized one, only a few small fields are read.
    is_oversized = budget.count_values(item) > budget.MOST_VALUES
    if is_deeper(budget.outline_of(item) if is_oversized else item, MAX_DEPTH):
        outline = {name: item[name] for name in ("apiVersion", "kind", "metadata")}
        message = f"nested deeper than the limit of {MAX_DEPTH} levels"
        error = Code.INVALID_FIELD.at(key, (), message)._replace(origin=CLUSTER)
        return _invalid(Manifest(outline | {"spec": "unreadable"}), key, CLUSTER, error)
    return parse_manifest(Manifest(item), key)


def parse_for_revision(revision: str | None, item: Json) -> ParseResult:
    """Parses a cluster's object for one revision. With no revision, every resource is served."""
    parsed = parse_cluster_object(item)
    owner = item["metadata"].get("labels", {}).get(REVISION, revision)
    if revision is None or owner == revision:
        return parsed
    key, resource, placeholder = parsed.key, parsed.resource, parsed.deny_placeholder

    def notice(ending: str) -> Diagnostic:
        message = f"is labelled for the revision {owner!r}{ending}"
        return Code.OTHER_REVISION.at(key, (), message)._replace(origin=CLUSTER)

    if not resource and placeholder:
        newest = replace(placeholder, created=math.inf)
        warning = notice(", and may restrict traffic")
        return parsed._replace(deny_placeholder=newest, warnings=(warning,))
    kind = kinds.find_kind(key.group, key.kind)
    if kind and resource:
        rest = kind.in_other_revision(ForeignResource(resource, owner, placeholder))
        if rest:
            warnings = (*parsed.warnings, notice(f"; {rest.explanation}"))
            return parsed._replace(resource=rest.resource, warnings=warnings)
    return ParseResult(key, CLUSTER, warnings=(notice("; it is ignored"),))


def _invalid(manifest: Manifest, key: Key, origin: Origin, error: Diagnostic) -> ParseResult:
    placeholder = manifest.deny_placeholder(key)
    return ParseResult(key, origin, None, placeholder, manifest.effect_of(placeholder), error)
