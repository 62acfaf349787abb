"""X.509 and JWT issuance, beside SPIRE's. Both get the same load from the same client."""

import socket
import ssl
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from benchmarks.report import Row
from benchmarks.unary_calls import call_each
from benchmarks.usage import cpu_seconds
from meshpass._internal import rpc
from meshpass._internal.jwt_svid import SIGN, SIGNER_SERVICE
from meshpass._proto.ca_pb2 import IstioCertificateRequest
from meshpass._proto.jwt_svid_pb2 import JWTSVIDRequest
from tests.support import pki, spire
from tests.support.world import World

CALLS, CALLERS = 4000, 16
_FETCH = "/SpiffeWorkloadAPI/FetchJWTSVID"
_MINT = "/spire.api.server.svid.v1.SVID/Mint"
_ADMIN = "spiffe://cluster.local/admin"
_LOADS = ("X.509 at the server", "JWT at the server", "new JWT by an agent", "cached JWT")

Connect = Callable[[], socket.socket]


class Cost(NamedTuple):
    seconds: float
    cpu_ms_each: float


def measure(world: World) -> list[Row]:
    if not spire.FOLDER:
        print(f"Set {spire.VARIABLE} to a folder with SPIRE's programs to compare with them.")
    csr = pki.csr_for(pki.new_key())
    sides = [_ours(world, csr), *([_spires(world, csr)] if spire.FOLDER else [])]
    rows = []
    for what, *costs in zip(_LOADS, *sides, strict=True):
        seconds, cpu = zip(*costs, strict=True)
        rows.append(Row(f"{what}: {CALLS:,} calls", "s", *seconds, most_ratio=1, peer="SPIRE"))
        rows.append(Row(f"{what}: CPU for each", "ms", *cpu, peer="SPIRE"))
    return rows


def _ours(world: World, csr: str) -> list[Cost]:
    istiod = world.istiod().start().ready()
    agent = world.agent(istiod, OUTPUT_CERTS="certs").start().ready()
    files = (
        agent.folder / "certs" / name for name in ("cert-chain.pem", "key.pem", "root-cert.pem")
    )
    at_server = partial(_cost, [istiod.pid], _over_mtls(istiod.port, *files))
    request = IstioCertificateRequest(csr=csr).SerializeToString()
    costs = [
        at_server(f"/{rpc.CA_SERVICE}/{rpc.CREATE_CERTIFICATE}", [request] * CALLS),
        at_server(f"/{SIGNER_SERVICE}/{SIGN}", [_jwt_request("a")] * CALLS),
        *_by_agent([istiod.pid, agent.pid], agent.socket),
    ]
    agent.stop()
    istiod.stop()
    return costs


def _spires(world: World, csr: str) -> list[Cost]:
    """Its server is asked to mint, which is its cheapest way to sign: it looks up no entry."""
    settings = f'admin_ids = ["{_ADMIN}"]\nratelimit {{ signing = false }}'
    server = spire.SpireServer(world.new_folder("spire-server"), "cluster.local", settings)
    world.keep(server).start().ready()
    server("x509", "mint", "-spiffeID", _ADMIN, "-write", server.folder)
    agent = world.keep(server.agent_for(world.new_folder("spire-agent"), pki.WEB)).start()

    def has_identity() -> bool:
        with suppress(OSError):
            return bool(call_each(_local(agent.socket), _FETCH, [_jwt_request("a")]))
        return False

    agent.until(has_identity, "SPIRE's agent to serve the entry")
    files = (server.folder / name for name in ("svid.pem", "key.pem", "bundle.pem"))
    at_server = partial(_cost, [server.pid], _over_mtls(server.port, *files))
    der = x509.load_pem_x509_csr(csr.encode()).public_bytes(Encoding.DER)
    subject = _field(1, b"cluster.local") + _field(2, b"/ns/shop/sa/web")
    return [
        at_server(f"{_MINT}X509SVID", [_field(1, der)] * CALLS),
        at_server(f"{_MINT}JWTSVID", [_field(1, subject) + _field(2, b"a")] * CALLS),
        *_by_agent([server.pid, agent.pid], agent.socket),
    ]


def _by_agent(pids: list[int], path: Path) -> list[Cost]:
    """Each new token has an audience of its own, so that no cache has it."""
    cost = partial(_cost, pids, partial(_local, path), _FETCH)
    new = [_jwt_request(f"audience-{number}") for number in range(CALLS)]
    return [cost(new), cost(new[-1:] * CALLS, distinct=1)]


def _cost(
    pids: list[int], connect: Connect, method: str, requests: list[bytes], distinct: int = CALLS
) -> Cost:
    def call(caller: int) -> list[bytes]:
        return call_each(connect(), method, requests[caller::CALLERS])

    started, used = time.monotonic(), sum(map(cpu_seconds, pids))
    with ThreadPoolExecutor(CALLERS) as pool:
        replies = {reply for some in pool.map(call, range(CALLERS)) for reply in some}
    cost = Cost(time.monotonic() - started, (sum(map(cpu_seconds, pids)) - used) / CALLS * 1000)
    assert len(replies) == distinct
    return cost


def _over_mtls(port: int, chain: Path, key: Path, roots: Path) -> Connect:
    context = ssl.create_default_context(cafile=roots)
    context.check_hostname = False  # SPIRE's certificate names no host
    context.load_cert_chain(chain, key)
    context.set_alpn_protocols(["h2"])

    def connect() -> socket.socket:
        plain = socket.create_connection(("127.0.0.1", port), 60)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return context.wrap_socket(plain)

    return connect


def _local(path: Path) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(str(path))
    connection.settimeout(60)
    return connection


def _jwt_request(audience: str) -> bytes:
    return JWTSVIDRequest(audience=[audience]).SerializeToString()


def _field(number: int, content: bytes) -> bytes:
    """Encodes one protobuf field of under 16 KiB, which spares the project SPIRE's protos."""
    high, low = divmod(len(content), 128)
    return bytes([number << 3 | 2, *([low | 128, high] if high else [low])]) + content
