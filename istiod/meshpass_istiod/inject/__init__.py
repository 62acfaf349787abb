"""The admission webhooks: one adds the sidecar to pods, and one checks Istio's kinds."""
