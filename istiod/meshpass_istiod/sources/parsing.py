"""Judges one object, whatever its source."""

from collections.abc import Callable

from meshpass._internal.yaml_text import MAX_DEPTH
from meshpass_istiod.config.conversion import Finding, InvalidError, is_deeper
from meshpass_istiod.config.extensions import IGNORE_UNSUPPORTED
from meshpass_istiod.config.resources import Key
from meshpass_istiod.config.services import ServiceEntry
from meshpass_istiod.config.validation import Manifest, warnings_about
from meshpass_istiod.kube.api import Json
from meshpass_istiod.sources.last_good import ParseResult

_CLUSTER = "the cluster"


def parse_manifest(
    manifest: Manifest, key: Key, origin: str, describe: Callable[[Finding], str]
) -> ParseResult:
    if manifest.is_waived:
        # It has no resource, or that would be its last good version once the annotation is gone.
        waiver = Finding(("kind",), f"not supported, and ignored as {IGNORE_UNSUPPORTED} asks")
        return ParseResult(key, origin, None, None, "", (describe(waiver),), (waiver,))
    try:
        resource = manifest.resource(key)
    except InvalidError as error:
        fault = error.finding
        return ParseResult(
            key, origin, None, manifest.deny_placeholder(key), describe(fault), (), (fault,)
        )
    findings = tuple(warnings_about(resource.spec))
    warnings = tuple(map(describe, findings))
    # A mesh has thousands of its own services, and the removal of one need not be held back.
    is_own = isinstance(resource.spec, ServiceEntry) and resource.spec.location == "MESH_INTERNAL"
    deny_placeholder = None if is_own else manifest.deny_placeholder(key)
    return ParseResult(key, origin, resource, deny_placeholder, "", warnings, findings)


def parse_cluster_object(item: Json) -> ParseResult:
    metadata = item["metadata"]
    key = Key(item["kind"], metadata.get("namespace", ""), metadata["name"])
    # The server has checked the metadata, and a newer one may add fields to it.
    read = ("name", "labels", "annotations", "creationTimestamp")
    item = item | {"metadata": {name: metadata.get(name) for name in read}}
    if is_deeper(item, MAX_DEPTH):
        outline = {name: item[name] for name in ("apiVersion", "kind", "metadata")}
        deny_placeholder = Manifest(outline | {"spec": "unreadable"}).deny_placeholder(key)
        error = f"{_CLUSTER}: {key}: nested deeper than the limit of {MAX_DEPTH} levels"
        return ParseResult(key, _CLUSTER, None, deny_placeholder, error)
    return parse_manifest(
        Manifest(item), key, _CLUSTER, lambda found: f"{_CLUSTER}: {key}: {found}"
    )
