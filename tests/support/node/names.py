"""The cluster's DNS: the addresses of Services, and nothing else."""

import re
import socketserver
import threading
import time

import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset

from tests.support.namespaces import HUB_IPV4

_KEPT_SECONDS = 2


class _Addresses:
    """Agents look istiod up for each retry, and the API server is too slow to be asked as often."""

    def __init__(self, cluster):
        self._cluster, self._kept = cluster, {}

    def of(self, name, namespace):
        address, since = self._kept.get((name, namespace), (None, 0))
        if not address or time.monotonic() > since + _KEPT_SECONDS:
            # Meanwhile others get the old answer, or all would ask at once.
            self._kept[name, namespace] = address, time.monotonic()
            service = self._cluster.get(f"/api/v1/namespaces/{namespace}/services/{name}")
            address = service and service["spec"]["clusterIP"]
            self._kept[name, namespace] = address, time.monotonic()
        return address


class NameServer(socketserver.ThreadingUDPServer):
    daemon_threads = True

    def __init__(self, cluster):
        addresses = _Addresses(cluster)

        class Handler(socketserver.DatagramRequestHandler):
            def handle(self):
                self.wfile.write(_answer(addresses, dns.message.from_wire(self.packet)).to_wire())

        super().__init__((HUB_IPV4, 53), Handler)
        threading.Thread(target=self.serve_forever, args=[0.1], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


def _answer(addresses, query):
    reply, (question,) = dns.message.make_response(query, recursion_available=True), query.question
    match = re.fullmatch(r"([\w-]+)\.([\w-]+)\.svc\.cluster\.local\.", str(question.name).lower())
    if not (address := match and addresses.of(*match.groups())):
        reply.set_rcode(dns.rcode.NXDOMAIN)
    elif question.rdtype == dns.rdatatype.A:
        reply.answer.append(dns.rrset.from_text(question.name, 5, "IN", "A", address))
    return reply
