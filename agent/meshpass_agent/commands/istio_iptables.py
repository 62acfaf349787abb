"""`meshpass-agent istio-iptables`."""

from meshpass_agent.capture.command import run_capture


def run(arguments: list[str]) -> int:
    description = "Send a pod's or a VM's traffic through the sidecar. Lists take commas."
    return run_capture("istio-iptables", description, arguments)
