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
    "--state-dir": "keeps the keys of a mesh with no cluster, and publishes root-cert.pem",
    "--kubeconfig": "the cluster (default: in a pod with no --state-dir, its own)",
    "--configDir": "YAML files of Istio's kinds; edits apply",
    "--meshConfig": "mesh settings (default: ./etc/istio/config/mesh, else a ConfigMap)",
    "--tlsCertFile": "a serving certificate to use in place of istiod's own",
    "--tlsKeyFile": "its key",
    "--caCertFile": "its roots",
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
        "--context", metavar="NAME", help="a context of --kubeconfig (default: its current one)"
    )
    for flag, parse, default, purpose in (
        ("--secureGRPCAddr", _address, ":15012", "the CA and ADS, over TLS (default: :15012)"),
        (
            "--httpAddr",
            _address,
            None,
            "/ready and /metrics (default: 8080; loopback outside a pod)",
        ),
        ("--monitoringAddr", _address_or_off, argparse.SUPPRESS, "the same (default: port 15014)"),
        ("--httpsAddr", _address_or_off, "", "a cluster's webhooks, over TLS (default: off)"),
        ("--grpcAddr", _address_or_off, "", "ADS in plain text, for anyone (default: off)"),
    ):
        parser.add_argument(flag, type=parse, default=default, metavar="HOST:PORT", help=purpose)
    parser.add_argument(
        "--shutdownDuration",
        type=_duration,
        metavar="TIME",
        help="the most that a drain takes (default: 10s)",
    )
    parser.add_argument(
        "--keepaliveMaxServerConnectionAge",
        type=_age,
        metavar="TIME",
        help="end connections of this age, and spread them over the replicas (default: off)",
    )
    parser.add_argument(
        "--namespace", "-n", type=parse_segment, help="istiod's own (default: POD_NAMESPACE)"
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
