# Only sidecars under Istio's agent or Meshpass 0.1.0, and proxies under a 0.1.0 istiod, need these.
# Their Envoys count requests as envoy_istio_*, which the rules rename. Other proxies serve Istio's
# names themselves and no envoy_istio_*, so nothing counts twice. The four rules take the same steps.
groups:
  - name: meshpass-requests
    rules:
      - record: istio_requests_total
        expr: |
          label_replace(label_replace(label_replace(label_replace(
          label_replace(label_replace(label_replace(label_replace(
            envoy_istio_requests_total,
            "destination_service", "$1", "cluster_name", `(?:outbound\|\d+\|[^|]*\|)?(.+)`),
            "destination_subset", "$1", "cluster_name", `outbound\|\d+\|([^|]+)\|.+`),
            "destination_service_name", "$1$2", "destination_service", `([^.]+)\.[^.]+\.svc\..+|(.+)`),
            "destination_service_namespace", "$1", "destination_service", `[^.]+\.([^.]+)\.svc\..+`),
            "source_workload_namespace", "$1", "source_principal", `spiffe://[^/]+/ns/([^/]+)/sa/.+`),
            "connection_security_policy", "unknown", "http_version", ``),
            "connection_security_policy", "none", "http_version", `.+`),
            "connection_security_policy", "mutual_tls", "source_principal", `spiffe://.+`)
      - record: istio_request_duration_milliseconds_bucket
        expr: |
          label_replace(label_replace(label_replace(label_replace(
          label_replace(label_replace(label_replace(label_replace(
            envoy_istio_request_duration_milliseconds_bucket,
            "destination_service", "$1", "cluster_name", `(?:outbound\|\d+\|[^|]*\|)?(.+)`),
            "destination_subset", "$1", "cluster_name", `outbound\|\d+\|([^|]+)\|.+`),
            "destination_service_name", "$1$2", "destination_service", `([^.]+)\.[^.]+\.svc\..+|(.+)`),
            "destination_service_namespace", "$1", "destination_service", `[^.]+\.([^.]+)\.svc\..+`),
            "source_workload_namespace", "$1", "source_principal", `spiffe://[^/]+/ns/([^/]+)/sa/.+`),
            "connection_security_policy", "unknown", "http_version", ``),
            "connection_security_policy", "none", "http_version", `.+`),
            "connection_security_policy", "mutual_tls", "source_principal", `spiffe://.+`)
      - record: istio_request_duration_milliseconds_sum
        expr: |
          label_replace(label_replace(label_replace(label_replace(
          label_replace(label_replace(label_replace(label_replace(
            envoy_istio_request_duration_milliseconds_sum,
            "destination_service", "$1", "cluster_name", `(?:outbound\|\d+\|[^|]*\|)?(.+)`),
            "destination_subset", "$1", "cluster_name", `outbound\|\d+\|([^|]+)\|.+`),
            "destination_service_name", "$1$2", "destination_service", `([^.]+)\.[^.]+\.svc\..+|(.+)`),
            "destination_service_namespace", "$1", "destination_service", `[^.]+\.([^.]+)\.svc\..+`),
            "source_workload_namespace", "$1", "source_principal", `spiffe://[^/]+/ns/([^/]+)/sa/.+`),
            "connection_security_policy", "unknown", "http_version", ``),
            "connection_security_policy", "none", "http_version", `.+`),
            "connection_security_policy", "mutual_tls", "source_principal", `spiffe://.+`)
      - record: istio_request_duration_milliseconds_count
        expr: |
          label_replace(label_replace(label_replace(label_replace(
          label_replace(label_replace(label_replace(label_replace(
            envoy_istio_request_duration_milliseconds_count,
            "destination_service", "$1", "cluster_name", `(?:outbound\|\d+\|[^|]*\|)?(.+)`),
            "destination_subset", "$1", "cluster_name", `outbound\|\d+\|([^|]+)\|.+`),
            "destination_service_name", "$1$2", "destination_service", `([^.]+)\.[^.]+\.svc\..+|(.+)`),
            "destination_service_namespace", "$1", "destination_service", `[^.]+\.([^.]+)\.svc\..+`),
            "source_workload_namespace", "$1", "source_principal", `spiffe://[^/]+/ns/([^/]+)/sa/.+`),
            "connection_security_policy", "unknown", "http_version", ``),
            "connection_security_policy", "none", "http_version", `.+`),
            "connection_security_policy", "mutual_tls", "source_principal", `spiffe://.+`)
