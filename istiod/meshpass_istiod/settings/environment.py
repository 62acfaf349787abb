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
        "istiod's namespace, as in the serving certificate's name istiod.<namespace>.svc.",
    )
    revision = Setting(
        "REVISION",
        _revision,
        DEFAULT_REVISION,
        "This control plane's name among several in a cluster, as in the label istio.io/rev.",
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
        "A certificate's lifetime when the request names none.",
    )
    max_ttl = Setting(
        "MAX_WORKLOAD_CERT_TTL",
        duration(at_least=1),
        "2160h",
        "The longest lifetime that a request may ask for.",
    )
    root_ttl = Setting(
        "CITADEL_SELF_SIGNED_CA_CERT_TTL",
        duration(at_least=1),
        "87600h",
        "The lifetime of a new root.",
    )
    root_renewal = Setting(
        "CITADEL_SELF_SIGNED_ROOT_CERT_GRACE_PERIOD_PERCENTILE",
        _fraction,
        "20",
        "A self-signed root is rotated with this percentage of its life left. 0 is never.",
    )
    spread_seconds = Setting(
        "MESHPASS_SPREAD_INTERVAL",
        _interval,
        "5s",
        "How often a replica with more than its share of streams moves some. 0 is never.",
    )
    has_ca = Setting("ENABLE_CA_SERVER", boolean, "true", "false leaves signing to another CA.")
    issuer_folder = Setting(
        "ROOT_CA_DIR",
        Path,
        "./etc/cacerts",
        "Holds an issuer to sign with, in place of a root of istiod's own. If set, it must.",
    )
    local_gateways = Setting(
        "PILOT_SCOPE_GATEWAY_TO_NAMESPACE",
        boolean,
        "false",
        "A Gateway selects proxies of its own namespace alone.",
    )
    multi_root = Setting(
        "ISTIO_MULTIROOT_MESH",
        boolean,
        "false",
        "Let that issuer's roots change while istiod runs.",
    )
