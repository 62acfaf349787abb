"""Rate limits, Lua and a login give the same responses under our istiod and under Istio's."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from string import Template

import grpc
import pytest
import yaml
from envoy.service.ratelimit.v3.rls_pb2 import RateLimitRequest, RateLimitResponse

from tests.istiod.translate.gateways import edge
from tests.support import manifests
from tests.support.ports import free_port
from tests.support.upstream import UpstreamIstiod, needs_upstream
from tests.support.web import fetch
from tests.support.world import Pair

FILTERS = Template((Path(__file__).parent / "filters.yaml").read_text())
LIMITS = {"/once": 1, "items": 2}
OUTSIDE = "127.0.0.5"  # Istio tells workloads apart by their addresses
COOKIE = "session=alice"


class RateLimitService:
    """Envoy's rate limit protocol, with a fixed allowance for each descriptor in `LIMITS`."""

    def __init__(self):
        self._used = Counter()
        method = {"ShouldRateLimit": grpc.unary_unary_rpc_method_handler(self._decide)}
        name = "envoy.service.ratelimit.v3.RateLimitService"
        handler = grpc.method_handlers_generic_handler(name, method)
        self._server = grpc.server(ThreadPoolExecutor(), [handler])
        self.port = self._server.add_insecure_port(f"{OUTSIDE}:{free_port()}")
        self._server.start()

    def _decide(self, body, context):
        descriptors = RateLimitRequest.FromString(body).descriptors
        values = [entry.value for item in descriptors for entry in item.entries]
        if "/outage" in values:
            context.abort(grpc.StatusCode.INTERNAL, "the store is down")
        self._used.update(values)
        is_over = any(self._used[value] > LIMITS[value] for value in LIMITS.keys() & values)
        return RateLimitResponse(overall_code="OVER_LIMIT" if is_over else "OK").SerializeToString()

    def close(self):
        self._server.stop(None).wait()


def login_service(world):
    def check(seen):
        if seen["headers"].get("cookie") == COOKIE:
            return 200, b"", {"x-user": "alice"}
        return 302, b"", {"location": "/sign-in"}

    service = world.application("login", OUTSIDE)
    service.routes = {
        "/account": check,
        "/sign-in": lambda _: (303, b"", {"location": "/account", "set-cookie": COOKIE}),
        "/quote": lambda _: (200, b"a quote", {}),
    }
    return service


def outside(name, number, protocol, port):
    return (
        manifests.service(name, number, protocol, location="MESH_EXTERNAL"),
        manifests.workload(name, port, address=OUTSIDE, serviceAccount=""),
    )


class Shop(Pair):
    """A gateway with an open port and one behind a login, in front of `api`."""

    def __init__(self, world, istiod):
        super().__init__(world, istiod.start().ready())
        istiod.stop()  # the agents' tokens needed its key, and Istio reads its files best at start
        self.open_port, self.login_port = free_port(), free_port()
        limits, login = world.keep(RateLimitService()), login_service(world)
        routes = [
            edge.to("login", name="sign-in", match=[{"uri": {"exact": "/sign-in"}}]),
            edge.to("api", name="items", match=[{"uri": {"prefix": "/items"}}]),
            edge.to("api"),
        ]
        ports = (self.open_port, self.login_port)
        istiod.apply(
            *self.objects,
            edge.gateway(*(edge.server(port, "HTTP", "shop.example") for port in ports)),
            edge.bound("shop", "shop.example", http=routes),
            *outside("limits", 8081, "GRPC", limits.port),
            *outside("login", 4180, "HTTP", login.port),
            *yaml.safe_load_all(FILTERS.substitute(vars(self), login_app=login.port)),
        )
        istiod.start().ready()
        self.client.variables["INSTANCE_IP"] = "127.0.0.3"
        self.gateway = edge.gateway_agent(world, istiod).start()
        self.start()
        self.gateway.ready().until(lambda: self.get("/").status == 200)

    def get(self, path, port=None, **headers):
        return fetch(port or self.open_port, path, headers={"host": "shop.example", **headers})


@pytest.fixture(scope="module", params=["ours", pytest.param("Istio's", marks=needs_upstream)])
def shop(shared_world, request):
    world, is_ours = shared_world, request.param == "ours"
    istiod = world.istiod() if is_ours else world.keep(UpstreamIstiod(world.new_folder("istiod")))
    made = Shop(world, istiod)
    yield made
    assert "rejected" not in made.gateway.log + made.client.log + made.server.log


def test_a_global_limit_counts_each_path(shop):
    first, second = shop.get("/once"), shop.get("/once")

    assert (first.status, second.status, second.body) == (200, 429, b"")
    assert second.headers["x-envoy-ratelimited"] == "true"
    assert shop.get("/other").status == 200


def test_a_routes_own_global_limit_counts_its_paths_together(shop):
    paths = ("/items/1", "/items/2", "/items/3", "/items/all")

    assert [shop.get(path).status for path in paths] == [200, 200, 429, 200]


def test_a_failing_rate_limit_service_denies(shop):
    assert shop.get("/outage").status == 500


def test_a_local_limit_counts_every_caller(shop):
    replies = [shop.call("/scarce"), shop.get("/scarce"), shop.call("/scarce")]

    assert [reply.status for reply in replies] == [200, 200, 429]
    assert (replies[2].text, replies[2].headers["x-local-rate-limit"]) == (
        "local_rate_limited",
        "true",
    )
    assert shop.call("/plenty").status == 200


def test_lua_changes_requests_and_responses(shop):
    reply = shop.call(**{"x-user": "root"})

    assert (reply.json["headers"]["x-user"], reply.headers["x-lua"]) == ("web", "server")
    assert "x-user" not in shop.get("/").json["headers"]


def test_lua_calls_a_cluster_that_a_patch_adds(shop):
    reply = shop.call("/ask")

    assert (reply.status, reply.text) == (202, "a quote")


def test_a_login_redirects_and_then_names_the_user(shop):
    stranger = shop.get("/account", shop.login_port, **{"x-user": "alice"})
    assert (stranger.status, stranger.headers["location"]) == (302, "/sign-in")

    signed = shop.get("/sign-in", shop.login_port)
    assert (signed.status, signed.headers["set-cookie"]) == (303, COOKIE)

    user = shop.get("/account", shop.login_port, cookie=COOKIE, **{"x-user": "root"})
    assert (user.status, user.json["headers"]["x-user"]) == (200, "alice")
    assert shop.get("/account").status == 200  # the other port has no login
