"""The variables that say where in a cluster the CA keeps and publishes its root, and who leads."""

import re

from meshpass._internal.settings import Setting, Settings, boolean, duration

DEFAULT_ROOTS_MAP = "istio-ca-root-cert"

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_LONGEST_NAME = 240  # a Lease is named after it, within Kubernetes' 253


def _object_name(text: str) -> str:
    if len(text) > _LONGEST_NAME or not re.fullmatch(rf"{_LABEL}(\.{_LABEL})*", text):
        raise ValueError(
            f"expected a name of up to {_LONGEST_NAME} lower-case letters, digits, '-' and '.'"
        )
    return text


class ClusterKeySettings(Settings):
    creates_cacerts = Setting(
        "USE_CACERTS_FOR_SELF_SIGNED_CA",
        boolean,
        "false",
        "Store a new self-signed root in the Secret cacerts instead of istio-ca-secret.",
    )
    roots_map = Setting(
        "PILOT_CA_CERT_CONFIGMAP",
        _object_name,
        DEFAULT_ROOTS_MAP,
        "The ConfigMap in which istiod publishes the trust bundle to every namespace.",
    )
    crls_map = Setting(
        "PILOT_CRL_CONFIGMAP",
        _object_name,
        "istio-ca-crl",
        "The ConfigMap in which istiod publishes the issuer's CRLs to every namespace.",
    )
    pod_name = Setting(
        "POD_NAME", str, "", "The name of this replica in leader election (default: the host name)."
    )
    lease_seconds = Setting(
        "MESHPASS_LEASE_DURATION",
        duration(at_least=1),
        "15s",
        "How long the other replicas wait before they replace an unresponsive leader.",
    )
