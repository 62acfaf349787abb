"""How the agent finds istiod by name."""

import socket

import pytest

from tests.support.captured import in_hub
from tests.support.namespaces import HUB_IPV4, Network
from tests.support.programs import save

pytestmark = pytest.mark.system

NAME = "istiod.example.com"


def test_a_name_in_the_hosts_file_needs_no_name_server(world):
    network = world.keep(Network())
    pod, silent = network.pod(), network.hub.listen(53, kind=socket.SOCK_DGRAM)
    istiod = in_hub(world.istiod(), network)
    istiod.variables["ISTIOD_CUSTOM_HOST"] = NAME
    istiod.start().wait_for_log("serving on")
    agent = world.agent(istiod)
    agent.proxy_config["discoveryAddress"] = f"{NAME}:{istiod.port}"
    save(agent.folder / "hosts", f"{HUB_IPV4} {NAME}\n")
    agent.command[:0] = [
        *pod.prefix(),
        "sh",
        "-c",
        'mount --bind hosts /etc/hosts && exec "$@"',
        "-",
    ]

    agent.start().wait_for_log("got a certificate")

    silent.sendto(b"the first", ("127.0.0.1", 53))
    assert silent.recv(512) == b"the first"
