"""Tells Istio's CNI plugin how to capture a pod, and covers what its rules leave out."""

import json
from collections.abc import Sequence
from functools import partial
from ipaddress import ip_interface

from meshpass._internal.errors import MeshpassError
from meshpass._internal.sidecar import ports, variables
from meshpass_istiod.inject import values
from meshpass_istiod.inject.containers import variables_of
from meshpass_istiod.inject.plan import InjectionPlan
from meshpass_istiod.inject.pod import add_missing
from meshpass_istiod.kube.api import Json

_NETWORKS = "k8s.v1.cni.cncf.io/networks"
_NEVER_CAPTURED = ("15008", str(ports.STATUS))  # by the plugin, whatever the annotations say


def prepare_for_plugin(
    plan: InjectionPlan, proxy: Json, settings: Sequence[tuple[str, str, str]]
) -> None:
    """`settings` has each flag of `istio-iptables`, with its annotation and its value."""
    pod = plan.pod
    pod.annotations |= {name: _for_plugin(flag, name, value) for flag, name, value in settings}
    if network := plan.options.multus_network:
        added = pod.annotation(_NETWORKS, partial(_with_network, network), network)
        pod.annotations[_NETWORKS] = added or network
    given = {flag: value.split(",") for flag, _, value in settings}
    if reserved := [
        port for port in _NEVER_CAPTURED if {"*", port} & {*given["-b"]} and port not in given["-d"]
    ]:
        add_missing(proxy, "env", variables_of({variables.RESERVED_PORTS: ",".join(reserved)}))


def _for_plugin(flag: str, name: str, value: str) -> str:
    """The plugin takes fewer forms than `istio-iptables`, and would fail only on the node."""
    if flag in ("-i", "-x") and value not in ("", "*"):
        return ",".join(str(ip_interface(item)) for item in value.split(","))
    if flag in ("-b", "-d", "-q", "-o") and ":" in value:
        raise MeshpassError(
            f"Istio's CNI plugin takes no range of ports, and the annotation {name}"
            f" or its default is {value!r}"
        )
    return value


def _with_network(network: str, given: str) -> str:
    """Adds to Multus's annotation, in the form that it has: a JSON list, or names."""
    if not given.lstrip().startswith("["):
        names = filter(None, map(str.strip, given.split(",")))
        return ",".join(dict.fromkeys([*names, network]))
    namespace, _, name = network.rpartition("/")
    ours = {"name": name} | ({"namespace": namespace} if namespace else {})
    items = values.named_objects(given)
    return json.dumps(items if ours in items else [*items, ours])
