"""A real Prometheus on loopback, with one of the configurations in deploy/prometheus."""

import subprocess
from pathlib import Path
from urllib.parse import urlencode

import yaml

from tests.support import needs, tiers
from tests.support.ports import free_port
from tests.support.programs import Program, save
from tests.support.web import fetch

DEPLOYED = Path(__file__).parents[2] / "deploy/prometheus"
# It looks for new targets only every 5 s or so: start it before what it scrapes.
_QUICKLY = {"scrape_interval": "1s", "evaluation_interval": "500ms"}


def promtool(*arguments):
    tiers.require("system", "needs promtool")
    needs.programs("promtool", package="prometheus")
    result = subprocess.run(
        ["promtool", *map(str, arguments)], capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def latest(selector):
    """On a busy machine a scrape may time out, and its series then vanish until the next."""
    return f"last_over_time({selector}[10m])"


class Prometheus(Program):
    """Scrapes `agents`, which need not run yet. Change `config` before `start`."""

    def __init__(self, folder, *agents, example="hosts.yaml", ports=None):
        """`ports` are more to scrape, by job."""
        tiers.require("system", "needs prometheus")
        needs.programs("prometheus", package="prometheus")
        self.port = free_port()
        flags = [f"--web.listen-address=127.0.0.1:{self.port}", "--storage.tsdb.path=data"]
        super().__init__(folder, ["prometheus", "--config.file=prometheus.yaml", *flags])
        self.config = yaml.safe_load((DEPLOYED / example).read_text())
        self.config["global"] |= _QUICKLY
        self.config["rule_files"] = [str(DEPLOYED / name) for name in self.config["rule_files"]]
        ports = {"meshpass-proxies": [agent.proxy_config["statusPort"] for agent in agents]} | (
            ports or {}
        )
        for job in self.config["scrape_configs"]:
            if "static_configs" in job:  # the example's hosts must never be dialled
                targets = [f"127.0.0.1:{port}" for port in ports.get(job["job_name"], ())]
                job["static_configs"] = [{"targets": targets}]

    def start(self):
        save(self.folder / "prometheus.yaml", yaml.safe_dump(self.config))
        return super().start()

    def ready(self):
        self.until(lambda: fetch(self.port, "/-/ready").status == 200, "Prometheus to be ready")
        return self

    def api(self, path, **parameters):
        """The `data` of an answer, as from `api("alerts")`."""
        reply = fetch(self.port, f"/api/v1/{path}?{urlencode(parameters)}")
        assert reply.status == 200, reply.text
        return reply.json["data"]

    def query(self, expression, *labels):
        """Each series' value, by its values of `labels` with spaces between. `-` is for none."""
        found = self.api("query", query=expression)["result"]
        values = {
            " ".join(item["metric"].get(label, "-") for label in labels): float(item["value"][1])
            for item in found
        }
        assert len(values) == len(found), f"{labels} do not tell these apart: {found}"
        return values

    def sums(self, selector, *labels):
        return self.query(f"sum by ({', '.join(labels)}) ({latest(selector)})", *labels)
