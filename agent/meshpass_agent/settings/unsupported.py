"""Istio's settings that the agent does not honour. None of them is silently ignored."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass._internal.mesh_file import refuse_misplaced
from meshpass_agent.settings.configuration import Configuration
from meshpass_agent.settings.proxy_config import ProxyConfig

log = get_logger("agent")

_OFF = ("", "0", "false", "{}", "[]")


class Gap(NamedTuple):
    names: tuple[str, ...]
    instead: str
    harmless: tuple[str, ...] = _OFF  # the values that ask for nothing
    tightens_security: bool = False


GAPS = (
    Gap(
        ("COMPLIANCE_POLICY",),
        "TLS is not held to FIPS or post-quantum suites",
        tightens_security=True,
    ),
    Gap(
        ("ENVOY_SECURE_METRICS_PORT", "ENVOY_SECURE_MERGED_METRICS_PORT"),
        "metrics are served in plain text only",
        tightens_security=True,
    ),
    Gap(("CREDENTIAL_FETCHER_TYPE",), "the token comes from its file", ("", "jwt")),
    Gap(
        ("CLOUD_PLATFORM", "GCP_METADATA", "GCP_QUOTA_PROJECT", "GCP_ZONE"),
        "no cloud metadata service is asked; set the label istio-locality",
        ("", "none"),
    ),
    Gap(
        (
            *("ISTIO_AGENT_ENABLE_WASM_REMOTE_LOAD_CONVERSION", "ISTIO_WASM_MAX_BINARY_SIZE_BYTES"),
            *("WASM_INSECURE_REGISTRIES", "WASM_MODULE_EXPIRY", "WASM_PURGE_INTERVAL"),
            *("WASM_HTTP_REQUEST_TIMEOUT", "WASM_HTTP_REQUEST_MAX_RETRIES"),
        ),
        "remote Wasm modules are not fetched",
    ),
    Gap(
        ("PEER_METADATA_DISCOVERY", "ISTIO_META_ENABLE_HBONE", "ISTIO_META_ENABLE_SELF_DISCOVERY"),
        "the bootstrap is for stock Envoy, with no ambient mode and no local cluster",
    ),
    Gap(
        ("ISTIO_BOOTSTRAP", "--templateFile", "proxyBootstrapTemplatePath"),
        "there is no template; use ISTIO_BOOTSTRAP_OVERRIDE or customConfigFile",
    ),
    Gap(
        (
            *("statsdUdpAddress", "envoyAccessLogService"),
            *("envoyMetricsService", "envoyMetricsServiceAddress", "extraStatTags"),
            *("statsCompression", "ISTIO_META_LOAD_STATS_CONFIG_JSON"),
            *("sidecar.istio.io/extraStatTags", "sidecar.istio.io/statsCompression"),
            *("sidecar.istio.io/statsHistogramBuckets", "sidecar.istio.io/statsFlushInterval"),
            "sidecar.istio.io/statsEvictionInterval",
        ),
        "add it to Envoy's bootstrap with ISTIO_BOOTSTRAP_OVERRIDE",
    ),
    Gap(
        (
            *("zipkinAddress", "tracing.zipkin", "tracing.lightstep", "tracing.datadog"),
            *("tracing.stackdriver", "tracing.openCensusAgent", "tracing.tlsSettings"),
        ),
        "spans go to one of the mesh's opentelemetry providers",
        ("",),
    ),
    Gap(("fileFlushInterval", "fileFlushMinSizeKb"), "Envoy flushes its files each second"),
    Gap(("privateKeyProvider",), "Envoy signs with the key itself"),
    Gap(("caCertificatesPem",), "extra roots come from discovery's root bundle"),
    Gap(
        ("HTTP_STRIP_FRAGMENT_FROM_PATH_UNSAFE_IF_DISABLED",),
        "a path's fragment is always stripped",
        ("", "true"),
    ),
    Gap(("FILE_DEBOUNCE_DURATION",), "files are looked at twice a second"),
    Gap(("ISTIO_GPRC_MAXSTREAMS",), "the sockets take any number of streams"),
    Gap(
        ("ISTIO_ENABLE_HTTP2_PROBING", "ENABLE_PROBE_KEEPALIVE_CONNECTIONS"),
        "each probe is HTTP/1.1, on a new connection",
    ),
    Gap(("--stsPort", "--tokenManagerPlugin"), "there is no token exchange"),
    Gap(("--profiling",), "there is no /debug/pprof"),
    Gap(
        ("--log_target", "--log_caller", "--log_stacktrace_level", "--vklog"),
        "the log goes to standard error, one line for each event",
        (*_OFF, "stderr", "default:none"),
    ),
)

# Discovery or the injector acts on these, or nothing does in Istio either.
FIELDS_FOR_OTHERS = (
    *("proxyMetadata", "interceptionMode", "gatewayTopology", "meshId", "proxyHeaders", "image"),
    *("holdApplicationUntilProxyStarts", "statNameLength", "discoveryRefreshDelay"),
    *("availabilityZone", "sds", "tracing"),
)


def unsupported_flags() -> list[str]:
    return [name for gap in GAPS for name in gap.names if name.startswith("--")]


def check_unsupported(config: Configuration) -> None:
    for warning in unsupported_settings(config):
        log.warning("%s", warning)


def unsupported_settings(config: Configuration) -> list[str]:
    """Returns a warning for each setting that is ignored. Raises for one that would restrict."""
    warnings = []
    for name, gap in _asked_for(_given(config)):
        if gap.tightens_security:
            raise MeshpassError(
                f"{name} is set, and is not supported: {gap.instead}",
                "Unset it if that is acceptable.",
            )
        warnings.append(f"{name} is not supported, and has no effect: {gap.instead}")
    known = {setting.name for setting in ProxyConfig.declared()}
    known.update(FIELDS_FOR_OTHERS, *(gap.names for gap in GAPS))
    for name in sorted(config.proxy_config.origins.keys() - known):
        refuse_misplaced([name], config.proxy_config.origins[name])
        warnings.append(f"{name} in {config.proxy_config.origins[name]} is not a known field")
    return warnings


def _given(config: Configuration) -> Mapping[str, object]:
    flags = {f"--{name}": value for name, value in vars(config.flags).items()}
    fields = config.proxy_config.as_json()
    if isinstance(tracing := fields.get("tracing"), dict):
        fields |= {f"tracing.{name}": value for name, value in tracing.items()}
    return {**config.environment, **config.annotations, **fields, **flags}


def _asked_for(given: Mapping[str, object]) -> Iterator[tuple[str, Gap]]:
    for gap in GAPS:
        for name in gap.names:
            if given.get(name) is not None and str(given[name]).strip().lower() not in gap.harmless:
                yield name, gap
