"""Refuses mesh settings that istiod or the agent would otherwise read as the defaults."""

import re
from collections.abc import Iterable, Mapping

from meshpass._internal.errors import MeshpassError

# Where each usual wrapper keeps the settings.
_WRAPPERS = {
    "data": "a ConfigMap's data.mesh",
    "mesh": "the key mesh",
    "meshConfig": "the key meshConfig",
    "spec": "an IstioOperator's spec.meshConfig",
    "values": "values.meshConfig",
}
# ProxyConfig's fields that restrict, each with the fields that belong inside it.
_RESTRICTING = {
    "proxyHeaders": ("forwardedClientCert", "setCurrentClientCertDetails"),
    "gatewayTopology": ("forwardClientCertDetails", "numTrustedProxies", "proxyProtocol"),
}


def refuse_wrapper(fields: Mapping[str, object], source: object) -> None:
    for name, place in _WRAPPERS.items():
        if name in fields:
            raise MeshpassError(
                f"{source}: {name} wraps the mesh's settings, which belong at the top level",
                f"Keep only what is in {place}.",
            )
    if fields.keys() & {"apiVersion", "kind"}:
        raise MeshpassError(
            f"{source} is a Kubernetes object, and not the mesh's settings",
            "Keep only the settings, with no apiVersion or kind.",
        )


def refuse_misplaced(unknown: Iterable[str], source: object) -> None:
    """Takes names that ProxyConfig lacks, and refuses any that was meant to restrict."""
    for name in unknown:
        for field, inner in _RESTRICTING.items():
            if meant := closest(name, (field, *inner)):
                remedy = f"Write {field}." if meant == field else f"Put {meant} under {field}."
                raise MeshpassError(f"{source}: {name} is misspelled or misplaced", remedy)


def closest(name: str, known: Iterable[str]) -> str | None:
    """Returns the known name that `name` is probably a misspelling of, or a dotted path into."""
    import difflib  # only for a name that is unknown, so that the agent starts without it

    plain = {item.lower(): item for item in known}
    for part in re.sub(r"[-_\s]", "", name.lower()).split("."):
        for match in difflib.get_close_matches(part, plain, n=1, cutoff=0.8):
            return plain[match]
    return None
