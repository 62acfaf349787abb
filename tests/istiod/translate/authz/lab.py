"""A captured pod, `api`, behind a real Envoy, and callers of every kind that dial it directly."""

import http.client
import itertools
import json
import socket
import ssl
import sys
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import yaml

from meshpass._internal.tls import load_key_pair
from tests.support import manifests, pki
from tests.support.captured import CLOSED, LineServer, in_hub, start_captured
from tests.support.manifests import manifest
from tests.support.namespaces import HUB_IPV4, Network
from tests.support.programs import Agent, Program, save
from tests.support.upstream import UpstreamIstiod
from tests.support.waiting import PATIENCE
from tests.support.web import Application, Reply

# A service names the first three.
HTTP, TCP, GREETING, OTHER_HTTP, OTHER_TCP = 8080, 7000, 5432, 9000, 9001
FEED, WEBSOCKET = 9002, 9003  # for tests that bring their own server
SERVER, NEAR, FAR, CHECKS = "10.77.0.2", "10.77.0.3", "10.77.0.200", "10.77.0.4"
OPEN = "open"
IDENTITIES = {
    "web": "cluster.local/ns/shop/sa/web",
    "batch": "cluster.local/ns/shop/sa/batch",
    "teller": "cluster.local/ns/bank-prod/sa/teller",
    "old-web": "old.example/ns/shop/sa/web",
}

_HTTP_CHECK = {"service": "checks.shop.mesh", "port": 80}
_GRPC_CHECK = {"service": "shop/checks.shop.mesh", "port": 90}
_DOWN = {"service": "checks.shop.mesh", "port": 99}
MESH = {
    "trustDomainAliases": ["old.example"],
    "extensionProviders": [
        {
            "name": "http",
            "envoyExtAuthzHttp": _HTTP_CHECK
            | {
                "pathPrefix": "/check",
                "includeRequestHeadersInCheck": ["X-Pa*"],
                "includeAdditionalHeadersInCheck": {"x-asked-for": "%REQ(:authority)%"},
                "includeRequestBodyInCheck": {"maxRequestBytes": 10},
                "headersToUpstreamOnAllow": ["x-checked"],
                "headersToDownstreamOnDeny": ["x-why"],
                "headersToDownstreamOnAllow": ["x-receipt"],
            },
        },
        {"name": "grpc", "envoyExtAuthzGrpc": _GRPC_CHECK},
        {"name": "down", "envoyExtAuthzGrpc": _DOWN | {"statusOnError": "503"}},
        {"name": "optional", "envoyExtAuthzHttp": _DOWN | {"failOpen": True}},
        {"name": "nowhere", "envoyExtAuthzHttp": {"service": "no.such.mesh", "port": 80}},
    ],
}


class Call(NamedTuple):
    caller: str | None = "web"  # None for plain text
    path: str = "/"
    method: str = "GET"
    headers: dict = {}  # noqa: RUF012
    port: int = HTTP
    source: str = NEAR
    sni: str | None = None
    body: bytes | None = None


def policy(action, *rules, name=None, namespace="shop", dry_run=None, **spec):
    spec |= {"action": action} | ({"rules": list(rules)} if rules else {})
    item = manifest("AuthorizationPolicy", name or action.lower(), namespace, **spec)
    if dry_run:
        item["metadata"]["annotations"] = {"istio.io/dry-run": dry_run}
    return item


def source(**fields):
    return {"from": [{"source": fields}]}


def operation(**fields):
    return {"to": [{"operation": fields}]}


def when(key, *values, **fields):
    return {"when": [{"key": key, **({"values": list(values)} if values else {}), **fields}]}


def tokens(*rules, name="tokens", namespace="shop", **spec):
    return manifest("RequestAuthentication", name, namespace, jwtRules=list(rules), **spec)


