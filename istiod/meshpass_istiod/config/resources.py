"""Configuration as the rest of istiod sees it: valid resources, whatever their source."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar, cast

import msgspec

from meshpass_istiod.config.fields import Labels, Model

Spec = TypeVar("Spec", bound=Model, covariant=True)
S = TypeVar("S", bound=Model)

DRY_RUN = "istio.io/dry-run"
REVISION = "istio.io/rev"
TRAFFIC_DISTRIBUTION = "networking.istio.io/traffic-distribution"


class Key(NamedTuple):
    """Names one object. Two API groups may each have a kind of one name, as with Gateway."""

    kind: str
    namespace: str
    name: str
    group: str = ""  # empty for Kubernetes' core group

    @property
    def namespaced_name(self) -> tuple[str, str]:
        return self.namespace, self.name

    def __str__(self) -> str:
        name = f"{self.namespace}/{self.name}" if self.namespace else self.name
        return f"{self.kind} {name}"


class ClaimTimes(dict[str, float]):
    """Says since when a namespace has made each of some claims. Nothing may change it."""

    @cached_property
    def _hash(self) -> int:
        return hash(frozenset(self.items()))

    def __hash__(self) -> int:  # type: ignore[override]
        return self._hash


NO_CLAIMS = ClaimTimes()


class ConfigResource(msgspec.Struct, Generic[Spec], frozen=True):
    """A valid resource, or the placeholder that fails closed for an invalid one."""

    key: Key
    spec: Spec
    labels: Labels = {}
    created: float = 0.0
    # All of a WorkloadEntry's. Of a policy: DRY_RUN if true, and REVISION if it is another's.
    # Of a ServiceEntry: TRAFFIC_DISTRIBUTION.
    annotations: Labels = {}
    is_healthy: bool = True  # of a WorkloadEntry
    status_addresses: tuple[tuple[str, str], ...] = ()  # of a ServiceEntry, each after its host
    is_edited: bool = False  # of a kind that makes claims: it may have made some after `created`
    claimed: ClaimTimes = NO_CLAIMS  # those whose time is not `created`, by their names

    def since(self, claim: str) -> float:
        """Returns when its namespace first made a claim, which `claims.py` names."""
        return self.claimed.get(claim, self.created)


class Config:
    """An unchanging set of resources, in the order in which they win conflicts."""

    def __init__(self, resources: Iterable[ConfigResource[Model]]) -> None:
        # Where resources compete, the oldest wins, and then the first by name.
        self._resources = sorted(resources, key=lambda item: (item.created, item.key))
        self._classes = {type(item.spec) for item in self._resources}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and self._resources == other._resources

    def __iter__(self) -> Iterator[ConfigResource[Model]]:
        return iter(self._resources)

    def __len__(self) -> int:
        return len(self._resources)

    def all(self, kind: type[S]) -> list[ConfigResource[S]]:
        wanted = {each for each in self._classes if issubclass(each, kind)}
        found = [item for item in self._resources if type(item.spec) in wanted] if wanted else []
        return cast(list[ConfigResource[S]], found)
