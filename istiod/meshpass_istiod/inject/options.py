"""The injector's own settings, which a ConfigMap holds."""

import re
from functools import partial
from typing import Literal

import msgspec

from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.yaml_text import parse_mapping
from meshpass_istiod.config.conversion import without_nulls
from meshpass_istiod.config.fields import Model, checked, require
from meshpass_istiod.config.mesh.label_selectors import LabelSelector
from meshpass_istiod.inject import values
from meshpass_istiod.inject.shapes import verify_shape
from meshpass_istiod.kube import kinds
from meshpass_istiod.kube.cluster import Cluster
from meshpass_istiod.kube.informer import Informer

CONFIG_MAP = "meshpass-injector"

_Quantities = dict[str, str | int | float]


class InjectorOptions(Model, frozen=True, kw_only=True):
    version: Literal[1]
    image: str
    image_pull_policy: Literal["", "Always", "IfNotPresent", "Never"] = ""
    image_pull_secrets: tuple[str, ...] = ()
    resources: dict[Literal["requests", "limits"], _Quantities] = msgspec.field(
        default_factory=lambda: {
            "requests": {"cpu": "100m", "memory": "128Mi"},
            "limits": {"cpu": "2", "memory": "1Gi"},
        }
    )
    env: dict[str, str | bool | int] = {}
    policy: Literal["enabled", "disabled"] = "enabled"
    always_inject_selector: tuple[LabelSelector, ...] = ()
    never_inject_selector: tuple[LabelSelector, ...] = ()
    native_sidecars: Literal["auto", "true", "false"] | bool = "auto"
    hold_application_until_proxy_starts: bool = True
    rewrite_probes: bool = msgspec.field(name="rewriteAppHTTPProbe", default=True)
    cni: bool = False
    multus_network: str = ""
    log_level: str = "warning"
    include_ranges: str = msgspec.field(name="includeIPRanges", default="*")
    exclude_ranges: str = msgspec.field(name="excludeIPRanges", default="")
    exclude_inbound_ports: str = ""
    exclude_outbound_ports: str = ""

    def __post_init__(self) -> None:
        require(self.image.strip(), "image", "this is empty")
        checked(values.all_or_ranges, "includeIPRanges", self.include_ranges)
        checked(values.ranges, "excludeIPRanges", self.exclude_ranges)
        checked(values.ports, "excludeInboundPorts", self.exclude_inbound_ports)
        checked(values.ports, "excludeOutboundPorts", self.exclude_outbound_ports)
        require(self.cni or not self.multus_network, "multusNetwork", "this needs cni: true")
        is_name = re.fullmatch(r"(([-a-z0-9]+/)?[-.a-z0-9]+)?", self.multus_network)
        require(is_name, "multusNetwork", "expected NAME or NAMESPACE/NAME")
        for quantities in self.resources.values():
            for amount in quantities.values():
                checked(values.quantity, "resources", str(amount))


def parse_options(text: str, origin: str) -> InjectorOptions:
    return verify_shape(without_nulls(parse_mapping(text, origin)), InjectorOptions, origin)


class FollowedOptions:
    """The last good version holds, through a deletion too."""

    def __init__(self, cluster: Cluster, name: str, *, is_required: bool = True) -> None:
        """Unless it is required, istiod is ready without it, and the caller runs `informer`."""
        self._name = (cluster.own_namespace, name)
        self._origin = f"the ConfigMap {'/'.join(self._name)}"
        self._good: InjectorOptions | None = None
        self._outage = Outage(
            get_logger("webhook"), "cannot use the injector's settings", f"loaded {self._origin}"
        )
        watch = cluster.watch if is_required else partial(Informer, cluster.api, drains=False)
        self.informer = watch(
            kinds.CONFIG_MAPS,
            lambda item: item.get("data", {}).get("config", ""),
            namespace=cluster.own_namespace,
            name=name,
        )
        self.informer.on_change(lambda _: self._load())
        self.informer.on_sync(self._load)

    def current(self) -> InjectorOptions:
        if not self._good:
            reason = self._outage.reason or f"{self._origin} has not been read yet"
            raise MeshpassError(f"the injector has no settings: {reason}")
        return self._good

    def _load(self) -> None:
        try:
            if self._name not in self.informer.items:
                raise MeshpassError(f"{self._origin} does not exist")
            self._good = parse_options(self.informer.items[self._name], self._origin)
            self._outage.clear()
        except MeshpassError as error:
            self._outage.report(error)
