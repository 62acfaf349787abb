"""The flags of `meshpass-istiod discovery`."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from meshpass._internal.addresses import Address
from meshpass._internal.durations import parse_duration
from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import add_log_flags, get_logger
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
}
# Istio's other flags, which its charts and scripts pass.
WITH_NO_EFFECT = (
    *("--ctrlz_port", "--ctrlz_address", "--registries", "--networksConfig"),
    *("--clusterID", "--clusterAliases", "--clusterRegistriesNamespace", "--cniNamespace"),
    *("--kubernetesApiQPS", "--kubernetesApiBurst", "--profile"),
    *("--keepaliveInterval", "--keepaliveTimeout"),
    *("--log_target", "--log_caller", "--log_stacktrace_level", "--vklog"),
)
TIGHTENING = ("--tls-cipher-suites", "--tls-min-version")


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
    for flag in (*WITH_NO_EFFECT, *TIGHTENING):
        parser.add_argument(flag, dest=flag, nargs="?", const="true", help=argparse.SUPPRESS)


def check_unsupported(flags: argparse.Namespace) -> None:
    for flag in ignored_flags(flags):
        get_logger("istiod").warning("%s is not supported, and has no effect", flag)


def ignored_flags(flags: argparse.Namespace) -> Iterator[str]:
    """Yields those that have no effect. Raises MeshpassError for one that would restrict."""
    for flag in (*TIGHTENING, *WITH_NO_EFFECT):
        if vars(flags)[flag] not in (None, "", "0", "false"):
            if flag in TIGHTENING:
                raise MeshpassError(
                    f"{flag} is not supported", "Leave it out if that is acceptable."
                )
            yield flag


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
