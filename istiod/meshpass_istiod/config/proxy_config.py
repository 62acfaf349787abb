"""The ProxyConfig kind, which sets up the proxies that the injector adds from then on."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, NamedTuple, Self

import msgspec

from meshpass_istiod.config.common.policies import PolicySelector
from meshpass_istiod.config.fields import Model, require
from meshpass_istiod.config.resources import ConfigResource

# What every API server takes in a Pod, and short enough for a ConfigMap's key.
_VARIABLE = re.compile(r"(?!\.\.|\.$)[-._A-Za-z][-._A-Za-z0-9]{0,199}")


class ProxyConfig(Model, frozen=True):
    selector: PolicySelector = PolicySelector()
    concurrency: Annotated[int, msgspec.Meta(ge=0, le=4096)] | None = None
    environment_variables: dict[str, str] = {}
    image: Any = None

    def __post_init__(self) -> None:
        for name in self.environment_variables:
            reason = f"{name[:100]!a} is not a variable's name"
            require(_VARIABLE.fullmatch(name), "environmentVariables", reason)

    def as_mesh_fields(self) -> dict[str, Any]:
        """Returns it under the names that the mesh's `defaultConfig` has."""
        fields = {} if self.concurrency is None else {"concurrency": self.concurrency}
        return {"proxyMetadata": self.environment_variables, **fields}


ProxyConfigResource = ConfigResource[ProxyConfig]


class AppliedProxyConfigs(NamedTuple):
    """The resource that applies to one pod at each level."""

    mesh: ProxyConfigResource | None
    namespace: ProxyConfigResource | None
    workload: ProxyConfigResource | None

    @classmethod
    def among(
        cls,
        oldest_first: Iterable[ProxyConfigResource],
        root_namespace: str,
        namespace: str,
        labels: Mapping[str, str],
    ) -> Self:
        """As in Istio, a selector matches only in its own namespace, even in the root one."""
        wide: dict[str, ProxyConfigResource] = {}
        workload = None
        for item in oldest_first:
            if not (selector := item.spec.selector.match_labels):
                wide.setdefault(item.key.namespace, item)
            elif item.key.namespace == namespace and selector.items() <= labels.items():
                workload = workload or item
        return cls(wide.get(root_namespace), wide.get(namespace), workload)
