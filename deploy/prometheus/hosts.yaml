# For proxies on plain hosts. List the status port of each sidecar and gateway.
# That port is on loopback until the agent has MESHPASS_STATUS_HOST=0.0.0.0. A host whose traffic
# is captured must also exclude it, as with ISTIO_LOCAL_EXCLUDE_PORTS=15020. It asks for no
# credential, so let only Prometheus through the firewall.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [rules.yaml, alerts.yaml]
scrape_configs:
  - job_name: meshpass-proxies
    metrics_path: /stats/prometheus
    static_configs:
      - targets: [gateway.example.com:15020, web.example.com:15020]
  # The systemd unit serves this on loopback alone: run Prometheus there, or change --httpAddr.
  - job_name: meshpass-istiod
    static_configs:
      - targets: [localhost:15014]
