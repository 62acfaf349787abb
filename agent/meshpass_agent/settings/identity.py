"""The variables that say who the workload is, and how it gets its certificate."""

from pathlib import Path

from meshpass._internal.addresses import Address
from meshpass._internal.dns_names import parse_dns_names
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

PROMPT_RELOAD_SECONDS = 5


def _dns_names(text: str) -> tuple[str, ...]:
    return parse_dns_names(filter(None, map(str.strip, text.split(","))))


def _store_password(text: str) -> str:
    if not (text and text.isascii() and text.isprintable()):
        raise ValueError("expected printable ASCII, as Java accepts no other password")
    return text


class IdentitySettings(Settings):
    """The variables that say who the workload is, and how it gets its certificate."""

    trust_domain = Setting(
        variables.TRUST_DOMAIN,
        parse_trust_domain,
        "cluster.local",
        "The trust domain of the workload's SPIFFE ID.",
    )
    namespace = Setting(
        variables.POD_NAMESPACE,
        optional(parse_segment),
        "",
        "The workload's namespace. The agent rejects a certificate for any other.",
    )
    service_account = Setting(
        variables.SERVICE_ACCOUNT,
        optional(parse_segment),
        "",
        "The workload's service account. The agent rejects a certificate for any other.",
    )
    ca_address = Setting(
        "CA_ADDR",
        optional(Address.parse_remote),
        "",
        "The address of the CA, as HOST:PORT (default: discoveryAddress).",
    )
    ca_provider = Setting(
        "CA_PROVIDER",
        one_of("Citadel", "GkeWorkloadCertificate"),
        "Citadel",
        "Where certificates come from: Citadel sends CSRs to the CA, and GkeWorkloadCertificate "
        "serves the files that GKE mounts.",
    )
    cert_signer = Setting(
        "ISTIO_META_CERT_SIGNER", str, "", "The signer to request, if the CA has several."
    )
    lifetime = Setting(
        "SECRET_TTL",
        duration(at_least=2),
        "24h",
        "The certificate lifetime that the agent requests.",
    )
    grace_ratio = Setting(
        "SECRET_GRACE_PERIOD_RATIO",
        fraction,
        "0.5",
        "The fraction of a certificate's lifetime that is left when the agent renews it. Unless "
        "you set this or the jitter, some renewals are moved to spread a fleet's load.",
    )
    grace_jitter = Setting(
        "SECRET_GRACE_PERIOD_RATIO_JITTER",
        fraction,
        "0.01",
        "The most that is randomly added to or taken from SECRET_GRACE_PERIOD_RATIO.",
    )
    rsa_bits = Setting(
        "WORKLOAD_RSA_KEY_SIZE",
        integer(2048, 8192),
        "2048",
        "The size of the workload's RSA key, in bits.",
    )
    ecdsa = Setting(
        "ECC_SIGNATURE_ALGORITHM",
        optional(one_of("ECDSA")),
        "",
        "Set this to ECDSA to generate ECDSA keys instead of RSA keys.",
    )
    curve = Setting(
        "ECC_CURVE", one_of("P256", "P384"), "P256", "The curve of the workload's ECDSA key."
    )
    pkcs8 = Setting(
        variables.PKCS8_KEY,
        optional(boolean),
        "",
        "Encode private keys as PKCS#8 instead of PKCS#1 or SEC1 (default: true for files, and "
        "false for SDS).",
    )
    dns_names = Setting(
        "MESHPASS_DNS_NAMES",
        _dns_names,
        "",
        "The DNS names to request, separated by commas. Each must be that of a Service that "
        "selects the pod, or be granted in the mesh's settings.",
    )
    provisioned = Setting(
        "PROV_CERT",
        optional(Path),
        "",
        "A directory with a key, chain and root that the agent uses instead of its token to "
        "authenticate to istiod.",
    )
    file_mounted = Setting(
        "FILE_MOUNTED_CERTS",
        boolean,
        "false",
        "Serve only mounted certificate files, and never send a CSR.",
    )
    keep_credential = Setting(
        "MESHPASS_KEEP_CREDENTIAL",
        boolean,
        "false",
        "Save the key and certificate on disk, so that the agent can restart without the CA.",
    )
    follow_root_bundle = Setting(
        "PROXY_CONFIG_XDS_AGENT",
        boolean,
        "true",
        "Subscribe to the trust bundle that istiod publishes.",
    )
    use_crl = Setting(
        "PILOT_ENABLE_CA_CRL",
        boolean,
        "true",
        "Serve the CRLs in MESHPASS_CRL_FILE, if that file exists.",
    )
    crl_file = Setting(
        "MESHPASS_CRL_FILE", Path, str(paths.CRL), "The PEM file that holds the mesh's CRLs."
    )

    @property
    def has_own_schedule(self) -> bool:
        """Whether the user has said when to renew."""
        return any(name.startswith("SECRET_GRACE_PERIOD_RATIO") for name in self.origins)


