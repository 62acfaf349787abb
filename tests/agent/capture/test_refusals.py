"""The connections that the rules refuse, with plain sockets in the place of Envoy."""

import os
import select
import shutil
import sys
from pathlib import Path
from socket import SOCK_DGRAM

import pytest

from tests.agent.capture.pods import INJECTED, capture, clean, dial, refusal, saved
from tests.support.waiting import PATIENCE, until

pytestmark = pytest.mark.system

IN_A_POD = {"KUBERNETES_SERVICE_HOST": "10.96.0.1"}
VM = "--vm -u 1337 -i '*' --dual-stack"
INBOUND, REFUSED = 15006, "refused"
APP, PROXY = 1000, 1337
LINK_LOCAL = "fe80::77"


class Pair:
    """A workload that listens on both IP versions, and its neighbour."""

    def __init__(self, network, ports=(22, 80, 81, 15021), **families):
        self.pod, self.peer = network.pod(**families), network.pod()
        self.pod.ip(f"address add {LINK_LOCAL}/64 dev eth0 nodad")
        self.listeners = {}
        for port in ports:
            self.listen(port)

    def listen(self, port, **owner):
        for host in ("0.0.0.0", "::"):
            self.listeners[self.pod.listen(port, host, **owner)] = port

    def incoming(self, host, port, caller=None):
        """The port at which the call arrives."""
        try:
            dial(caller or self.peer, host, port)
        except ConnectionRefusedError:
            return REFUSED
        (listener,), _, _ = select.select(list(self.listeners), [], [], PATIENCE)
        listener.accept()[0].close()
        return self.listeners[listener]


def test_an_ipv4_pod_takes_no_ipv6_until_clean_up(network, back_end):
    pair = Pair(network, ipv6=False)
    pod, peer = pair.pod, pair.peer
    pod.run(f"ip6tables-{back_end}", "-A", "INPUT", "-j", "ACCEPT")
    before = saved(pod, back_end)

    capture(pod, INJECTED, back_end, variables=IN_A_POD)

    pod.ip("address add fd77::99/64 dev eth0 nodad")
    for host in (LINK_LOCAL, "fd77::99"):
        assert [pair.incoming(host, port) for port in (80, 22, 15021)] == [REFUSED, REFUSED, 15021]
        assert pair.incoming(host, 80, caller=pod) == 80
    assert pair.incoming("::1", 80, caller=pod) == 80
    server = peer.listen(90, "::")
    client = pod.connect(peer.ipv6, 90)
    with server.accept()[0] as connection:
        connection.sendall(b"reply")
    assert client.recv(9) == b"reply"

    again = capture(pod, f"{INJECTED} --dual-stack=false", variables=IN_A_POD)
    assert "nothing to change" in again.stderr
    pod.run(f"ip6tables-{back_end}", "-I", "INPUT", "-p", "tcp", "-j", "ACCEPT")
    capture(pod, f"{INJECTED} -b 80 -d 81 --dual-stack=false")  # outside a pod
    assert [pair.incoming(LINK_LOCAL, port) for port in (80, 81, 22)] == [REFUSED, 81, 22]
    assert "::6/128" not in pod.run("ip", "address").stdout
    capture(pod, f"{INJECTED} -c eth0 --dual-stack=false")
    assert pair.incoming(LINK_LOCAL, 80) == 80

    pod.run(f"ip6tables-{back_end}", "-D", "INPUT", "-p", "tcp", "-j", "ACCEPT")
    clean(pod)
    assert saved(pod, back_end) == before


def test_an_ip_version_on_which_envoy_does_not_listen_is_refused(network, back_end):
    pair = Pair(network, ipv4=False)
    capture(pair.pod, INJECTED, back_end, variables=IN_A_POD)
    pair.pod.ip("address add 10.77.0.99/24 dev eth0")
    hosts = (pair.pod.ipv6, LINK_LOCAL, "10.77.0.99")
    assert [pair.incoming(host, 80) for host in hosts] == [REFUSED] * 3
    pair.listen(INBOUND)
    assert [pair.incoming(host, 80) for host in hosts] == [INBOUND] * 3


def test_a_neighbour_cannot_have_envoy_dial_loopback(network, back_end):
    pair = Pair(network, ports=[INBOUND], ipv6=False)
    capture(pair.pod, INJECTED, back_end)
    pair.peer.call(Path("/proc/sys/net/ipv4/conf/all/route_localnet").write_text, "1")
    pair.peer.ip("address flush dev lo", f"route add 127.0.0.0/8 via {pair.pod.ipv4}")
    assert pair.incoming("127.0.0.1", 15000) == REFUSED
    assert pair.incoming(pair.pod.ipv4, 80) == INBOUND


