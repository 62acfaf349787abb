"""Reports the settings that the table of statuses calls unsupported, or lacks."""

from meshpass._internal.compatibility import names
from meshpass._internal.logs import get_logger
from meshpass._internal.mesh_file import refuse_misplaced
from meshpass_agent.settings.configuration import Configuration

log = get_logger("agent")


def unsupported_flags() -> list[str]:
    return list(names("agent", "flags"))


def check_unsupported(config: Configuration) -> None:
    for warning in unsupported_settings(config):
        log.warning("%s", warning)


def unsupported_settings(config: Configuration) -> list[str]:
    """Returns a warning for each setting that is ignored. Raises for one that would restrict."""
    variables, known_fields = names("agent", "variables"), names("agent", "ProxyConfig")
    flags = {f"--{name}": value for name, value in vars(config.flags).items()}
    fields, origins = config.proxy_config.as_json(), dict(config.proxy_config.origins)
    if isinstance(tracing := fields.get("tracing"), dict):
        fields |= {f"tracing.{name}": value for name, value in tracing.items()}
        origins |= {f"tracing.{name}": origins["tracing"] for name in tracing}
    warnings = [
        *variables.warnings(config.environment),
        *variables.unknown_variables(config.environment),
        *names("agent", "annotations").warnings(config.annotations),
        *known_fields.warnings(fields),
        *names("agent", "flags").warnings(flags),
    ]
    for name in sorted(origins.keys() - known_fields.keys()):
        if name in config.proxy_config.origins:
            refuse_misplaced([name], origins[name])
        warnings.append(f"{name} in {origins[name]} is not a known field")
    return warnings
