"""Sidecars in pods whose traffic is captured, and applications that do not speak HTTP."""

import socket
import socketserver
import threading
from contextlib import suppress

from tests.support.namespaces import HUB_IPV4
from tests.support.programs import BIN

PROXY_UID = 1337
CLOSED = "closed"


def in_hub(istiod, network, uid=0):
    """Have it run where the pods can reach it."""
    istiod.address = f"{HUB_IPV4}:{istiod.port}"
    listening = f"--secureGRPCAddr={istiod.address}"
    istiod.command = [*network.hub.prefix(uid), *istiod.command, listening]
    istiod.variables["ISTIOD_CUSTOM_HOST"] = HUB_IPV4
    return istiod


def start_captured(agent, pod, **variables):
    agent.variables |= {
        "INSTANCE_IP": pod.ipv4,
        "ISTIO_META_INTERCEPTION_MODE": "REDIRECT",
        "ISTIO_META_DNS_CAPTURE": "true",
        **variables,
    }
    flags = f"-p 15001 -z 15006 -u {PROXY_UID} -m REDIRECT -i * -b * --redirect-dns".split()
    pod.run(BIN / "meshpass-agent", "istio-iptables", *flags, *["--dual-stack"] * bool(pod.ipv6))
    agent.command[:0] = pod.prefix(uid=PROXY_UID)
    return agent.start()


class LineServer(socketserver.ThreadingTCPServer):
    """Says its name: at once if it speaks first, or else in answer to a line."""

    daemon_threads = True
    address_family = socket.AF_INET6  # takes IPv4 as well

    def __init__(self, name, port, speaks_first=False):
        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                with suppress(OSError):
                    if speaks_first or self.rfile.readline():
                        self.wfile.write(name.encode())

        super().__init__(("::", port), Handler)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


def converse(pod, address, port, *, speak=True):
    """The name of the LineServer that answers, or CLOSED. A hang is an error."""
    with suppress(ConnectionError), pod.connect(address, port) as connection:
        if speak:
            connection.sendall(b"\x00\x01 not HTTP, and not TLS\n")
        return connection.recv(99).decode() or CLOSED
    return CLOSED
