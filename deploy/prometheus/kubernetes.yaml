# For a Prometheus in the cluster. Its service account needs to get, list and watch pods.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [rules.yaml, alerts.yaml]
scrape_configs:
  # Every sidecar and gateway, once, on its status port.
  - job_name: meshpass-proxies
    metrics_path: /stats/prometheus
    kubernetes_sd_configs:
      - role: pod
    relabel_configs:
      - action: keep
        source_labels: [__meta_kubernetes_pod_container_port_name, __meta_kubernetes_pod_phase]
        regex: http-envoy-prom;Running
      - source_labels: [__address__]
        regex: (.+):\d+
        replacement: $1:15020
        target_label: __address__
      - source_labels: [__meta_kubernetes_namespace]
        target_label: namespace
      - source_labels: [__meta_kubernetes_pod_name]
        target_label: pod
  - job_name: meshpass-istiod
    kubernetes_sd_configs:
      - role: pod
    relabel_configs:
      - action: keep
        source_labels: [__meta_kubernetes_pod_label_app, __meta_kubernetes_pod_container_port_name]
        regex: istiod;http-monitoring
      - source_labels: [__meta_kubernetes_pod_name]
        target_label: pod
