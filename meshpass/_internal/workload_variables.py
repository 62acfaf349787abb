"""Names within a workload that the agent and istiod must agree on."""

# The injector gives each lifecycle hook this header, with a random value that the agent demands.
HOOK_KEY_HEADER = "x-meshpass-hook-key"

# The agent puts these in Envoy's environment, for the labels of istiod's request metrics.
WORKLOAD_VARIABLES = {
    "workload": "MESHPASS_WORKLOAD",
    "workload_namespace": "MESHPASS_WORKLOAD_NAMESPACE",
    "app": "MESHPASS_WORKLOAD_APP",
    "version": "MESHPASS_WORKLOAD_VERSION",
}