class Lab:
    def __init__(
        self, world, *, is_upstream=False, agent_kind=Agent, mesh=None, drain=None, **variables
    ):
        self._world, self._is_upstream, self._numbers = world, is_upstream, itertools.count()
        self.network = world.keep(Network())
        self.server, self.client, self._checks = (self.network.pod(ipv6=False) for _ in range(3))
        self.client.ip(f"address add {FAR}/24 dev eth0")
        self._start_applications()
        self.istiod = self._new_istiod()
        self.mesh_file = self.istiod.folder / "mesh"
        save(self.mesh_file, yaml.safe_dump(MESH | (mesh or {})))
        self.istiod.command.append(f"--meshConfig={self.mesh_file}")
        self.istiod.apply(*_services())
        self.start_istiod()
        folder = world.new_folder("api")
        self.agent = world.keep(agent_kind(folder, self.istiod, account="api", envoy=True))
        self.agent.proxy_config |= {"drainDuration": drain} if drain else {}
        start_captured(self.agent, self.server, ISTIO_META_DNS_CAPTURE="false", **variables)
        self.server.call(self.agent.ready)

    def start_istiod(self):
        self.istiod.start()
        if self._is_upstream:
            self.istiod.ready(self.network.hub.open_socket)
        else:
            self.network.hub.call(self.istiod.ready)

    def enforce(self, *objects):
        """In place of the last ones. Returns once the proxy has them."""
        mark = f"mark-{next(self._numbers)}-"
        marker = policy("DENY", operation(ports=["1"]), name=f"{mark}marker")
        # Istio takes each resource by itself, so every name is new.
        named = [
            item | {"metadata": item["metadata"] | {"name": mark + item["metadata"]["name"]}}
            for item in objects
        ]
        save(self.istiod.config / "policies.yaml", yaml.safe_dump_all([*named, marker]))

        def is_in_force():
            dump = self._policy_dump()
            is_settled = (
                self._is_upstream or dump.count(f"{mark}marker") == 2
            )  # the spares are empty
            return is_settled and 0 < dump.count(f"[{mark}") == dump.count("[mark-")

        self.agent.until(is_in_force, f"{mark} to be in force")
        assert "rejected:" not in self.agent.log

    def admin(self, path):
        return self.server.call(self.agent.admin, path).text

    def outcome(self, call):
        """An HTTP status, OPEN or CLOSED."""
        if call.port in (HTTP, OTHER_HTTP):
            return self.send(call).status
        with suppress(ConnectionError, ssl.SSLError), self.connect(call) as connection:
            if call.port != GREETING:
                connection.sendall(b"\x00\x01 not HTTP\n")
            return OPEN if connection.recv(99) else CLOSED
        return CLOSED

    def send(self, call):
        with closing(self.open(call)) as connection:
            return request_on(connection, call)

    def open(self, call):
        """An HTTP connection that fails rather than reconnect."""
        connection = http.client.HTTPConnection("api.shop.mesh")
        connection.sock, connection.auto_open = self.connect(call), False
        return connection

    def connect(self, call):
        raw = self.client.call(
            socket.create_connection, (SERVER, call.port), PATIENCE, (call.source, 0)
        )
        raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if call.caller is None:
            return raw
        alpn = "istio-http/1.1" if call.port in (HTTP, OTHER_HTTP, WEBSOCKET) else "istio"
        context = _context(self._authority, IDENTITIES[call.caller], alpn)
        return context.wrap_socket(raw, server_hostname=call.sni)

    def _policy_dump(self):
        if self._is_upstream:
            return self.admin("/config_dump?resource=dynamic_listeners&mask=active_state")
        return self.admin("/config_dump?name_regex=(http|tcp)-.*")

    def _new_istiod(self):
        world = self._world
        if self._is_upstream:
            made = self.network.hub.call(UpstreamIstiod, world.new_folder("istio"), HUB_IPV4)
            self._authority = made.authority
            return in_hub(world.keep(made), self.network)
        made, self._authority = world.istiod(), pki.Authority()
        for name in ("ca-cert.pem", "root-cert.pem", "cert-chain.pem"):
            save(made.folder / "etc/cacerts" / name, pki.pem_of(self._authority.root))
        save(made.folder / "etc/cacerts/ca-key.pem", pki.key_pem(self._authority.key))
        made.variables["PILOT_JWT_PUB_KEY_REFRESH_INTERVAL"] = "1s"
        return in_hub(made, self.network)

    def _start_applications(self):
        keep = self._world.keep
        self.application = keep(self.server.call(Application, "api", "0.0.0.0", HTTP))
        keep(self.server.call(Application, "other", "0.0.0.0", OTHER_HTTP))
        for port in (TCP, GREETING, OTHER_TCP):
            keep(self.server.call(LineServer, "api", port, port == GREETING))
        self.checks = keep(self._checks.call(Application, "checks", "0.0.0.0", 80))
        self.checks.routes["/check/admin"] = _check
        script = Path(__file__).with_name("grpc_authorizer.py")
        command = [*self._checks.prefix(), sys.executable, script, f"{CHECKS}:90"]
        authorizer = keep(Program(self._world.new_folder("authorizer"), command)).start()
        authorizer.until(lambda: self.client.open_socket().connect_ex((CHECKS, 90)) == 0)


def request_on(connection, call):
    try:
        connection.request(call.method, call.path, call.body, call.headers)
        reply = connection.getresponse()
        return Reply(reply.status, reply.read(), {k.lower(): v for k, v in reply.getheaders()})
    except (OSError, http.client.HTTPException) as error:
        return Reply(0, repr(error).encode(), {})


@cache
def _context(authority, identity, alpn):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.load_verify_locations(cadata=pki.pem_of(authority.root).decode())
    context.set_alpn_protocols([alpn])
    files = authority.leaf(f"spiffe://{identity}").files
    load_key_pair(context, files["cert-chain.pem"], files["key.pem"])
    return context


def _check(seen):
    if seen["headers"].get("x-pass") == "yes":
        return 200, b"", {"x-checked": "http", "x-receipt": "1", "x-private": "1"}
    return 402, json.dumps(seen).encode(), {"x-why": "unpaid", "x-private": "1"}


def _services():
    def ports(**protocols):
        return [
            {"name": name, "number": number, "protocol": protocol}
            for name, (number, protocol) in protocols.items()
        ]

    served = ports(main=(HTTP, "HTTP"), lines=(TCP, "TCP"), greeting=(GREETING, "TCP"))
    checking = ports(main=(80, "HTTP"), grpc=(90, "GRPC"), down=(99, "GRPC"))
    return [
        manifests.service("api", HTTP, ports=served, addresses=["10.96.0.1"]),
        manifests.workload("api", HTTP, address=SERVER),
        manifests.service(
            "checks", 80, ports=checking, workloadSelector=None, endpoints=[{"address": CHECKS}]
        ),
    ]
