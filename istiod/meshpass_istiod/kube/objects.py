"""The parts of Kubernetes' own kinds that several of istiod's parts need."""

import sys
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple, Self

from meshpass._internal.sidecar.variables import WORKLOAD_NAME
from meshpass_istiod.kube.api import Json
from meshpass_istiod.kube.id_ranges import IdRanges

VARIABLES_MAP = "meshpass-proxy-variables"  # a revision adds its name


def _deleted_at(metadata: Json) -> float | None:
    """For a pod, the end of its grace period."""
    stamp = metadata.get("deletionTimestamp")
    return datetime.fromisoformat(stamp).timestamp() if stamp else None


class Namespace(NamedTuple):
    labels: Mapping[str, str]
    is_terminating: bool
    id_ranges: IdRanges | None = None

    @classmethod
    def of(cls, item: Json) -> Self:
        metadata = item["metadata"]
        id_ranges = IdRanges.of(metadata.get("annotations", {}))
        return cls(metadata.get("labels", {}), "deletionTimestamp" in metadata, id_ranges)


class Account(NamedTuple):
    uid: str
    deleted_at: float | None

    @classmethod
    def of(cls, item: Json) -> Self:
        return cls(item["metadata"]["uid"], _deleted_at(item["metadata"]))


class Pod(NamedTuple):
    uid: str
    deleted_at: float | None
    service_account: str
    labels: Mapping[str, str]
    addresses: tuple[str, ...]  # none once it has ended, as another pod may have them now
    is_ready: bool
    named_ports: Mapping[str, int]
    node: str
    has_ended: bool = False
    controller: tuple[str, str] | None = None  # its kind and name
    workload_name: str = ""  # that its proxy is given
    variable_keys: tuple[str, ...] = ()  # that it reads from the ConfigMap of ProxyConfig variables

    @classmethod
    def of(cls, item: Json) -> Self:
        metadata, spec, status = item["metadata"], item["spec"], item.get("status", {})
        has_ended = status.get("phase") in ("Succeeded", "Failed")
        conditions = {entry["type"]: entry["status"] for entry in status.get("conditions", ())}
        return cls(
            metadata["uid"],
            _deleted_at(metadata),
            spec.get("serviceAccountName", "default"),
            metadata.get("labels", {}),
            () if has_ended else tuple(entry["ip"] for entry in status.get("podIPs", ())),
            conditions.get("Ready") == "True",
            {
                port["name"]: port["containerPort"]
                for container in (*spec.get("initContainers", ()), *spec["containers"])
                for port in container.get("ports", ())
                if "name" in port
            },
            spec.get("nodeName", ""),
            has_ended,
            _controller(metadata),
            _workload_name(spec),
            _variable_keys(spec),
        )


def _controller(metadata: Json) -> tuple[str, str] | None:
    for owner in metadata.get("ownerReferences", ()):
        if owner.get("controller"):
            return sys.intern(owner["kind"]), sys.intern(owner["name"])
    return None


def _workload_name(spec: Json) -> str:
    for container in (*spec.get("initContainers", ()), *spec["containers"]):
        for variable in container.get("env", ()):
            if variable["name"] == WORKLOAD_NAME:
                return sys.intern(variable.get("value", ""))
    return ""


def _variable_keys(spec: Json) -> tuple[str, ...]:
    return tuple(
        sys.intern(reference["key"])
        for container in (*spec.get("initContainers", ()), *spec["containers"])
        for variable in container.get("env", ())
        if (reference := variable.get("valueFrom", {}).get("configMapKeyRef"))
        and reference.get("name", "").startswith(VARIABLES_MAP)
    )
