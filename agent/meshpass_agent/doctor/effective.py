"""Each setting's value, and where it came from."""

from collections.abc import Iterator
from typing import NamedTuple

from meshpass._internal.compatibility import Status, names
from meshpass._internal.settings import Settings
from meshpass._internal.sidecar import paths
from meshpass_agent.doctor.invocation import Invocation
from meshpass_agent.settings.configuration import VARIABLES, Configuration
from meshpass_agent.settings.unsupported import unsupported_flags

_DEFAULT = "the default"
_FAMILIES = ("ISTIO_META_", "ISTIO_METAJSON_", "CA_HEADER_", "XDS_HEADER_")
_READ_BY_GRPC = ("grpc_proxy", "https_proxy", "http_proxy", "no_grpc_proxy", "no_proxy")
# Of metadata, headers and others' fields, only these are known to hold no secret.
_PLAIN = {
    *(setting.name for group in VARIABLES for setting in group.declared() if not setting.private),
    *("ISTIO_META_INTERCEPTION_MODE", "ISTIO_META_WORKLOAD_NAME", "ISTIO_META_MESH_ID"),
    *("ISTIO_META_NETWORK", "ISTIO_META_NODE_NAME", "ISTIO_META_OWNER", "ISTIO_META_GENERATOR"),
    *("ISTIO_META_AUTO_REGISTER_GROUP", "ISTIO_META_POD_PORTS", "ISTIO_META_APP_CONTAINERS"),
    *("ISTIO_META_TLS_CLIENT_CERT_CHAIN", "ISTIO_META_TLS_CLIENT_KEY", "ISTIO_METAJSON_LABELS"),
    *("ISTIO_META_TLS_CLIENT_ROOT_CERT", "no_grpc_proxy", "no_proxy", "interceptionMode", "meshId"),
}


class EffectiveSetting(NamedTuple):
    name: str
    value: str | None  # None if it may hold a secret
    origin: str

    @property
    def is_default(self) -> bool:
        return self.origin == _DEFAULT


def effective_settings(invocation: Invocation) -> list[EffectiveSetting]:
    config = invocation.configuration()
    variables = (
        entry._replace(origin=invocation.origins.get(entry.name, entry.origin))
        for entry in _variables(config)
    )
    return [*_flags(invocation, config), *variables, *_proxy_config(config)]


def is_agents_variable(name: str) -> bool:
    declared = (setting.name for group in VARIABLES for setting in group.declared())
    return name.startswith(_FAMILIES) or name in (*_READ_BY_GRPC, *declared)


def _flags(invocation: Invocation, config: Configuration) -> Iterator[EffectiveSetting]:
    mesh_file = config.flags.meshConfig or paths.MESH_CONFIG
    for name, value in (vars(config.flags) | {"domain": config.domain}).items():
        flag, origin = name if name == "type" else f"--{name}", invocation.origins.get(name)
        if flag not in unsupported_flags():
            text = str(mesh_file if name == "meshConfig" else "" if value is None else value)
            yield EffectiveSetting(flag, text, origin or _DEFAULT)


def _variables(config: Configuration) -> Iterator[EffectiveSetting]:
    groups = [group for group in vars(config).values() if isinstance(group, VARIABLES)]
    declared = [entry for group in groups for entry in _declared(group)]
    for entry in declared:
        is_mode = entry.name == "MESHPASS_SOCKET_MODE"  # Its default depends on other settings.
        yield entry._replace(value=f"{config.socket_access.mode:04o}") if is_mode else entry
    for name in sorted(config.environment.keys() - {entry.name for entry in declared}):
        if is_agents_variable(name):
            yield _undeclared(name, config.environment[name], "the environment")


def _proxy_config(config: Configuration) -> Iterator[EffectiveSetting]:
    proxy_config = config.proxy_config
    yield from _declared(proxy_config)
    no_effect = names("agent", "ProxyConfig").having(Status.UNSUPPORTED)
    for name, value in proxy_config.as_json().items():
        if name not in (*proxy_config.values, *no_effect, "proxyMetadata"):
            yield _undeclared(name, str(value), proxy_config.origins[name])
    for name, value in proxy_config.metadata.items():
        entry = _undeclared(name, value, proxy_config.metadata_origins[name])
        yield entry._replace(name=f"proxyMetadata.{name}")


def _declared(group: Settings) -> Iterator[EffectiveSetting]:
    for setting in group.declared():
        text = group.texts.get(setting.name, setting.default)
        origin = group.origins.get(setting.name, _DEFAULT)
        yield EffectiveSetting(setting.name, None if setting.private and text else text, origin)


def _undeclared(name: str, value: str, origin: str) -> EffectiveSetting:
    return EffectiveSetting(name, value if name in _PLAIN else None, origin)