class ConsumerSettings(Settings):
    """The variables that say how the certificate is handed out: sockets, files and reloads."""

    socket_name = Setting(
        "WORKLOAD_IDENTITY_SOCKET_FILE",
        parsers.file_name,
        "socket",
        "The file name of the workload socket. If you change it, an external SDS server must "
        "provide the socket.",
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
        "The file mode of the SDS and xDS sockets (default: 0660 with a group, otherwise 0666 in "
        "a pod and 0600 outside one).",
    )
    socket_group = Setting(
        "MESHPASS_SOCKET_GROUP",
        optional(parsers.group),
        "",
        "The group that may connect to the SDS and xDS sockets.",
    )
    file_secret_folders = Setting(
        "MESHPASS_FILE_SECRET_DIRS",
        parsers.folders,
        "",
        "The only directories that file-cert: and file-root: secrets may be read from, separated "
        "by colons.",
    )
    output = Setting(
        variables.OUTPUT_CERTS,
        optional(Path),
        "",
        "A directory where the agent writes the key, chain and trust bundle as files.",
    )
    output_mode = Setting(
        "MESHPASS_OUTPUT_CERTS_MODE",
        optional(parsers.file_mode),
        "",
        "The mode of the files in OUTPUT_CERTS that hold the key (default: 0640 with a group, "
        "otherwise 0644 in a pod and 0600 outside one).",
    )
    output_group = Setting(
        "MESHPASS_OUTPUT_CERTS_GROUP",
        optional(parsers.group),
        "",
        "The group that owns the files in OUTPUT_CERTS.",
    )
    pkcs12 = Setting(
        "MESHPASS_OUTPUT_PKCS12",
        boolean,
        "false",
        "Also write keystore.p12 and truststore.p12 to OUTPUT_CERTS.",
    )
    pkcs12_password = Setting(
        "MESHPASS_PKCS12_PASSWORD",
        _store_password,
        "changeit",
        "The password of the two PKCS#12 stores.",
        private=True,
    )
    reload_command = Setting(
        "MESHPASS_RELOAD_COMMAND",
        parsers.command,
        "",
        "A command to run, without a shell, after the files in OUTPUT_CERTS change. Write it as "
        "quoted words or as a JSON list.",
        private=True,
    )
    reload_timeout = Setting(
        "MESHPASS_RELOAD_TIMEOUT",
        duration(at_least=1),
        "30s",
        "How long MESHPASS_RELOAD_COMMAND may run before the agent kills it.",
    )
    reload_time = Setting(
        "MESHPASS_RELOAD_TIME",
        optional(duration(at_least=1)),
        "",
        "How long each step of a root rotation waits for programs to reload their certificates "
        "(default: 65m if the agent cannot tell when OUTPUT_CERTS is read, otherwise 5s).",
    )
    reload_pid_file = Setting(
        "MESHPASS_RELOAD_PID_FILE",
        optional(Path),
        "",
        "The PID file of a process to signal after the files in OUTPUT_CERTS change.",
    )
    reload_signal = Setting(
        "MESHPASS_RELOAD_SIGNAL",
        parsers.signal_name,
        "SIGHUP",
        "The signal to send to the process in MESHPASS_RELOAD_PID_FILE.",
    )

    @property
    def has_reload_hook(self) -> bool:
        return bool(self.reload_command or self.reload_pid_file)

    @property
    def prompt_reload_time(self) -> float:
        """The time allowed to a program that is told of a change, or that looks often."""
        return self.reload_time or PROMPT_RELOAD_SECONDS
