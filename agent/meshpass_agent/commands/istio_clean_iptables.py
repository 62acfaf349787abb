"""`meshpass-agent istio-clean-iptables`."""

from meshpass_agent.capture.command import run_capture


def run(arguments: list[str]) -> int:
    description = "Undo istio-iptables. It takes that command's flags, and needs none of them."
    return run_capture("istio-clean-iptables", description, ["--cleanup-only", *arguments])
