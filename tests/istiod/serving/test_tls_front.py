import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from tests.support import pki
from tests.support.calls import sign, sign_on
from tests.support.waiting import PATIENCE

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])
SETTINGS = 4


def connect(istiod):
    return socket.create_connection(("127.0.0.1", istiod.port), PATIENCE)


def sockets_of(istiod):
    found = set()
    for descriptor in Path(f"/proc/{istiod.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            found.add(str(descriptor.readlink()))
    return {name for name in found if name.startswith("socket:")}


def test_parallel_handshakes_all_reach_grpc_past_a_silent_caller(shared_istiod):
    context = ssl.create_default_context(cadata=shared_istiod.root_pem.decode())
    context.set_alpn_protocols(["h2"])
    before = sockets_of(shared_istiod)

    def first_frame_type(_):
        with context.wrap_socket(connect(shared_istiod), server_hostname="localhost") as tls:
            tls.sendall(PREFACE)
            return tls.recv(9)[3]

    with connect(shared_istiod), ThreadPoolExecutor(32) as pool:
        assert list(pool.map(first_frame_type, range(200))) == [SETTINGS] * 200
    shared_istiod.until(lambda: sockets_of(shared_istiod) <= before, "the sockets to close")


def test_failed_handshakes_leak_no_descriptor(shared_istiod):
    before = sockets_of(shared_istiod)
    distrustful = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    for _ in range(25):
        for greeting in (b"", b"GET / HTTP/1.1\r\n\r\n", b"\x16\x03\x01\x02\x00\x01"):
            with connect(shared_istiod) as connection:
                connection.sendall(greeting)
        with suppress(ssl.SSLCertVerificationError):
            distrustful.wrap_socket(connect(shared_istiod), server_hostname="localhost")

    assert pki.uri_of(sign(shared_istiod)[0]) == pki.WEB
    shared_istiod.until(lambda: sockets_of(shared_istiod) <= before, "the sockets to close")


def test_parallel_callers_each_keep_their_own_identity(shared_istiod):
    accounts = [f"account{number}" for number in range(16)]

    def certified(account):
        key = pki.new_key()
        leaf, _ = sign(shared_istiod, shared_istiod.token("shop", account), csr=pki.csr_for(key))
        with shared_istiod.channel(pki.key_pem(key), pki.pem_of(leaf)) as channel:
            return pki.uri_of(sign_on(channel)[0]).rpartition("/")[2]

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(certified, accounts)) == accounts
