"""Pods made of network namespaces, on a bridge that has no link to this machine.

    with Network() as network:
        web, db = network.pod(), network.pod(ipv6=False)
        agent.command[:0] = web.prefix(uid=1337)
        listener = db.listen(5432)
        client = web.connect(db.ipv4, 5432, uid=1000)

A namespace is held by a descriptor and has no name. So parallel workers cannot collide, every
network can use the same addresses, and the kernel removes it all even if the tests are killed.
"""

import ctypes
import os
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from tests.support import needs
from tests.support.waiting import PATIENCE

# The hub is every pod's gateway, and forwards nothing.
HUB_IPV4, HUB_IPV6 = "10.77.0.1", "fd77::1"

_CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


def _in_a_new_thread(function):
    """A namespace and a file-system user belong to one thread, and end with it."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()


def _check(status):
    if status != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _new_namespace():
    _check(_libc.unshare(_CLONE_NEWNET))
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


def _family(host):
    return socket.AF_INET6 if ":" in host else socket.AF_INET


class Namespace:
    """Where a `uid` is taken, the `gid` defaults to it."""

    def __init__(self, cleanup, ipv4, ipv6):
        try:
            self._descriptor = _in_a_new_thread(_new_namespace)
        except OSError as error:
            needs.unavailable(f"cannot make a network namespace: {error.strerror}")
        cleanup.callback(self._close)
        self._cleanup = cleanup
        self.ipv4, self.ipv6 = ipv4, ipv6
        # What programs here see as /etc/resolv.conf. Change it with `write_text`.
        folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="mp-pod-"))
        self.resolv_conf = Path(folder, "resolv.conf")
        self.resolv_conf.write_text(f"nameserver {HUB_IPV4 if ipv4 else HUB_IPV6}\n")

    @property
    def path(self):
        assert self._descriptor is not None, "the network is closed"
        return f"/proc/{os.getpid()}/fd/{self._descriptor}"

    def prefix(self, uid=0, gid=None):
        """Put before a command, to run it here. The process keeps its id, so signals reach it."""
        words = ["nsenter", f"--net={self.path}", "unshare", "--mount", "sh", "-c"]
        words += ['mount --bind "$0" /etc/resolv.conf && exec "$@"', str(self.resolv_conf)]
        if uid or gid:
            words += ["setpriv", f"--reuid={uid}", f"--regid={uid if gid is None else gid}"]
            words += ["--clear-groups", "--pdeathsig=keep"]
            # Its one privilege is to use files: Python and the test's folders may be root's alone.
            words += ["--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
            words += ["--securebits=+no_setuid_fixup"]
        return words

    def run(self, *command, uid=0, gid=None, variables=None, stdin="", check=True):
        """Run a command here, to its end."""
        result = subprocess.run(
            [*self.prefix(uid, gid), *map(str, command)],
            env={"PATH": os.environ["PATH"], **(variables or {})},
            input=stdin,
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result

    def ip(self, *commands):
        self.run("ip", "-batch", "-", stdin="\n".join(commands) + "\n")

    def call(self, function, *arguments, uid=0, gid=None):
        """The function's result. Sockets that it opens stay here, and belong to that user.

        gRPC opens its sockets in threads of its own, so it needs a process and `prefix`.
        """

        def inside():
            _check(_libc.setns(self._descriptor, _CLONE_NEWNET))
            _libc.setfsgid(uid if gid is None else gid)
            _libc.setfsuid(uid)
            return function(*arguments)

        return _in_a_new_thread(inside)

    def open_socket(self, family=socket.AF_INET, kind=socket.SOCK_STREAM, *, uid=0, gid=None):
        """Closed with the network."""
        made = self.call(socket.socket, family, kind, uid=uid, gid=gid)
        made.settimeout(PATIENCE)
        return self._cleanup.enter_context(made)

    def listen(self, port, host="0.0.0.0", kind=socket.SOCK_STREAM, **owner):
        listener = self.open_socket(_family(host), kind, **owner)
        if listener.family == socket.AF_INET6:
            listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        listener.bind((host, port))
        if kind == socket.SOCK_STREAM:
            listener.listen()
        return listener

    def connect(self, host, port, kind=socket.SOCK_STREAM, *, source=None, **owner):
        client = self.open_socket(_family(host), kind, **owner)
        if source:
            client.bind((source, 0))
        client.connect((host, port))
        return client

    def _configure(self, device, *, routed):
        commands = ["link set dev lo up", f"link set dev {device} up"]
        if self.ipv4:
            commands += [f"address add {self.ipv4}/24 dev {device}"]
            commands += [f"route add default via {HUB_IPV4}"] * routed
        if self.ipv6:
            commands += [f"address add {self.ipv6}/64 dev {device} nodad"]
            commands += [f"route add ::/0 via {HUB_IPV6}"] * routed
        self.ip(*commands)

    def _close(self):
        os.close(self._descriptor)
        self._descriptor = None


class Network:
    """Stop the programs that run in it before it closes."""

    def __init__(self):
        needs.root("make network namespaces")
        needs.programs("ip", package="iproute2")
        needs.programs("nsenter", "unshare", "setpriv", package="util-linux")
        needs.programs("mount", package="mount")
        self._pods = 0
        with ExitStack() as cleanup:
            self.hub = self._namespace(cleanup, HUB_IPV4, HUB_IPV6)
            self.hub.ip("link add name hub type bridge mcast_snooping 0")
            self.hub._configure("hub", routed=False)
            self._cleanup = cleanup.pop_all()
        self.hub._cleanup = self._cleanup

    def pod(self, *, ipv4=True, ipv6=True):
        """A namespace whose `eth0` is on the bridge."""
        self._pods += 1
        number = self._pods + 1
        pod = self._namespace(
            self._cleanup,
            f"10.77.0.{number}" if ipv4 else None,
            f"fd77::{number}" if ipv6 else None,
        )
        self.hub.ip(
            f"link add name pod{number} type veth peer name eth0 netns {pod.path}",
            f"link set dev pod{number} master hub up",
        )
        pod._configure("eth0", routed=True)
        return pod

    def close(self):
        self._cleanup.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @staticmethod
    def _namespace(cleanup, ipv4, ipv6):
        made = Namespace(cleanup, ipv4, ipv6)
        settings = Path("/proc/sys/net")  # a thread sees those of its own namespace
        # A new namespace may inherit forwarding, and the check for duplicates takes seconds.
        made.call((settings / "ipv4/ip_forward").write_text, "0")
        made.call((settings / "ipv6/conf/default/accept_dad").write_text, "0")
        return made
