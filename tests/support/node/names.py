"""The cluster's DNS: the addresses of Services, and nothing else."""

import re
import socketserver
import threading

import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset

from tests.support.namespaces import HUB_IPV4


class NameServer(socketserver.ThreadingUDPServer):
    daemon_threads = True

    def __init__(self, cluster):
        class Handler(socketserver.DatagramRequestHandler):
            def handle(self):
                self.wfile.write(_answer(cluster, dns.message.from_wire(self.packet)).to_wire())

        super().__init__((HUB_IPV4, 53), Handler)
        threading.Thread(target=self.serve_forever, args=[0.1], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


def _answer(cluster, query):
    reply, (question,) = dns.message.make_response(query, recursion_available=True), query.question
    match = re.fullmatch(r"([\w-]+)\.([\w-]+)\.svc\.cluster\.local\.", str(question.name).lower())
    service = match and cluster.get(f"/api/v1/namespaces/{match[2]}/services/{match[1]}")
    if not service:
        reply.set_rcode(dns.rcode.NXDOMAIN)
    elif question.rdtype == dns.rdatatype.A:
        address = service["spec"]["clusterIP"]
        reply.answer.append(dns.rrset.from_text(question.name, 5, "IN", "A", address))
    return reply
