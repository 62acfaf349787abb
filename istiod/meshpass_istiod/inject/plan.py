"""What one pod is to get: the mesh's settings, the injector's, and the pod's annotations."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from meshpass._internal.errors import MeshpassError
from meshpass._internal.settings import Parser, T, boolean, integer
from meshpass._internal.sidecar import ports
from meshpass._internal.sidecar.annotations import PROXY_CONFIG, STATUS_PORT
from meshpass._internal.sidecar.proxy_config import MergedProxyConfig, Source, as_text, merge
from meshpass._internal.yaml_text import parse_mapping
from meshpass_istiod.config.conversion import without_nulls
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.proxy_config import AppliedProxyConfigs, ProxyConfigResource
from meshpass_istiod.inject import values
from meshpass_istiod.inject.options import InjectorOptions
from meshpass_istiod.inject.pod import AdmittedPod
from meshpass_istiod.inject.templates import (
    ANNOTATION,
    GATEWAY,
    SIDECAR,
    Templates,
    parse_templates,
)
from meshpass_istiod.inject.variable_references import ReferencedVariable, referenced_variables
from meshpass_istiod.kube.id_ranges import IdRanges

# The minor versions from which a kubelet runs native sidecars at all, and as a stable feature.
_NATIVE_SINCE, _NATIVE_STABLE_SINCE = 29, 33
_port_or_off = integer(0, 65535)
_READ_FROM_METADATA = "ISTIO_META_TLS_"  # the agent looks for these paths only in proxyMetadata


class Site(NamedTuple):
    """The control plane that the sidecar is to join."""

    revision: str
    address: str
    domain: str
    roots_map: str
    crls_map: str


class InjectionPlan:
    """The decisions for one pod, from which its containers and volumes are built."""

    def __init__(
        self,
        pod: AdmittedPod,
        site: Site,
        mesh: MeshConfig,
        options: InjectorOptions,
        oldest_kubelet: int | None,
        id_ranges: IdRanges | None = None,
        proxy_configs: Iterable[ProxyConfigResource] = (),
        variables_map: str | None = None,
    ) -> None:
        """With `variables_map`, the pod reads the ProxyConfigs' values from that ConfigMap."""
        self.id_ranges = id_ranges
        # The last ids, because applications get the first, and the proxy's escape capture.
        self.user = id_ranges.users[-1] if id_ranges else ports.PROXY_USER
        self.group = id_ranges.groups[-1] if id_ranges else ports.PROXY_USER
        self.pod, self.site, self.mesh, self.options = pod, site, mesh, options
        self.template, self.has_spire = pod.annotation(ANNOTATION, parse_templates, Templates())
        applied = AppliedProxyConfigs.among(
            proxy_configs, mesh.root_namespace, pod.namespace, pod.labels
        )
        merged = _proxy_config(pod, site, mesh, applied)
        self.proxy_config, self.variables_map = merged.fields, variables_map
        self.references = _take_references(merged, applied) if variables_map else {}
        # The agent reads the annotation again by itself, and only a flag wins over that.
        self.concurrency = applied.workload.spec.concurrency if applied.workload else None
        self.variables = {
            name: as_text(value)
            for name, value in (options.env | self.proxy_config["proxyMetadata"]).items()
            if name not in self.references
        }
        self.status_port = pod.annotation(
            STATUS_PORT,
            _port_or_off,
            self._field("statusPort", _port_or_off, ports.STATUS),
        )
        self.mode = pod.annotation(
            "sidecar.istio.io/interceptionMode",
            values.interception_mode,
            self._field("interceptionMode", values.interception_mode, "REDIRECT"),
        )
        self.holds_application = self._field(
            "holdApplicationUntilProxyStarts", boolean, options.hold_application_until_proxy_starts
        )
        is_alone = self.template == GATEWAY or not pod.applications()
        self.is_native = not is_alone and pod.annotation(
            "sidecar.istio.io/nativeSidecar", boolean, self._prefers_native(oldest_kubelet)
        )

    @property
    def captures(self) -> bool:
        return self.template == SIDECAR and self.mode != "NONE"

    def _field(self, name: str, parse: Parser[T], default: T) -> T:
        if name not in self.proxy_config:
            return default
        try:
            return parse(text := as_text(self.proxy_config[name]))
        except ValueError as error:
            origin = f"the annotation {PROXY_CONFIG} or the mesh's defaultConfig"
            raise MeshpassError(f"{name} in {origin} is {text!r}: {error}") from None

    def _prefers_native(self, oldest_kubelet: int | None) -> bool:
        if (choice := as_text(self.options.native_sidecars)) != "auto":
            return choice == "true"
        # A classic sidecar keeps a Job from ending, and starts after the pod's native ones.
        is_needed = self.pod.runs_to_completion() or self.pod.has_native_sidecars()
        needed = _NATIVE_SINCE if is_needed else _NATIVE_STABLE_SINCE
        return oldest_kubelet is None or oldest_kubelet >= needed


def _proxy_config(
    pod: AdmittedPod, site: Site, mesh: MeshConfig, applied: AppliedProxyConfigs
) -> MergedProxyConfig:
    """The narrower source wins, in Istio's order, and `proxyMetadata` merges by key."""
    origin = f"the annotation {PROXY_CONFIG}"
    return merge(
        ("the injector", {"discoveryAddress": site.address}),
        ("the mesh's defaultConfig", json.loads(mesh.default_config.as_json)),
        *_sources(applied.mesh, applied.namespace),
        (origin, without_nulls(parse_mapping(pod.annotations.get(PROXY_CONFIG, ""), origin))),
        *_sources(applied.workload),
    )


def _take_references(
    merged: MergedProxyConfig, applied: AppliedProxyConfigs
) -> dict[str, ReferencedVariable]:
    """Takes the ProxyConfigs' values out of `proxyMetadata`, and returns references to them."""
    references = {
        name: variable
        for resource in filter(None, applied)
        for name, variable in referenced_variables(resource).items()
        if merged.metadata_origins[name] == str(resource.key)
    }
    for name in references:
        del merged.metadata[name]
        if name.startswith(_READ_FROM_METADATA):
            merged.metadata[name] = f"$({name})"
    return references


def _sources(*resources: ProxyConfigResource | None) -> list[Source]:
    return [(str(item.key), item.spec.as_mesh_fields()) for item in resources if item]
