"""The alerts and the dashboard, with a real Prometheus on the demo's mesh."""

import json
import math
from types import SimpleNamespace

import pytest
import yaml

from meshpass_cli.demo.mesh import EGRESS, INGRESS_V2, SERVICE, DemoMesh
from tests.support.programs import save
from tests.support.prometheus import DEPLOYED, Prometheus, promtool
from tests.support.web import fetch, traffic

pytestmark = pytest.mark.system

ALERTS = (DEPLOYED / "alerts.yaml").read_text()
DASHBOARD = json.loads((DEPLOYED.parent / "grafana/meshpass.json").read_text())
EXPIRING = {"root": "Root", "issuer": "Issuer", "gateway": "GatewayCertificate"}


def without_waits(text):
    return "\n".join(line for line in text.splitlines() if not line.strip().startswith("for:"))


def test_every_query_has_data_and_real_faults_fire_their_alerts(world):
    (folder := world.folder / "demo").mkdir()
    mesh = DemoMesh(folder, world.cleanup, SimpleNamespace(exit_if_asked=lambda: None))
    ports = {
        "meshpass-proxies": [mesh.port(name, "status") for name in ("client", "server")],
        "meshpass-istiod": [mesh.port("istiod", "http")],
    }
    mesh.start()
    prometheus = world.keep(Prometheus(world.new_folder("prometheus"), ports=ports))
    save(prometheus.folder / "alerts.yaml", without_waits(ALERTS))
    prometheus.config["rule_files"][1] = "alerts.yaml"
    prometheus.start().ready()
    good = mesh.config_file.read_text()

    def until_firing(*names, but=()):
        def is_so():
            alerts = prometheus.api("alerts")["alerts"]
            firing = {item["labels"]["alertname"].removeprefix("Meshpass") for item in alerts}
            return firing >= {*names} and firing.isdisjoint(but) and alerts

        return prometheus.until(is_so, f"{names} to fire, and not {but}", within=60)

    def has_data(query):
        found = prometheus.api("query", query=query.replace("$__rate_interval", "5m"))["result"]
        return any(not math.isnan(float(item["value"][1])) for item in found)

    with traffic(lambda: fetch(mesh.port(EGRESS), headers={"host": SERVICE})):
        prometheus.until(lambda: has_data("count(up == 1) == 3"), within=60)
        # An invalid policy for nobody, and a port that is in use.
        bad = good.rpartition("---")[2].replace("STRICT", "STRIKT").replace("demo", "other")
        taken = good.replace(str(mesh.port(INGRESS_V2)), str(world.application().port))
        mesh.save_config(f"{taken}---{bad}")
        faults = ("ConfigurationRejected", "ConfigurationInvalid")
        assert "that reject what it sends: 1" in json.dumps(until_firing(*faults))
        for panel in DASHBOARD["panels"]:
            for query in (target["expr"] for target in panel.get("targets", ())):
                prometheus.until(lambda query=query: has_data(query), query, within=60)

    mesh.save_config(good)
    outage = ("IstiodAbsent", "RenewalFailing", "ConfigurationStale", "CertificateExpiring")
    prometheus.until(lambda: not prometheus.api("alerts")["alerts"], "calm", within=60)
    mesh.processes["istiod"].stop()
    until_firing(*outage, but=(*faults, "RootExpiring", "IssuerExpiring"))


@pytest.mark.parametrize(
    ("series", "healthy", "faulty", "alert", "minutes"),
    [
        *(
            (f'{program}_certificates_expiring{{kind="{kind}"}}', 0, 1, f"{alert}Expiring", 1)
            for program in ("meshpass", "istio_agent")
            for kind, alert in EXPIRING.items()
        ),
        ('meshpass_proxies{state="stale"}', 0, 1, "ConfigurationUnanswered", 5),
        ("istio_agent_xds_offline", 0, 1, "ConfigurationStale", 5),
        ('meshpass_stale{duty="watch"}', 0, 1, "IstiodStale", 0),
    ],
)
def test_an_alert_fires_after_its_wait(tmp_path, series, healthy, faulty, alert, minutes):
    def firing(minute, count):
        query = f'count(ALERTS{{alertname="Meshpass{alert}", alertstate="firing"}})'
        return {"expr": query, "eval_time": f"{minute}m", "exp_samples": [{"value": 1}] * count}

    case = {
        "interval": "1m",
        "input_series": [{"series": series, "values": f"{healthy}x29 {faulty}x30"}],
        "promql_expr_test": [firing(29, 0), firing(29 + minutes, 0), firing(30 + minutes, 1)],
    }
    suite = {"rule_files": [str(DEPLOYED / "alerts.yaml")], "tests": [case]}
    save(tmp_path / "test.yaml", yaml.safe_dump(suite))

    assert "SUCCESS" in promtool("test", "rules", tmp_path / "test.yaml")
