"""Which mesh is checked."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from meshpass_istiod.config.diagnostics import Diagnostic
from meshpass_istiod.config.fields import Labels
from meshpass_istiod.config.resources import Key
from meshpass_istiod.kube.api import Json
from meshpass_istiod.settings.environment import revised

# What the agent says of a ProxyConfig, variables and annotations. istiod may not import it.
# A diagnostic's message names the setting, and its path is that of a ProxyConfig field, if any.
AgentCheck = Callable[[Json, Labels, Labels], Iterable[Diagnostic]]


class CheckTarget(NamedTuple):
    """The control plane whose settings a check goes by."""

    namespace: str  # istiod's
    revision: str
    domain: str | None  # None: istiod's own, if its Deployment is seen
    mesh_file: Path | None
    ask_agent: AgentCheck

    @property
    def mesh_map(self) -> Key:
        return self._config_map("istio")

    @property
    def injector_map(self) -> Key:
        """Returns the ConfigMap of Istio's injector."""
        return self._config_map("istio-sidecar-injector")

    def _config_map(self, name: str) -> Key:
        return Key("ConfigMap", self.namespace, revised(name, self.revision))
