"""Which Gateway owns an object, and whether the object has changed."""

from typing import NamedTuple, Self

import msgspec

from meshpass_istiod.config.kinds import GATEWAY_API_GROUP
from meshpass_istiod.kube.api import Json


class Owned(NamedTuple):
    gateway_uid: str
    uid: str
    content_hash: int  # of all but its status

    @classmethod
    def of(cls, item: Json) -> Self | None:
        """Returns None unless a Gateway owns it."""
        metadata = item["metadata"]
        for owner in metadata.get("ownerReferences", ()):
            if (owner["apiVersion"].partition("/")[0], owner["kind"]) == _GATEWAY:
                content = [metadata.get("labels"), metadata.get("annotations"), item.get("spec")]
                text = msgspec.json.encode(content, order="sorted")
                return cls(owner["uid"], metadata["uid"], hash(text))
        return None


_GATEWAY = GATEWAY_API_GROUP, "Gateway"
