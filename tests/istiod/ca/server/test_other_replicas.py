"""The CA gives no workload another replica's name, and has no older replica cut an identity off."""

import asyncio
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import UnixStreamServer
from unittest.mock import AsyncMock, Mock

import msgspec
import pytest

from meshpass._internal.errors import MeshpassError
from meshpass._internal.tasks import first_of
from meshpass_istiod.admin import mesh_status, other_replicas
from meshpass_istiod.authn.caller import UndecidedError
from tests.istiod.ca.server.grants import asking, istiod_with
from tests.istiod.ca.server.test_dns_names import granting
from tests.support.calls import refusal, sign
from tests.support.clock import FakeClock
from tests.support.joining import join_token
from tests.support.waiting import PATIENCE


def add_replica(world, istiod, report):
    """Serves a report from a socket in the state directory, as a replica does."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + msgspec.json.encode(report))

    name = f"admin-{report.server}.sock"
    server = UnixStreamServer(str(world.folder / name), Handler)
    (istiod.state / name).symlink_to(world.folder / name)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    world.cleanup.callback(server.server_close)
    world.cleanup.callback(server.shutdown)


def test_the_ca_heeds_the_other_replicas(world):
    istiod = istiod_with(world, granting("*.mesh.example"))
    plain, capped = join_token(istiod), join_token(istiod, max_lifetime=600)
    [own] = mesh_status.of_state_directory(istiod.state).servers
    canary = msgspec.structs.replace(own.join, hosts=["canary.mesh.example"])
    add_replica(world, istiod, msgspec.structs.replace(own, server="canary", join=canary))
    add_replica(world, istiod, msgspec.structs.replace(own, server="old", join=None))

    for name in ("canary.mesh.example", "*.mesh.example"):
        assert "would pass for istiod" in refusal(sign, istiod, metadata=asking(name))
    assert sign(istiod, metadata=asking("web.mesh.example"))
    said = refusal(sign, istiod, capped)
    assert said.startswith("UNAVAILABLE")
    assert "the istiod old is of an older release" in said
    assert sign(istiod, plain)
    assert not (istiod.state / "revocations.json").exists()


async def test_no_name_is_decided_before_a_reading_and_the_last_one_outlasts_a_fault(monkeypatch):
    monkeypatch.setattr(other_replicas, "_KEPT_SECONDS", -1)
    fault, report = MeshpassError("down"), Mock(**{"join.hosts": ["ca.example"]})
    read = AsyncMock(side_effect=[fault, [report], fault])
    others = other_replicas.OtherReplicas(read, FakeClock())

    async def scenario():
        with pytest.raises(UndecidedError):
            await others.hosts()
        assert [await others.hosts() for _ in range(2)] == [["ca.example"]] * 2
        assert read.await_count == 3

    await asyncio.wait_for(first_of(others.run(), scenario()), PATIENCE)
