"""The variables for the DNS proxy."""

from pathlib import Path

from meshpass._internal.addresses import Address
from meshpass._internal.settings import Setting, Settings, boolean, duration
from meshpass._internal.sidecar import ports, variables


def _listening_address(text: str) -> Address:
    address = Address.parse(text)
    if not address.port:
        raise ValueError("expected a port from 1 to 65535")
    return address


class DnsSettings(Settings):
    capture = Setting(variables.DNS_CAPTURE, boolean, "false", "Run the DNS proxy in a sidecar.")
    server = Setting(
        "ISTIO_META_ENABLE_DNS_SERVER",
        boolean,
        "false",
        "Run the DNS proxy in a sidecar or a gateway.",
    )
    address = Setting(
        "DNS_PROXY_ADDR",
        _listening_address,
        f"localhost:{ports.DNS}",
        "The address on which the DNS proxy listens for UDP and TCP.",
    )
    parallel = Setting(
        "DNS_FORWARD_PARALLEL", boolean, "false", "Forward a query to every nameserver at once."
    )
    timeout = Setting(
        "DNS_FORWARD_TIMEOUT",
        duration(0.01),
        "5s",
        "How long a forwarded DNS query may take, across all nameservers.",
    )
    resolv_conf = Setting(
        "MESHPASS_RESOLV_CONF",
        Path,
        "/etc/resolv.conf",
        "The file that gives the DNS proxy its nameservers and search domain.",
    )

    def is_on(self, proxy_type: str) -> bool:
        return self.server or (self.capture and proxy_type == "sidecar")
