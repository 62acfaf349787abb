"""Looks inside a response of either variant. The relay itself never does."""

from typing import Any, NamedTuple

from meshpass._internal.xds import type_urls
from meshpass._proto.xds_headers_pb2 import Named


class ResponseContents(NamedTuple):
    bodies: dict[str, bytes]  # by name
    removed: list[str]


def contents_of(response: Any) -> ResponseContents:
    is_delta = hasattr(response, "removed_resources")
    bodies: dict[str, bytes] = {}
    for entry in response.resources:
        if response.type_url == type_urls.NAME_TABLE:  # there is one, and it has no name
            bodies.setdefault("", (entry.resource if is_delta else entry).value)
        elif not is_delta:
            bodies[Named.FromString(entry.value).name] = entry.value
        elif entry.HasField("resource"):
            bodies[entry.name] = entry.resource.value
    return ResponseContents(bodies, list(response.removed_resources) if is_delta else [])
