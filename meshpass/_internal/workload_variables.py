"""What the agent puts in Envoy's environment, for the labels of istiod's request metrics."""

WORKLOAD_VARIABLES = {
    "workload": "MESHPASS_WORKLOAD",
    "workload_namespace": "MESHPASS_WORKLOAD_NAMESPACE",
    "app": "MESHPASS_WORKLOAD_APP",
    "version": "MESHPASS_WORKLOAD_VERSION",
}
