"""The files in deploy/prometheus."""

import json
import re

import pytest
import yaml

from tests.support.prometheus import DEPLOYED, promtool


@pytest.mark.system
def test_promtool_takes_the_configuration_for_hosts_and_its_rules():
    assert "4 rules found" in promtool("check", "config", "--lint-fatal", DEPLOYED / "hosts.yaml")


@pytest.mark.system
def test_in_a_cluster_each_running_proxy_is_one_target(tmp_path):
    def port(address, pod, name, phase="Running"):
        known = {"pod_name": pod, "namespace": "shop", "pod_phase": phase}
        known["pod_container_port_name"] = name
        labels = {f"__meta_kubernetes_{label}": value for label, value in known.items()}
        return {"targets": [address], "labels": labels}

    config = yaml.safe_load((DEPLOYED / "kubernetes.yaml").read_text())
    job = config["scrape_configs"][0]
    # Debian builds Prometheus without Kubernetes' discovery, so these stand for what it finds.
    assert job.pop("kubernetes_sd_configs") == [{"role": "pod"}]
    job["static_configs"] = [
        port("127.0.0.2:15090", "web", "http-envoy-prom"),
        port("127.0.0.2:8080", "web", "http"),
        port("[::1]:15090", "api", "http-envoy-prom"),
        port("127.0.0.3:15090", "job", "http-envoy-prom", "Succeeded"),
    ]
    (path := tmp_path / "prometheus.yaml").write_text(yaml.safe_dump({"scrape_configs": [job]}))

    found = promtool("check", "service-discovery", "--timeout=500ms", path, job["job_name"])

    kept = [item["labels"] for item in json.loads(found) if item["labels"]]
    assert {item["pod"]: item["__address__"] for item in kept} == {
        "web": "127.0.0.2:15020",
        "api": "[::1]:15020",
    }
    assert len(kept) == 2


def test_every_rule_takes_the_same_steps():
    (group,) = yaml.safe_load((DEPLOYED / "rules.yaml").read_text())["groups"]
    steps = {re.sub(f"envoy_{rule['record']},", "", rule["expr"]) for rule in group["rules"]}

    assert len(steps) == 1
