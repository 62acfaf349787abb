"""The flags of `meshpass-istiod discovery`."""

import argparse
from collections.abc import Mapping
from pathlib import Path

from meshpass._internal.addresses import Address
from meshpass._internal.compatibility import names
from meshpass._internal.durations import parse_duration
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import add_log_flags, get_logger
from meshpass._internal.service_links import without_service_links
from meshpass._internal.spiffe_id import parse_segment

_PATHS = {
    "--state-dir": (
        "the directory for the mesh token key and, without a cluster, the CA's keys and "
        "root-cert.pem"
    ),
    "--kubeconfig": (
        "the kubeconfig of the cluster to serve (default: in a pod without --state-dir, "
        "that pod's cluster)"
    ),
    "--configDir": ("a directory of Istio resources in YAML, which istiod watches for changes"),
    "--meshConfig": (
        "the mesh settings file (default: ./etc/istio/config/mesh, otherwise the "
        "ConfigMap istio or istio-<revision>)"
    ),
    "--tlsCertFile": ("a serving certificate to use instead of the one that istiod issues itself"),
    "--tlsKeyFile": "the private key of the certificate in --tlsCertFile",
    "--caCertFile": "the roots that the certificate in --tlsCertFile chains to",
    "--bundleEndpointCertFile": (
        "a web certificate for --bundleEndpointAddr (default: an X509-SVID of the mesh)"
    ),
    "--bundleEndpointKeyFile": "the private key of the certificate in --bundleEndpointCertFile",
}


def add_flags(parser: argparse.ArgumentParser) -> None:
    for flag, purpose in _PATHS.items():
        kind = "DIR" if flag.lower().endswith("dir") else "FILE"
        parser.add_argument(flag, type=_path, metavar=kind, help=purpose)
    parser.add_argument(
        "--context",
        metavar="NAME",
        help="the kubeconfig context to use (default: the current context)",
    )
    for flag, parse, default, purpose in (
        (
            "--secureGRPCAddr",
            _address,
            ":15012",
            "the address for CSRs and xDS over TLS (default: :15012)",
        ),
        (
            "--httpAddr",
            _address,
            None,
            "the address for /ready, /metrics and /version (default: :8080 in a pod, "
            "otherwise 127.0.0.1:8080)",
        ),
        (
            "--monitoringAddr",
            _address_or_off,
            argparse.SUPPRESS,
            "a second address for the routes of --httpAddr; an empty value disables it "
            "(default: port 15014 if it is free, on loopback outside a pod)",
        ),
        (
            "--httpsAddr",
            _address_or_off,
            "",
            "the address for the admission webhooks, over TLS (default: off)",
        ),
        (
            "--oidcAddr",
            _address_or_off,
            "",
            "the address for OIDC discovery of MESHPASS_JWT_ISSUER, over TLS (default: off)",
        ),
        (
            "--bundleEndpointAddr",
            _address_or_off,
            "",
            "the address for the SPIFFE bundle endpoint, which other trust domains follow "
            "(default: off)",
        ),
        (
            "--grpcAddr",
            _address_or_off,
            "",
            "the address for plaintext xDS, which gives anyone the mesh's configuration "
            "(default: off)",
        ),
    ):
        parser.add_argument(flag, type=parse, default=default, metavar="HOST:PORT", help=purpose)
    parser.add_argument(
        "--shutdownDuration",
        type=_duration,
        metavar="TIME",
        help="the maximum duration of a graceful shutdown (default: 10s)",
    )
    parser.add_argument(
        "--keepaliveMaxServerConnectionAge",
        type=_age,
        metavar="TIME",
        help="close connections at this age, and rebalance them across the replicas (default: off)",
    )
    parser.add_argument(
        "--namespace",
        "-n",
        type=parse_segment,
        help="the namespace that istiod runs in (default: POD_NAMESPACE)",
    )
    parser.add_argument(
        "--domain", default="cluster.local", help="the cluster's DNS suffix (default: %(default)s)"
    )
    add_log_flags(parser)
    for flag in names("istiod", "flags"):
        parser.add_argument(flag, dest=flag, nargs="?", const="true", help=argparse.SUPPRESS)


def check_unsupported(flags: argparse.Namespace, environment: Mapping[str, str]) -> None:
    """Reports the flags and variables with no effect. Raises for one that would restrict."""
    known, given = names("istiod", "variables"), without_service_links(environment)
    for warning in (*flag_warnings(flags), *known.warnings(given), *known.unknown_variables(given)):
        get_logger("istiod").warning("%s", warning)


def flag_warnings(flags: argparse.Namespace) -> list[str]:
    """Raises MeshpassError for a flag that would restrict."""
    warnings = []
    for flag, entry in names("istiod", "flags").items():
        if entry.is_unmet_by(vars(flags)[flag]):
            if entry.is_refused:
                remedy = "Leave it out if that is acceptable."
                raise MeshpassError(f"{flag} is not supported", remedy)
            warnings.append(entry.warning(flag))
    return warnings


def _path(text: str) -> Path:
    if not text:  # as from an unset shell variable; Path would take it for the working directory
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text)


def _duration(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text!r}: {error}") from None


def _age(text: str) -> float:
    if 0 < (seconds := _duration(text)) < 1:
        raise argparse.ArgumentTypeError(f"{text!r}: expected at least 1s, or 0 for never")
    return seconds


def _address(text: str) -> Address:
    try:
        return Address.parse(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text!r}: {error}") from None


def _address_or_off(text: str) -> Address | None:
    return _address(text) if text else None
