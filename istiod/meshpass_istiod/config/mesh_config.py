"""Settings of the whole mesh."""

from pathlib import Path

from meshpass._internal.addresses import Address
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import MIB, is_absent, read_text
from meshpass._internal.logs import get_logger
from meshpass._internal.settings import Setting, Settings, layer_of
from meshpass._internal.spiffe_id import parse_segment, parse_trust_domain
from meshpass._internal.yaml_text import parse_mapping

log = get_logger("config")

_DEFAULT_FILE = Path("etc/istio/config/mesh")
# Passing over one of these would leave the mesh with the wrong identities, or without its policies.
_MESH_FIELDS = ("trustDomain", "rootNamespace")
_WHERE_THEY_GO = f"Write {' and '.join(_MESH_FIELDS)} so, at the top level."


class MeshConfig(Settings):
    trust_domain = Setting(
        "trustDomain", parse_trust_domain, "cluster.local", "The domain of every SPIFFE id."
    )
    root_namespace = Setting(
        "rootNamespace", parse_segment, "istio-system", "Where mesh-wide policies live."
    )
    discovery_address = Setting(
        "discoveryAddress",
        Address.parse_remote,
        "istiod.istio-system.svc:15012",
        "Under defaultConfig. Its host goes into the serving certificate.",
    )


def load_mesh_config(path: Path | None) -> MeshConfig:
    if path is None and is_absent(_DEFAULT_FILE):
        return MeshConfig()
    path = path or _DEFAULT_FILE
    if not (text := read_text(path, MIB)):
        raise MeshpassError(f"{path} is empty", "Finish saving it, or write {} for the defaults.")
    fields = parse_mapping(text, path)
    proxy_defaults = layer_of(f"{path}: defaultConfig", fields.pop("defaultConfig", None))
    mesh = layer_of(str(path), fields)
    for name in sorted(mesh.values.keys() - _MESH_FIELDS):
        if name.lower() in map(str.lower, _MESH_FIELDS):
            raise MeshpassError(f"{path}: {name} is misspelled", _WHERE_THEY_GO)
        log.warning("%s: %s is not supported, and has no effect", path, name)
    if misplaced := sorted(proxy_defaults.values.keys() & _MESH_FIELDS):
        raise MeshpassError(f"{path}: {misplaced[0]} is under defaultConfig", _WHERE_THEY_GO)
    honoured = {name: value for name, value in mesh.values.items() if name in _MESH_FIELDS}
    return MeshConfig(proxy_defaults, mesh._replace(values=honoured))
