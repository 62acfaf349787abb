"""Where VMs dial istiod, and whether that can work."""

import socket
import ssl
from ipaddress import IPv4Address, IPv6Address, ip_address

from meshpass._internal import pem
from meshpass._internal.addresses import Address
from meshpass._internal.credential import Certificates
from meshpass._internal.errors import MeshpassError

IP = IPv4Address | IPv6Address

_PATIENCE_SECONDS = 10
_NAME_MISMATCHES = (62, 64)  # OpenSSL's, for a host's name and for an address


class IstiodAddress:
    """The address at which VMs dial istiod. One that no VM could reach is refused."""

    def __init__(self, address: Address, ip: IP | None, how_to_name: str) -> None:
        """`ip` is for the hosts file. `how_to_name` gets a name into the serving certificate."""
        self.address, self._ip, self._how_to_name = address, ip, how_to_name
        name, literal = address.host.lower().rstrip("."), _as_ip(address.host)
        if ip and literal:
            raise MeshpassError(
                f"{address} has no name for --istiod-ip to resolve", "Leave that option out."
            )
        if ip and not _is_routable(ip):
            raise MeshpassError(f"VMs cannot reach {ip}", "Check --istiod-ip.")
        if name.rpartition(".")[2] == "localhost" or (literal and not _is_routable(literal)):
            raise MeshpassError(f"VMs cannot reach {address}", how_to_name)
        if not ip and name.endswith((".svc", ".svc.cluster.local")):
            raise MeshpassError(
                f"VMs cannot reach {address}, as only a cluster's DNS has that name",
                f"{how_to_name} Or give --istiod-ip.",
            )

    @property
    def hosts(self) -> str:
        return f"{self._ip} {self.address.host}\n" if self._ip else ""

    def verify(self, roots: Certificates) -> None:
        """Shake hands as an agent will. Nothing else is sent."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(cadata=pem.encode(roots).decode())
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.set_alpn_protocols(["h2"])
        host, port = self.address
        dialled = Address(str(self._ip or host), port)
        try:
            with socket.create_connection(dialled, _PATIENCE_SECONDS) as connection:
                context.wrap_socket(connection, server_hostname=host).close()
        except ssl.SSLCertVerificationError as error:
            if error.verify_code in _NAME_MISMATCHES:
                raise MeshpassError(
                    f"istiod's serving certificate does not name {host}", self._how_to_name
                ) from None
            raise MeshpassError(
                f"the mesh's roots do not verify the server at {dialled}: {error.verify_message}",
                "Check that the address leads to this mesh's istiod, and that nothing ends TLS "
                "on the way.",
            ) from None
        except (OSError, UnicodeError) as error:  # the second is for a name such as a..b
            remedy = "Check the address, or give --no-check if only the VMs can reach it."
            if isinstance(error, socket.gaierror):
                remedy = f"Give --istiod-ip if DNS does not have the name. {remedy}"
            cause = getattr(error, "strerror", None) or error
            raise MeshpassError(f"cannot reach istiod at {dialled}: {cause}", remedy) from None


def _as_ip(host: str) -> IP | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def _is_routable(ip: IP) -> bool:
    ip = getattr(ip, "ipv4_mapped", None) or ip
    is_local = ip.is_loopback or ip.is_link_local or getattr(ip, "scope_id", None)
    return not (is_local or ip.is_unspecified or ip.is_multicast)
