"""The environment variables that istiod reads."""

import re
from pathlib import Path

from meshpass._internal.grpc_settings import GrpcSettings
from meshpass._internal.settings import Setting, boolean, duration, integer
from meshpass._internal.spiffe_id import parse_segment

DEFAULT_REVISION = "default"


def revised(name: str, revision: str) -> str:
    """Returns an object's name in that revision, such as `istiod-canary`."""
    return name if revision == DEFAULT_REVISION else f"{name}-{revision}"


def _host_names(text: str) -> tuple[str, ...]:
    names = tuple(filter(None, (name.strip() for name in text.split(","))))
    if not all(re.fullmatch(r"[A-Za-z0-9*._:-]+", name) for name in names):
        raise ValueError("expected DNS names or IP addresses, separated by commas")
    return names


def _revision(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,54}[a-z0-9])?", text):
        raise ValueError("expected up to 56 lower-case letters, digits and '-'")
    return text


def _interval(text: str) -> float:
    return 0 if duration()(text) == 0 else duration(at_least=0.5)(text)


def _fraction(text: str) -> float:
    return integer(0, 90)(text) / 100


class Environment(GrpcSettings):
    namespace = Setting(
        "POD_NAMESPACE",
        parse_segment,
        "istio-system",
        "The namespace that istiod runs in, as in the name istiod.<namespace>.svc.",
    )
    revision = Setting(
        "REVISION",
        _revision,
        DEFAULT_REVISION,
        "The revision name of this control plane, as in the label istio.io/rev.",
    )
    custom_hosts = Setting(
        "ISTIOD_CUSTOM_HOST",
        _host_names,
        "",
        "More names or addresses for the serving certificate, separated by commas.",
    )
    default_ttl = Setting(
        "DEFAULT_WORKLOAD_CERT_TTL",
        duration(at_least=1),
        "24h",
        "The lifetime of a workload certificate whose request does not give one.",
    )
    max_ttl = Setting(
        "MAX_WORKLOAD_CERT_TTL",
        duration(at_least=1),
        "2160h",
        "The longest certificate lifetime that a workload may request.",
    )
    root_ttl = Setting(
        "CITADEL_SELF_SIGNED_CA_CERT_TTL",
        duration(at_least=1),
        "87600h",
        "The lifetime of a new self-signed root.",
    )
    root_renewal = Setting(
        "CITADEL_SELF_SIGNED_ROOT_CERT_GRACE_PERIOD_PERCENTILE",
        _fraction,
        "20",
        "The percentage of a self-signed root's lifetime that is left when istiod rotates it. 0 "
        "disables automatic rotation.",
    )
    spread_seconds = Setting(
        "MESHPASS_SPREAD_INTERVAL",
        _interval,
        "5s",
        "How often a replica with more than its share of xDS streams closes some, so that they "
        "reconnect elsewhere. 0 disables this.",
    )
    stale_seconds = Setting(
        "MESHPASS_STALE_AFTER",
        duration(at_least=2),
        "1m",
        "How long a watch, the Lease or a write must keep failing before a replica is stale.",
    )
    has_ca = Setting(
        "ENABLE_CA_SERVER",
        boolean,
        "true",
        "Sign workload certificates. Set this to false if you use an external CA.",
    )
    issuer_folder = Setting(
        "ROOT_CA_DIR",
        Path,
        "./etc/cacerts",
        "The directory with your own CA certificate and key, to use instead of a self-signed "
        "root. If you set this, the files must exist.",
    )
    local_gateways = Setting(
        "PILOT_SCOPE_GATEWAY_TO_NAMESPACE",
        boolean,
        "false",
        "Let a Gateway select only the proxies in its own namespace.",
    )
    has_gateway_api = Setting(
        "PILOT_ENABLE_GATEWAY_API",
        boolean,
        "true",
        "Serve the cluster's Gateway API resources and Ingresses, and write their status.",
    )
    gateway_pod_annotations = Setting(
        "MESHPASS_GATEWAY_POD_ANNOTATIONS",
        _host_names,
        "",
        "The domains, separated by commas, whose annotations a Gateway may give to its pods.",
    )
    multi_root = Setting(
        "ISTIO_MULTIROOT_MESH",
        boolean,
        "false",
        "Allow the roots in ROOT_CA_DIR to change while istiod runs.",
    )
