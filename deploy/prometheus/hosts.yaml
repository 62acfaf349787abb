# For proxies on plain hosts. List the status port of each sidecar and gateway.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [rules.yaml]
scrape_configs:
  - job_name: meshpass-proxies
    metrics_path: /stats/prometheus
    static_configs:
      - targets: [gateway.example.com:15020, web.example.com:15020]