def test_a_kernel_with_no_ipv6_needs_no_ipv6_rules(pod, tmp_path):
    """Such a kernel refuses IPv6 sockets and tables. Here, stand-ins do."""
    (tmp_path / "ip6tables-nft-restore").symlink_to(shutil.which("false"))
    path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert "ip6tables-nft" in refusal(capture(pod, INJECTED, variables=path, check=False))
    script = """if True:
        import errno, runpy, socket, sys
        def refuse(event, arguments):
            if event == "socket.__new__" and arguments[1] == socket.AF_INET6:
                raise OSError(errno.EAFNOSUPPORT, "no IPv6")
        sys.addaudithook(refuse)
        runpy.run_module("meshpass_agent", run_name="__main__")
    """
    pod.run(sys.executable, "-c", script, "istio-iptables", "-b", "*", variables=path)
    assert "iptables nat -A PREROUTING -p tcp -j ISTIO_INBOUND" in saved(pod, "nft")


def test_a_vm_is_closed_from_before_its_network_and_through_each_change(
    network, back_end, tmp_path
):
    pair = Pair(network, ipv4=False, ipv6=False)
    pod = pair.pod
    assert "no port to close" in refusal(capture(pod, "--close-inbound", check=False))
    capture(pod, "--vm --close-inbound -d 81", back_end)
    pod.ip("address add 10.77.0.99/24 dev eth0", "address add fd77::99/64 dev eth0 nodad")
    for host in ("10.77.0.99", "fd77::99", LINK_LOCAL):
        assert [pair.incoming(host, port) for port in (80, 81, 22)] == [REFUSED, 81, 22]

    # After each table that a run commits, the neighbour calls the application.
    probe = " ".join([*pair.peer.prefix()[:2], "bash -c"])
    for program in (f"iptables-{back_end}-restore", f"ip6tables-{back_end}-restore"):
        (tmp_path / program).write_text(f"""#!/bin/sh
            while read -r line; do
                table="$table$line\n"
                [ "$line" = COMMIT ] || continue
                printf %s "$table" | {shutil.which(program)} "$@" || exit
                table=
                for host in 10.77.0.99 fd77::99; do
                    {probe} ": </dev/tcp/$host/80" && echo open || echo closed
                done >> {tmp_path}/seen
            done
        """)
        (tmp_path / program).chmod(0o755)
    path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    for flags in (VM, f"{VM}=false", f"{VM} -d 81"):
        capture(pod, flags, variables=path)
    assert set((tmp_path / "seen").read_text().split()) == {"closed"}

    captured = saved(pod, back_end)
    capture(pod, "--vm --close-inbound")
    assert saved(pod, back_end) == captured


def test_a_vm_captures_every_port_ahead_of_other_rules(network, back_end):
    pair = Pair(network, ipv6=False)
    pair.listen(INBOUND, uid=PROXY)
    published = "-t nat -I PREROUTING -p tcp --dport 82 -j REDIRECT --to-ports 80"
    pair.pod.run(f"iptables-{back_end}", *published.split())
    old_bundle = {"ISTIO_INBOUND_PORTS": "80", "ISTIO_LOCAL_EXCLUDE_PORTS": "15021"}

    assert "has no effect" in capture(pair.pod, VM, back_end, variables=old_bundle).stderr

    arrivals = [pair.incoming(pair.pod.ipv4, port) for port in (80, 81, 82, 15008, 22, 15021)]
    assert arrivals == [INBOUND] * 4 + [22, 15021]
    assert "nothing to change" in capture(pair.pod, VM, variables=old_bundle).stderr


@pytest.mark.parametrize("port", [15001, 15006, 15053])
def test_another_user_on_the_proxys_port_gets_no_connection(network, port):
    vm, peer = network.pod(ipv6=False), network.pod()
    capture(vm, f"{VM} --redirect-dns")
    caller, target = {
        15001: (vm, (peer.ipv4, 80)),
        15006: (peer, (vm.ipv4, 80)),
        15053: (vm, (vm.resolv_conf.read_text().split()[1], 53)),
    }[port]

    def dropped():
        (line,) = (line for line in saved(vm, "nft", "--counters") if "REPLY -j DROP" in line)
        return "[0:0]" not in line

    with vm.listen(port, uid=APP) as impostor, caller.open_socket() as client:
        client.setblocking(False)
        client.connect_ex(target)
        until(dropped)
        assert select.select([impostor], [client], [], 0) == ([], [], [])
    with vm.listen(port, uid=PROXY):
        caller.connect(*target)


def test_another_user_cannot_answer_dns_queries(network):
    vm = network.pod(ipv6=False)
    capture(vm, f"{VM} --redirect-dns")
    impostor = vm.listen(15053, "127.0.0.1", SOCK_DGRAM, uid=APP)
    with pytest.raises(PermissionError):
        impostor.sendto(b"answer", ("127.0.0.1", 40000))
