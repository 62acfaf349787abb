"""How many proxies in front of a sidecar may write X-Forwarded-For.

A mesh's `defaultConfig.gatewayTopology` describes what stands before its gateways, but it is
copied into every proxy's ProxyConfig. A sidecar that took it would believe any neighbour.
"""

from typing import Any, NamedTuple, Self

import msgspec

from meshpass._internal.errors import MeshpassError
from meshpass._internal.sidecar.annotations import INJECTION_STATUS, PROXY_CONFIG
from meshpass._internal.yaml_text import parse_mapping
from meshpass_istiod.config.fields import Labels
from meshpass_istiod.config.gateway.spec import Topology


class TrustedProxies(NamedTuple):
    """A sidecar's `numTrustedProxies`, and whether it may be a copy of the mesh's default."""

    number: int = 0
    may_be_inherited: bool = False

    @classmethod
    def of_node(cls, metadata: dict[str, Any]) -> Self:
        annotations = metadata.get("ANNOTATIONS")
        annotations = annotations if isinstance(annotations, dict) else {}
        if (number := annotated_trusted_proxies(annotations)) or INJECTION_STATUS in annotations:
            return cls(number)
        return cls(_number_in(metadata.get("PROXY_CONFIG")), may_be_inherited=True)

    def given(self, mesh: Topology) -> int:
        """Returns the number to use, which is 0 if it may have come from the mesh's default."""
        is_inherited = self.may_be_inherited and self.number == mesh.num_trusted_proxies
        return 0 if is_inherited else self.number


def annotated_trusted_proxies(annotations: Labels) -> int:
    try:
        return _number_in(parse_mapping(str(annotations.get(PROXY_CONFIG, "")), PROXY_CONFIG))
    except MeshpassError:
        return 0  # the injector and the agent refuse such an annotation, and say why


def _number_in(proxy_config: object) -> int:
    """Reads `numTrustedProxies`. An unreadable setting gives 0, which trusts no proxy."""
    fields = proxy_config if isinstance(proxy_config, dict) else {}
    given = fields.get("gatewayTopology", fields.get("gateway_topology"))
    try:
        return msgspec.convert(given or {}, Topology, strict=False).num_trusted_proxies
    except msgspec.ValidationError:
        return 0
