"""The variables that say who the workload is, and how it gets its certificate."""

from pathlib import Path

from meshpass._internal.addresses import Address
from meshpass._internal.settings import (
    Setting,
    Settings,
    boolean,
    duration,
    fraction,
    integer,
    one_of,
    optional,
)
from meshpass._internal.sidecar import paths, variables
from meshpass._internal.spiffe_id import parse_segment, parse_trust_domain
from meshpass_agent.settings import parsers


class IdentitySettings(Settings):
    """The variables that say who the workload is, and how it gets its certificate."""

    trust_domain = Setting(
        variables.TRUST_DOMAIN, parse_trust_domain, "cluster.local", "The domain of the SPIFFE id."
    )
    namespace = Setting(
        variables.POD_NAMESPACE,
        optional(parse_segment),
        "",
        "The workload's namespace. A certificate for another is refused.",
    )
    service_account = Setting(
        variables.SERVICE_ACCOUNT,
        optional(parse_segment),
        "",
        "The workload's service account. A certificate for another is refused.",
    )
    ca_address = Setting(
        "CA_ADDR", optional(Address.parse_remote), "", "The CA, if it is not at discoveryAddress."
    )
    ca_provider = Setting(
        "CA_PROVIDER",
        one_of("Citadel", "GkeWorkloadCertificate"),
        "Citadel",
        "Citadel sends CSRs. GkeWorkloadCertificate serves the files that GKE mounts.",
    )
    cert_signer = Setting(
        "ISTIO_META_CERT_SIGNER", str, "", "The signer to ask for, where the CA has several."
    )
    lifetime = Setting("SECRET_TTL", duration(at_least=2), "24h", "The lifetime to ask for.")
    grace_ratio = Setting(
        "SECRET_GRACE_PERIOD_RATIO",
        fraction,
        "0.5",
        "The share of a certificate's time that is left when it is renewed.",
    )
    grace_jitter = Setting(
        "SECRET_GRACE_PERIOD_RATIO_JITTER",
        fraction,
        "0.01",
        "How far that share varies, either way.",
    )
    rsa_bits = Setting("WORKLOAD_RSA_KEY_SIZE", integer(2048, 8192), "2048", "An RSA key's size.")
    ecdsa = Setting(
        "ECC_SIGNATURE_ALGORITHM",
        optional(one_of("ECDSA")),
        "",
        "ECDSA makes ECDSA keys instead of RSA.",
    )
    curve = Setting("ECC_CURVE", one_of("P256", "P384"), "P256", "An ECDSA key's curve.")
    pkcs8 = Setting("PKCS8_KEY", boolean, "false", "Hand out keys as PKCS#8, not PKCS#1 or SEC1.")
    provisioned = Setting(
        "PROV_CERT",
        optional(Path),
        "",
        "A folder whose key, chain and root authenticate the agent in place of the token.",
    )
    file_mounted = Setting(
        "FILE_MOUNTED_CERTS", boolean, "false", "Serve mounted files only, and send no CSR."
    )
    keep_credential = Setting(
        "MESHPASS_KEEP_CREDENTIAL",
        boolean,
        "false",
        "Keep the key and certificate in the agent's store, so that a restart needs no CA.",
    )
    follow_root_bundle = Setting(
        "PROXY_CONFIG_XDS_AGENT", boolean, "true", "Take the bundle of roots from discovery."
    )
    use_crl = Setting("PILOT_ENABLE_CA_CRL", boolean, "true", "Serve the CRL file, if it exists.")
    crl_file = Setting("MESHPASS_CRL_FILE", Path, str(paths.CRL), "The mesh's CRLs, in PEM.")


class ConsumerSettings(Settings):
    """The variables that say how the certificate is handed out: sockets, files and reloads."""

    socket_name = Setting(
        "WORKLOAD_IDENTITY_SOCKET_FILE",
        parsers.file_name,
        "socket",
        "The workload socket's name. Any other than the default must be an external server's.",
    )
    external_sds = Setting(
        "MESHPASS_EXTERNAL_SDS",
        boolean,
        "false",
        "Leave the workload socket to an external SDS server, even one that starts late.",
    )
    socket_mode = Setting(
        "MESHPASS_SOCKET_MODE",
        optional(parsers.file_mode),
        "",
        "The SDS and xDS sockets' mode. Unset: 0660 with a group, else 0666 in a pod, else 0600.",
    )
    socket_group = Setting(
        "MESHPASS_SOCKET_GROUP",
        optional(parsers.group),
        "",
        "The group that may use those sockets.",
    )
    file_secret_folders = Setting(
        "MESHPASS_FILE_SECRET_DIRS",
        parsers.folders,
        "",
        "The only folders, separated by colons, that file-cert: and file-root: names may read.",
    )
    output = Setting(
        variables.OUTPUT_CERTS,
        optional(Path),
        "",
        "A folder that gets the key, chain and roots as files.",
    )
    output_mode = Setting(
        "MESHPASS_OUTPUT_CERTS_MODE",
        optional(parsers.file_mode),
        "",
        "Their mode. Unset: 0640 with a group, else 0644 in Kubernetes, else 0600.",
    )
    output_group = Setting(
        "MESHPASS_OUTPUT_CERTS_GROUP", optional(parsers.group), "", "Their group."
    )
    reload_command = Setting(
        "MESHPASS_RELOAD_COMMAND",
        parsers.command,
        "",
        "Runs, with no shell, after the files change. Quoted words, or a JSON list.",
        private=True,
    )
    reload_timeout = Setting(
        "MESHPASS_RELOAD_TIMEOUT", duration(at_least=1), "30s", "When that command is killed."
    )
    reload_time = Setting(
        "MESHPASS_RELOAD_TIME",
        duration(at_least=1),
        "5s",
        "How long each step of a root's rotation waits for those who read the files.",
    )
    reload_pid_file = Setting(
        "MESHPASS_RELOAD_PID_FILE",
        optional(Path),
        "",
        "Holds the id of a process that is signalled after the files change.",
    )
    reload_signal = Setting(
        "MESHPASS_RELOAD_SIGNAL", parsers.signal_name, "SIGHUP", "The signal that it gets."
    )
