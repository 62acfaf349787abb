"""Judges one object, whatever its source."""

from collections.abc import Callable

from meshpass_istiod.config.resources import Key
from meshpass_istiod.config.validation import Finding, InvalidError, Manifest
from meshpass_istiod.kube.api import Json
from meshpass_istiod.registry.last_good import Submission

_CLUSTER = "the cluster"


def submission_of(
    manifest: Manifest, key: Key, origin: str, describe: Callable[[Finding], str]
) -> Submission:
    try:
        resource = manifest.resource(key)
    except InvalidError as error:
        return Submission(key, origin, None, manifest.denial(key), describe(error.finding))
    warnings = tuple(
        describe(Finding(("spec", *field), "not supported, and has no effect"))
        for field in resource.spec.ignored_fields()
    )
    return Submission(key, origin, resource, manifest.denial(key), "", warnings)


def submission_from_cluster(item: Json) -> Submission:
    metadata = item["metadata"]
    key = Key(item["kind"], metadata.get("namespace", ""), metadata["name"])
    # The server has checked the metadata, and a newer one may add fields to it.
    read = ("name", "labels", "annotations", "creationTimestamp")
    manifest = Manifest(item | {"metadata": {name: metadata.get(name) for name in read}})
    return submission_of(manifest, key, _CLUSTER, lambda found: f"{_CLUSTER}: {key}: {found}")
