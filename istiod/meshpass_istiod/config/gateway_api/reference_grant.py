"""ReferenceGrant: lets other namespaces' resources refer to objects of its own namespace."""

from typing import Annotated

import msgspec

from meshpass_istiod.config.fields import Model, Name

_SOME = msgspec.Meta(min_length=1, max_length=16)


class GrantSource(Model, frozen=True):
    group: str
    kind: Name
    namespace: Name


class GrantTarget(Model, frozen=True):
    group: str
    kind: Name
    name: Name | None = None  # None grants every object of the kind


class ReferenceGrant(Model, frozen=True):
    from_: Annotated[tuple[GrantSource, ...], _SOME] = msgspec.field(name="from")
    to: Annotated[tuple[GrantTarget, ...], _SOME]
