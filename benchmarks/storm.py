"""CSRs to an istiod that has just started, while a whole fleet reconnects and needs everything."""

import asyncio
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import grpc

from benchmarks.load import fleet_under
from benchmarks.mesh import Mesh, QuickCluster
from benchmarks.report import Row
from meshpass._internal import rpc
from meshpass._proto.ca_pb2 import IstioCertificateRequest
from meshpass_agent.identity.ca_client import DEADLINE_SECONDS
from tests.support import pki, xds
from tests.support.cluster import ClusterIstiod
from tests.support.waiting import until
from tests.support.web import fetch
from tests.support.world import World

CSRS_A_SECOND, IDENTITIES = 10, 50


def measure(world: World, size: int = 1000) -> list[Row]:
    mesh = Mesh(QuickCluster(world))
    mesh.grow_to(size)
    istiod = world.keep(ClusterIstiod(world.new_folder("istiod"), mesh.cluster))
    return asyncio.run(_csrs_in_a_storm(istiod, mesh))


async def _csrs_in_a_storm(istiod: ClusterIstiod, mesh: Mesh) -> list[Row]:
    tokens, over = mesh.tokens(min(IDENTITIES, mesh.size)), istiod.folder / "storm-is-over"
    async with fleet_under(istiod, mesh, mesh.size) as fleet:
        await fleet.join()
        # In a process of its own, as this one is too busy to time a call.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(_load_this_module).result()
            target = (istiod.address, istiod.http_port, istiod.root_pem)
            calls = pool.submit(_call_through_a_restart, *target, tokens, over)
            try:
                await fleet.restart(forgetting=True)
            finally:
                over.touch()
            times = calls.result()
    signed = [seconds for seconds in times if seconds is not None]
    return [
        Row("a reconnect storm: CSRs sent", "calls", len(times)),
        Row("that failed", "calls", len(times) - len(signed), most=0),
        Row("their median", "s", statistics.median(signed)),
        Row("the slowest", "s", max(signed)),
    ]


def _load_this_module() -> None:
    pass


def _call_through_a_restart(
    address: str, http_port: int, root_pem: bytes, tokens: list[str], over: Path
) -> list[float | None]:
    """From when the new istiod is ready. As an agent's, each call has a connection of its own."""
    credentials = grpc.ssl_channel_credentials(root_pem)
    request = IstioCertificateRequest(csr=pki.csr_for(pki.new_rsa_key())).SerializeToString()

    def seconds_to_sign(token: str) -> float | None:
        started = time.monotonic()
        with grpc.secure_channel(address, credentials, xds.UNLIMITED) as channel:
            sign = channel.unary_unary(f"/{rpc.CA_SERVICE}/{rpc.CREATE_CERTIFICATE}")
            try:
                sign(request, DEADLINE_SECONDS, [("authorization", f"Bearer {token}")])
            except grpc.RpcError:
                return None
        return time.monotonic() - started

    until(lambda: fetch(http_port, "/ready").status != 200, "istiod to be killed")
    until(lambda: fetch(http_port, "/ready").status == 200, "istiod to be back", within=120)
    with ThreadPoolExecutor(CSRS_A_SECOND * DEADLINE_SECONDS) as callers:
        calls = [callers.submit(seconds_to_sign, tokens[0])]
        while not over.exists():
            time.sleep(1 / CSRS_A_SECOND)
            calls.append(callers.submit(seconds_to_sign, tokens[len(calls) % len(tokens)]))
    return [call.result() for call in calls]
