"""The nameservers and the search domain in a resolv.conf."""

import ipaddress
import re
from pathlib import Path
from typing import NamedTuple, Self

from meshpass._internal.addresses import Address
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import MIB, is_absent, read_text
from meshpass._internal.logs import get_logger
from meshpass_agent.settings.dns import DnsSettings

log = get_logger("dns")

_DNS_PORT = 53
_SETTING = "MESHPASS_RESOLV_CONF"
# Where Istio keeps the real nameservers of a host whose /etc/resolv.conf names the proxy.
_SAVED_COPY = Path("/var/lib/istio/resolv.conf")


class ResolvConf(NamedTuple):
    path: Path
    nameservers: tuple[Address, ...]
    search_domain: str  # the first, which clients try first; empty if there is none

    @classmethod
    def named_by(cls, settings: DnsSettings) -> Self:
        is_hosts_resolver = settings.address.port == _DNS_PORT
        if is_hosts_resolver and _SETTING not in settings.origins and not is_absent(_SAVED_COPY):
            return cls.read(_SAVED_COPY)
        return cls.read(settings.resolv_conf)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            text = read_text(path, MIB)
        except MeshpassError as error:
            remedy = error.remedy or f"The DNS proxy needs it: check {_SETTING}."
            raise MeshpassError(error.cause, remedy) from error
        nameservers, search_domain = [], ""
        for number, line in enumerate(text.splitlines(), 1):
            match re.split("[#;]", line)[0].split():
                case ["nameserver", server, *_] if address := _nameserver(server):
                    nameservers.append(address)
                case ["search" | "domain", first, *_]:
                    search_domain = first.strip(".").lower()
                case [] | ["search" | "options" | "sortlist" | "lookup" | "family", *_]:
                    pass
                case _:
                    # The C library ignores such a line, so the host works with it.
                    log.warning("%s:%d is not understood, and is ignored: %r", path, number, line)
        return cls(path, tuple(dict.fromkeys(nameservers)), search_domain)


def _nameserver(text: str) -> Address | None:
    """`10.0.0.1`, `fd00::1`, `10.0.0.1:5353` or `[fd00::1]:5353`."""
    has_port = text.startswith("[") or text.count(":") == 1
    try:
        host, port = Address.parse_remote(text) if has_port else (text, _DNS_PORT)
        return Address(str(ipaddress.ip_address(host)), port)
    except ValueError:
        return None
