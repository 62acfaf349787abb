"""One real Envoy that has every rule, under our istiod and then under Istio's."""

import json
import ssl
import threading
from pathlib import Path
from string import Template

import pytest
import yaml

from meshpass._internal.tls import load_key_pair
from meshpass_istiod.config.common.header_variables import VARIABLES
from tests.support import pki
from tests.support.manifests import egress, manifest, sidecar
from tests.support.ports import free_port
from tests.support.upstream import UpstreamIstiod, needs_upstream
from tests.support.web import fetch

SUFFIX = ".shop.svc.cluster.local"
VERSIONS = ("v1", "v2")
PLAIN = ("matches", "actions", "delegating", "reviews", "sticky", "edge", "hidden", "contested")
WILD = ("a.wild.mesh", "a.deep.wild.mesh", "named.wild.mesh")


def entry(name, hosts, number, protocol, ports):
    return manifest(
        "ServiceEntry",
        name,
        hosts=hosts,
        resolution="STATIC",
        ports=[{"name": "main", "number": number, "protocol": protocol}],
        endpoints=[
            # Istio tells endpoints apart by their address.
            {"address": address, "ports": {"main": port}, "labels": {"version": version}}
            for version, (address, port) in zip(VERSIONS, ports, strict=True)
        ],
    )


def subsets(name, host):
    listed = [{"name": version, "labels": {"version": version}} for version in VERSIONS]
    return manifest("DestinationRule", name, host=host, subsets=listed)


def answering(name, host, namespace="shop", **spec):
    """A rule that answers with its own name."""
    http = [{"directResponse": {"status": 200, "body": {"string": name}}}]
    return manifest("VirtualService", name, namespace, hosts=[host], http=http, **spec)


class Mesh:
    def __init__(self, world, istiod):
        self.http, self.tcp, self.tls = free_port(), free_port(), free_port()
        self.authority = pki.Authority()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        files = self.authority.leaf("*.tls.mesh").files
        load_key_pair(context, files["cert-chain.pem"], files["key.pem"])
        addresses = dict(zip(VERSIONS, ("127.0.0.3", "127.0.0.4"), strict=True))
        self.v1, self.v2 = (world.application(*item) for item in addresses.items())
        plain = [*zip(addresses.values(), (self.v1.port, self.v2.port), strict=True)]
        secure = [
            (at, world.application(name, at, tls=context).port) for name, at in addresses.items()
        ]
        self._script(world)
        listeners = [egress(self.http), egress(self.tcp, "TCP"), egress(self.tls, "TLS")]
        istiod.apply(
            entry("plain", [*(name + SUFFIX for name in PLAIN), *WILD], self.http, "HTTP", plain),
            entry(
                "flaky",
                ["flaky" + SUFFIX],
                self.http,
                "HTTP",
                [plain[0], ("127.0.0.4", free_port())],
            ),
            entry("tcp", ["tcp.shop.mesh"], self.tcp, "TCP", plain),
            entry("tls", ["secure.tls.mesh"], self.tls, "TLS", secure),
            sidecar("web", egress=[item | {"hosts": ["*/*"]} for item in listeners]),
            *self._destination_rules(),
            *self._virtual_services(),
        )
        self.istiod = istiod.start().ready()
        self.agent = world.agent(istiod, envoy=True).start().ready()
        assert "rejected" not in self.agent.log
        self.agent.until(lambda: self.call("reviews").status == 200, "a request to pass")

    def call(self, host, path="/", method="GET", **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return fetch(self.http, path, method=method, headers={"host": host, **named})

    def _script(self, world):
        released = threading.Event()
        world.cleanup.callback(released.set)

        def stuck(_):
            released.wait()
            return 200, b"", {}

        self.v1.routes |= {
            "/stuck/timeout": stuck,
            "/stuck/per-try": stuck,
            "/failing/retried": lambda _: (503, b"", {}),
            "/headers": lambda seen: (200, json.dumps(seen).encode(), {"x-internal": "1"}),
        }

    def _destination_rules(self):
        policy = {"loadBalancer": {"consistentHash": {"httpCookie": {"name": "id", "ttl": "60s"}}}}
        in_turn = {"loadBalancer": {"simple": "ROUND_ROBIN"}}
        return [
            subsets("reviews", "reviews"),
            subsets("tcp", "tcp.shop.mesh"),
            subsets("tls", "secure.tls.mesh"),
            manifest("DestinationRule", "sticky", host="sticky", trafficPolicy=policy),
            manifest("DestinationRule", "flaky", host="flaky", trafficPolicy=in_turn),
        ]

    def _virtual_services(self):
        variables = [*VARIABLES, "START_TIME(%Y/%m/%dT%H:%M:%E3S%z %s.%3f)", "RESP(a?:status)"]
        text = Template((Path(__file__).parent / "rules.yaml").read_text()).substitute(
            http=self.http,
            tcp=self.tcp,
            large="x" * 10_000,
            variables=" ".join(f"%{name}%" for name in variables),
        )
        return [
            *yaml.safe_load_all(text),
            answering("edge", "edge", gateways=["edge"]),
            answering("hidden", "hidden" + SUFFIX, "team", exportTo=["."]),
            answering("short", "hidden", "team"),
            answering("a-public", "contested"),
            answering("z-exported", "contested" + SUFFIX, "team", exportTo=["shop"]),
            answering("wide", "*.wild.mesh"),
            answering("x-narrow", "*.deep.wild.mesh"),
            answering("y-named", "named.wild.mesh"),
        ]


@pytest.fixture(scope="module", params=["ours", pytest.param("istio", marks=needs_upstream)])
def mesh(request, shared_world):
    if request.param == "ours":
        return Mesh(shared_world, shared_world.istiod())
    return Mesh(shared_world, shared_world.keep(UpstreamIstiod(shared_world.new_folder("istio"))))
