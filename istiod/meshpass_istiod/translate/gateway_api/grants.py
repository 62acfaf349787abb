"""Decides which references may cross from one namespace to another."""

from meshpass_istiod.config.gateway_api.reference_grant import ReferenceGrant
from meshpass_istiod.config.resources import Config, Key


class Grants:
    """The mesh's ReferenceGrants. Two are equal if they permit the same."""

    def __init__(self, config: Config) -> None:
        # Pairs of a source and a target. An empty name stands for any.
        self._granted = frozenset(
            (
                Key(source.kind, source.namespace, "", source.group),
                Key(target.kind, grant.key.namespace, target.name or "", target.group),
            )
            for grant in config.all(ReferenceGrant)
            for source in grant.spec.from_
            for target in grant.spec.to
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grants) and self._granted == other._granted

    def permits(self, source: Key, target: Key) -> bool:
        if source.namespace == target.namespace:
            return True
        asker = source._replace(name="")
        return any((asker, item) in self._granted for item in (target, target._replace(name="")))


def not_granted(source: Key, target: Key) -> str:
    """Returns the message for a reference that `Grants` does not permit."""
    whom = f"{source.kind}s of {source.namespace}"
    return f"no ReferenceGrant in {target.namespace} lets {whom} refer to {target}"
