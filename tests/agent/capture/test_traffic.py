"""Real connections, with plain sockets in the places of Envoy, the agent and the application."""

import select
import socket
from socket import SOCK_DGRAM

import pytest

from tests.agent.capture.pods import INJECTED, capture, clean
from tests.support.waiting import PATIENCE

pytestmark = pytest.mark.system

APP, PROXY = 1000, 1337
OUTBOUND, INBOUND, DNS, DIRECT = 15001, 15006, 15053, "direct"


class Scene:
    """A captured pod and a peer, each listening on every port that the tests call."""

    def __init__(self, network, version, back_end):
        self.pod, self.peer = network.pod(), network.pod()
        self.version, self.back_end = version, back_end
        self.here, self.there = self.pick(
            (self.pod.ipv4, self.peer.ipv4), (self.pod.ipv6, self.peer.ipv6)
        )
        self.loopback, self.anywhere = self.pick(("127.0.0.1", "0.0.0.0"), ("::1", "::"))
        self.service = self.pick("10.96.0.9", "fd96::9")
        self.listeners = {
            self.pod.listen(port, self.anywhere): port for port in (OUTBOUND, INBOUND, DNS)
        }
        for pod in (self.pod, self.peer):
            for port in (53, 80, 81, 82, 15008, 15021):
                self.listeners[pod.listen(port, self.anywhere)] = DIRECT

    def pick(self, for_ipv4, for_ipv6):
        return for_ipv4 if self.version == 4 else for_ipv6

    def capture(self, flags, **variables):
        capture(self.pod, f"{flags} --dual-stack", self.back_end, variables=variables)

    def outgoing(self, host, port, uid=APP, **options):
        self.pod.connect(host, port, uid=uid, **options)
        return self._arrival(host, port)

    def incoming(self, port):
        self.peer.connect(self.here, port)
        return self._arrival(self.here, port)

    def _arrival(self, host, port):
        (listener,), _, _ = select.select(list(self.listeners), [], [], PATIENCE)
        with listener.accept()[0] as connection:
            if self.listeners[listener] != DIRECT:
                raw = connection.getsockopt(self.pick(socket.SOL_IP, socket.IPPROTO_IPV6), 80, 28)
                address = socket.inet_ntop(listener.family, self.pick(raw[4:8], raw[8:24]))
                assert (address, int.from_bytes(raw[2:4])) == (host, port)
        return self.listeners[listener]


@pytest.fixture(params=[4, 6], ids=["ipv4", "ipv6"])
def scene(request, network, back_end):
    return Scene(network, request.param, back_end)


def test_an_injected_pod_is_captured_both_ways_until_clean_up(scene):
    scene.capture(INJECTED)
    assert scene.outgoing(scene.there, 80) == OUTBOUND
    assert scene.outgoing(scene.service, 443, uid=0) == OUTBOUND
    assert scene.outgoing(scene.there, 53) == OUTBOUND
    assert scene.incoming(80) == scene.incoming(15008) == INBOUND
    assert scene.incoming(15021) == DIRECT
    # The proxy, by user or by group.
    assert scene.outgoing(scene.there, 80, uid=PROXY, gid=5) == DIRECT
    assert scene.outgoing(scene.there, 80, gid=PROXY) == DIRECT
    # Within the pod.
    assert scene.outgoing(scene.loopback, 80) == scene.outgoing(scene.here, 80) == DIRECT
    assert scene.outgoing(scene.loopback, 80, uid=PROXY) == DIRECT
    assert scene.outgoing(scene.here, 80, uid=PROXY) == INBOUND
    passthrough = scene.pick("127.0.0.6", "::6")
    assert scene.outgoing(scene.here, 80, uid=PROXY, source=passthrough) == DIRECT

    clean(scene.pod)
    assert scene.outgoing(scene.there, 80) == scene.incoming(80) == DIRECT
    assert "::6/128" not in scene.pod.run("ip", "address").stdout


def test_lists_include_and_exclude(scene):
    scene.capture(
        "-b 80,82:90 -i 10.96.0.0/12,fd96::/64 -q 81 -u 7 -g 8",
        ISTIO_OUTBOUND_OWNER_GROUPS_EXCLUDE="9",
    )
    assert [scene.incoming(port) for port in (80, 81, 82)] == [INBOUND, DIRECT, INBOUND]
    assert scene.outgoing(scene.service, 80) == OUTBOUND
    assert scene.outgoing(scene.there, 80) == DIRECT
    owners = [(PROXY, PROXY), (APP, 7), (7, APP), (APP, 8), (APP, 9)]
    arrivals = [scene.outgoing(scene.there, 81, uid=uid, gid=gid) for uid, gid in owners]
    assert arrivals == [OUTBOUND, OUTBOUND, DIRECT, DIRECT, DIRECT]

    scene.capture(f"-i '*' -x {scene.there} -q 80")
    assert scene.outgoing(scene.there, 80) == scene.incoming(80) == DIRECT
    assert scene.outgoing(scene.service, 80) == OUTBOUND

    scene.capture("-i '*' -o 81 -b '*' -k eth0", ISTIO_OUTBOUND_OWNER_GROUPS=f"{APP},5")
    assert [scene.outgoing(scene.there, port) for port in (80, 81)] == [OUTBOUND, DIRECT]
    assert scene.outgoing(scene.there, 80, gid=6) == DIRECT
    assert scene.incoming(80) == OUTBOUND

    scene.capture(f"{INJECTED} -e 15008")
    assert scene.incoming(15008) == DIRECT

    scene.capture(f"{INJECTED} -c eth0")
    assert scene.outgoing(scene.there, 80) == scene.incoming(80) == DIRECT


def exchange(client, server):
    client.send(b"query")
    query, sender = server.recvfrom(99)
    server.sendto(query + b" answered", sender)
    return client.recv(99)


def test_dns_goes_to_the_agent_and_from_it_to_the_server(scene):
    scene.pod.resolv_conf.write_text(f"search local\r\nnameserver {scene.there} # ours\r\n")
    agent = scene.pod.listen(DNS, scene.loopback, SOCK_DGRAM, uid=PROXY)
    server = scene.peer.listen(53, scene.there, SOCK_DGRAM)
    scene.capture(INJECTED, ISTIO_META_DNS_CAPTURE="true")
    assert scene.outgoing(scene.there, 53) == DNS
    assert scene.outgoing(scene.service, 53) == OUTBOUND
    assert scene.outgoing(scene.there, 53, uid=PROXY) == DIRECT
    # From one source port, so that only the conntrack zones tell the two flows apart.
    for uid, receiver in ((APP, agent), (PROXY, server)):
        with scene.pod.listen(40000, scene.here, SOCK_DGRAM, uid=uid) as client:
            client.connect((scene.there, 53))
            assert exchange(client, receiver) == b"query answered"

    scene.capture(f"{INJECTED} --redirect-dns=true --capture-all-dns")
    assert scene.outgoing(scene.service, 53) == DNS
    client = scene.pod.connect(scene.service, 53, SOCK_DGRAM, uid=APP)
    assert exchange(client, agent) == b"query answered"
