"""Envoy's command line."""

import json
import math
import os
import shutil
from pathlib import Path

from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import read_text
from meshpass_agent.plan.start_plan import StartPlan
from meshpass_agent.settings.configuration import Configuration

_LEVELS = ("trace", "debug", "info", "warning", "warn", "error", "critical", "off")
_JSON_LINE = {"time": "%Y-%m-%dT%T.%fZ", "level": "%l", "scope": "envoy %n", "msg": "%j"}
_MAX_OVERRIDE_BYTES = 100 * 1024
_MAX_ARGUMENT_BYTES = 128 * 1024 - 1  # Linux's limit, less the closing zero


def command_line(plan: StartPlan, bootstrap: Path) -> list[str]:
    config = plan.config
    command = [
        _binary(config.proxy_config.binary_path),
        *("-c", str(bootstrap)),
        *("--drain-time-s", str(math.ceil(config.proxy_config.drain))),
        *("--drain-strategy", "immediate"),
        *("--local-address-ip-version", "v6" if plan.node.ipv6_only else "v4"),
        *("--file-flush-interval-msec", "1000"),
        "--disable-hot-restart",
        "--allow-unknown-static-fields",
        *_log_levels(config),
    ]
    if workers := _workers(config):
        command += ["--concurrency", str(workers)]
    if config.proxy.skip_deprecated_logs:
        command.append("--skip-deprecated-logs")
    if config.flags.log_as_json == "true":
        command += ["--log-format", json.dumps(_JSON_LINE)]
    if config.proxy.core_dump:
        command.append("--enable-core-dump")
    if override := config.proxy.bootstrap_override:
        command += ["--config-yaml", _overlay(override, config.proxy.host_ip)]
    return command


def _binary(path: str) -> str:
    if found := shutil.which(path):
        return found
    raise MeshpassError(
        f"there is no Envoy that can be run at {path}",
        "Set binaryPath in PROXY_CONFIG, or DISABLE_ENVOY=true to run without it.",
    )


def _workers(config: Configuration) -> int:
    if config.flags.concurrency:
        return int(config.flags.concurrency)
    concurrency = config.proxy_config.concurrency
    return config.proxy.cpu_limit if concurrency is None else concurrency


def _log_levels(config: Configuration) -> list[str]:
    """Either flag takes a list such as `info,misc:error`."""
    overall, components = "warning", []
    for flag in ("proxyLogLevel", "proxyComponentLogLevel"):
        for term in filter(None, getattr(config.flags, flag).split(",")):
            component, _, level = term.strip().rpartition(":")
            if level not in _LEVELS:
                raise MeshpassError(
                    f"--{flag} has the unknown level {level!r}", f"Use one of {', '.join(_LEVELS)}."
                )
            if component:
                components.append(f"{component}:{level}")
            else:
                overall = level
    return ["-l", overall, *(["--component-log-level", ",".join(components)] if components else [])]


def _overlay(path: Path, host_ip: str) -> str:
    from meshpass._internal.yaml_text import parse_mapping  # 25 ms, so only when there is YAML

    try:
        text = read_text(path, _MAX_OVERRIDE_BYTES)
    except MeshpassError as error:
        raise MeshpassError(str(error), "Check ISTIO_BOOTSTRAP_OVERRIDE.") from None
    fields = parse_mapping(text.replace("$(HOST_IP)", host_ip), path)
    # Envoy reads it as YAML, which has no surrogate pairs.
    overlay = json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()
    if len(overlay) > _MAX_ARGUMENT_BYTES:
        raise MeshpassError(
            f"{path} has {len(overlay):,} bytes as JSON, over the limit of {_MAX_ARGUMENT_BYTES:,}",
            "Shorten ISTIO_BOOTSTRAP_OVERRIDE's file, or use customConfigFile.",
        )
    return os.fsdecode(overlay)  # so that Envoy gets these bytes in any locale
