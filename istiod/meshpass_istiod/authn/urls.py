"""Which URLs keys may be fetched from."""

import ipaddress
from urllib.parse import urlsplit

from meshpass._internal.errors import MeshpassError

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

ALLOWING_SETTING = "MESHPASS_JWKS_ALLOWED_CIDRS"
LOOPBACK = (ipaddress.ip_network("127.0.0.0/8"), ipaddress.ip_network("::1"))


def verify_no_downgrade(source: str, target: str) -> None:
    if urlsplit(source).scheme == "https" and not target.lower().startswith("https://"):
        raise MeshpassError(f"{source} leads to a URL that is not https")
