"""Updates a gateway's object and keeps what others have added, such as replicas or a label.

A merge patch removes no label by itself, so an annotation records the names that istiod has set.
"""

import copy
from contextlib import suppress
from typing import Literal

import msgspec

from meshpass_istiod.kube.api import Json

RECORD = "meshpass.io/copied-metadata"

_PLACES = {"object": ("metadata",), "pod": ("spec", "template", "metadata")}
_FIELDS = ("labels", "annotations")


class _Record(msgspec.Struct):
    version: Literal[1]
    names: dict[str, dict[str, list[str]]]  # by place, and then by field


def with_record(wanted: Json) -> Json:
    names = {
        place: {field: sorted(metadata[field]) for field in _FIELDS}
        for place, path in _PLACES.items()
        if (metadata := _at(wanted, path))
    }
    item = copy.deepcopy(wanted)
    item["metadata"]["annotations"][RECORD] = msgspec.json.encode(_Record(1, names)).decode()
    return item


def patch_for(wanted: Json, found: Json) -> Json:
    """The patch applies only to the version that was found, whose owner has been checked."""
    patch = with_record(wanted)
    del patch["metadata"]["ownerReferences"]
    patch["metadata"]["resourceVersion"] = found["metadata"]["resourceVersion"]
    recorded = {}
    with suppress(msgspec.DecodeError):
        text = found["metadata"].get("annotations", {}).get(RECORD, "")
        recorded = msgspec.json.decode(text, type=_Record).names
    for place, path in _PLACES.items():
        for field in _FIELDS if (metadata := _at(patch, path)) else ():
            metadata[field] = (
                dict.fromkeys(recorded.get(place, {}).get(field, ())) | metadata[field]
            )
    return patch


def _at(item: Json, path: tuple[str, ...]) -> Json:
    for step in path:
        item = item.get(step, {})
    return item
