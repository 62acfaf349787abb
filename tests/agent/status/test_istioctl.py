"""`istioctl proxy-config` forwards a port to Envoy's admin port, and asks it for these."""

import json
import subprocess

from tests.support import upstream
from tests.support.programs import run
from tests.support.world import Pair

EVERYTHING = "config_dump?include_eds=true"
CLUSTER = "api.shop.mesh"
# A subcommand: its path, and something that both the answer and istioctl's table must hold.
DUMPS = {
    "all": (EVERYTHING, CLUSTER),
    "eds": (EVERYTHING, CLUSTER),
    "endpoint": ("clusters?format=json", CLUSTER),
    "bootstrap": ("config_dump?mask=bootstrap", "1.29.6"),
    "cluster": (
        "config_dump?mask=dynamic_active_clusters,dynamic_warming_clusters,static_clusters",
        CLUSTER,
    ),
    "listener": ("config_dump?mask=dynamic_listeners,static_listeners", "/healthz/ready"),
    "route": ("config_dump?mask=dynamic_route_configs,static_route_configs", CLUSTER),
    "secret": ("config_dump?mask=dynamic_active_secrets,dynamic_warming_secrets", "ROOTCA"),
}
OTHERS = [
    ("GET", "stats", "server.live: 1"),
    ("GET", "stats?format=json", '"server.live"'),
    ("GET", "stats/prometheus", "envoy_server_live"),
    ("GET", "clusters", CLUSTER),
    ("POST", "logging", "active loggers"),
    ("POST", "logging?lua=debug", "lua: debug"),
]


def test_a_sidecar_answers_all_that_is_asked(world, istiod):
    agent = Pair(world, istiod).start().client

    for method, path, expected in [*(("GET", *dump) for dump in DUMPS.values()), *OTHERS]:
        reply = agent.admin(f"/{path}", method=method)
        assert (reply.status, expected in reply.text) == (200, True), path
    port = agent.proxy_config["proxyAdminPort"]
    words = ["request", f"--debug-port={port}", "GET", EVERYTHING]
    assert json.loads(run("meshpass-agent", *words, variables=agent.environment()).stdout)[
        "configs"
    ]


@upstream.needs_upstream
def test_istioctl_reads_the_answers(world, istiod):
    agent = Pair(world, istiod).start().client

    for subcommand, (path, expected) in DUMPS.items():
        short = ["--output=short"] if subcommand == "bootstrap" else []
        done = subprocess.run(
            [upstream.FOLDER / "istioctl", "proxy-config", subcommand, "--file=-", *short],
            input=agent.admin(f"/{path}").text,
            env={"HOME": str(world.folder), "CLOUD_PLATFORM": "none"},
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert (done.returncode, expected in done.stdout) == (0, True), (subcommand, done)
