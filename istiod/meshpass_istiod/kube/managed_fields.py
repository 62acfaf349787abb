"""Reads `metadata.managedFields`, in which the API server records who owns each field."""

import json
from typing import Any

from meshpass_istiod.kube.api import Json


def as_applied_by(owner: Json, item: Json) -> Json:
    """The part of `item` that `owner`, an entry of its managedFields, has applied.

    Applying that in the owner's name changes nothing, and fails if `item` is out of date.
    """
    part: Json = _owned(item, owner.get("fieldsV1", {}))
    identity = {key: item["metadata"][key] for key in ("name", "resourceVersion")}
    metadata = part.get("metadata", {}) | identity
    return part | {"apiVersion": owner["apiVersion"], "kind": item["kind"], "metadata": metadata}


def _owned(value: Any, fields: Json) -> Any:
    """`f:` precedes a field's name, `k:` the keys of a list's item, and `v:` an item of a set."""
    if not fields:
        return value
    if isinstance(value, dict):
        names = (name for name in value if f"f:{name}" in fields)
        return {name: _owned(value[name], fields[f"f:{name}"]) for name in names}
    marks = [(key[0], json.loads(key[2:]), inner) for key, inner in fields.items() if key != "."]
    return [
        entry if prefix == "v" else _owned(entry, inner or {".": {}}) | mark
        for entry in value
        for prefix, mark, inner in marks
        if (mark == entry if prefix == "v" else mark.items() <= entry.items())
    ]
