"""The objects that a check has read."""

from collections import defaultdict
from dataclasses import dataclass, field

from meshpass_istiod.check.objects import CheckedObject
from meshpass_istiod.config.diagnostics import Diagnostic
from meshpass_istiod.kube.kinds import Kind
from meshpass_istiod.sources.claim_record import ClaimRecord

_NOT_YET = "3000-01-01T00:00:00Z"


@dataclass
class Inventory:
    """Istio's resources, the other objects by group and kind, and what could not be read."""

    resources: list[CheckedObject] = field(default_factory=list)  # for discovery to judge
    others: defaultdict[tuple[str, str], list[CheckedObject]] = field(
        default_factory=lambda: defaultdict(list)
    )
    problems: list[Diagnostic] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)  # what could not be read, and why
    is_cluster: bool = False
    unlisted: set[str] = field(default_factory=set)  # kinds that the cluster did not give
    installed: set[Kind] = field(default_factory=set)  # the custom kinds that the cluster serves
    claims: ClaimRecord | None = None  # if the cluster has the record

    def __len__(self) -> int:
        return len(self.resources) + sum(map(len, self.others.values()))

    def add_other(self, item: CheckedObject) -> None:
        self.others[item.key.group, item.key.kind].append(item)

    def of(self, kind: str, group: str = "") -> list[CheckedObject]:
        return self.others.get((group, kind), [])

    def has_all(self, *kinds: str) -> bool:
        """Says whether every object of these kinds was read.

        If not, an absent one may still exist.
        """
        return self.is_cluster and self.unlisted.isdisjoint(kinds)

    def under(self, files: "Inventory") -> "Inventory":
        """Returns the cluster as it would be with those files applied."""
        born = {item.key: item.content["metadata"]["creationTimestamp"] for item in self.resources}
        for item in files.resources:  # the oldest wins a conflict
            item.content["metadata"]["creationTimestamp"] = born.get(item.key, _NOT_YET)
        both = Inventory(
            _replaced(self.resources, files.resources),
            problems=self.problems + files.problems,
            gaps=self.gaps + files.gaps,
            is_cluster=self.is_cluster,
            unlisted=self.unlisted,
            installed=self.installed,
            claims=self.claims,
        )
        labels = {item.key: item.labels for item in self.of("Namespace")}
        for kind in dict.fromkeys([*self.others, *files.others]):
            for item in _replaced(self.others.get(kind, []), files.others.get(kind, [])):
                if item.file and item.key in labels:  # those that were put on it by hand stay
                    item.content["metadata"]["labels"] = labels[item.key] | item.labels
                both.add_other(item)
        return both


def _replaced(old: list[CheckedObject], new: list[CheckedObject]) -> list[CheckedObject]:
    keys = {item.key for item in new}
    return [item for item in old if item.key not in keys] + new
