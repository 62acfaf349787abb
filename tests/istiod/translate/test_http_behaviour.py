"""HTTP versions and what proxies do to requests, through one real gateway and two sidecars."""

import httpx2
import pytest

from tests.istiod.translate.gateways import edge
from tests.istiod.translate.outbound.rules import endpoint, entry
from tests.support.ports import free_port
from tests.support.web import fetch


class Lab:
    def __init__(self, world):
        self.istiod = world.istiod()
        self.application, self.edge = world.application(), free_port()
        self.istiod.apply(
            entry("unnamed", endpoint(self.application.port), protocol=""),
            edge.gateway(edge.server(self.edge, "HTTP", "*")),
            edge.bound("unnamed", "unnamed.example", http=[to("unnamed")]),
        )
        self.gateway = edge.gateway_agent(world, self.istiod.start().ready()).start().ready()
        self.gateway.until(lambda: self.at_edge("unnamed").status == 200)

    def at_edge(self, name, path="/", **headers):
        return fetch(self.edge, path, headers={"host": f"{name}.example", **headers})


def to(name, **fields):
    return {"route": [{"destination": {"host": f"{name}.mesh"}}], **fields}


@pytest.fixture(scope="module")
def lab(shared_world):
    return Lab(shared_world)


def test_an_http2_caller_reaches_an_http1_server_whose_port_has_no_protocol(lab):
    with httpx2.Client(http1=False, http2=True, trust_env=False, timeout=15) as client:
        reply = client.get(f"http://127.0.0.1:{lab.edge}/", headers={"host": "unnamed.example"})

    assert (reply.http_version, reply.status_code) == ("HTTP/2", 200)
