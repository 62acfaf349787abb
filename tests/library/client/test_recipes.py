"""The programs in docs/guides/python-http.md, run by the commands in their first lines."""

import os
import re
import runpy
import socket
import sys
from contextlib import closing
from pathlib import Path

import pytest

from meshpass import Identity
from tests.library.client import kinds
from tests.library.client.kinds import API, HOST, WEB
from tests.support.ports import free_port
from tests.support.programs import ALWAYS_RENEWING, BIN, Program

GUIDE = Path(__file__).parents[3] / "docs/guides/python-http.md"
RECIPES = {
    name: (command, code)
    for code, name, command in re.findall(
        r"```python\n(# (\w+\.py): ([^\n]+)\n.*?)```", GUIDE.read_text(), re.DOTALL
    )
}
CLIENTS = ["requests_client.py", "httpx_client.py", "aiohttp_client.py"]


def serve(world, name, agent):
    port, (command, code) = free_port(), RECIPES[name]
    first, *arguments = command.replace("8443", str(port)).split()
    folder = world.new_folder("server")
    variables = {"SPIFFE_ENDPOINT_SOCKET": f"unix://{agent.socket}", "HOME": folder}
    program = world.keep(Program(folder, [BIN / first, *arguments], variables))
    (folder / name).write_text(code)

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex((HOST, port)) == 0

    program.start().until(is_listening)
    return port


@pytest.fixture
def call(world, monkeypatch, capsys):
    """Runs a client in this process, which saves its imports."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)

    def run(name, agent, port):
        (path := world.folder / name).write_text(RECIPES[name][1])
        monkeypatch.setenv("SPIFFE_ENDPOINT_SOCKET", f"unix://{agent.socket}")
        monkeypatch.setattr(sys, "argv", [name, f"https://{HOST}:{port}/"])
        runpy.run_path(str(path))
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("name", ["wsgi_server.py", "asgi_server.py", "aiohttp_server.py"])
def test_a_server_greets_each_client_and_refuses_another_namespace(name, world, agents, call):
    port = serve(world, name, agents["api"])

    assert [call(client, agents["web"], port) for client in CLIENTS] == [f"Hello, {WEB}\n"] * 3
    with Identity.from_socket(agents["thief"].socket) as thief:
        assert kinds.http_call(thief, port, API) is None


@pytest.mark.parametrize("name", CLIENTS)
def test_a_client_refuses_another_server(name, agents, joined, call):
    refused = pytest.raises(Exception, match="sa/thief, which is not one of those expected")
    with kinds.http_server(joined("thief"), WEB) as port, refused:
        call(name, agents["web"], port)


def test_gunicorns_workers_follow_renewals(world, istiod):
    agent = world.agent(istiod, account="api", **ALWAYS_RENEWING).start()
    port = serve(world, "wsgi_server.py", agent)
    context = world.keep(Identity.from_socket(agent.socket)).client_context(expect=API)
    served = set()

    def has_served_more_than_one_for_each_worker():
        with closing(kinds.connect(context, port)) as connection:
            served.add(connection.getpeercert()["serialNumber"])
        return len(served) > 2

    agent.until(has_served_more_than_one_for_each_worker)
