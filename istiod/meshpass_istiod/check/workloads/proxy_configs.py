"""Shows each ProxyConfig's variables to the agent, and finds those that an upgrade will apply."""

from collections.abc import Iterator

from meshpass_istiod.check.mesh.model import CheckedMesh
from meshpass_istiod.check.target import AgentCheck
from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.proxy_config import ProxyConfig


def proxy_config_problems(mesh: CheckedMesh, ask_agent: AgentCheck) -> Iterator[Diagnostic]:
    for resource in mesh.config.all(ProxyConfig):
        for name, value in resource.spec.environment_variables.items():
            path = ("spec", "environmentVariables", name)
            for finding in ask_agent({}, {name: value}, {}):
                yield mesh.items[resource.key].placed(finding._replace(path=path))


def newly_applied_proxy_configs(mesh: CheckedMesh) -> Iterator[Diagnostic]:
    for resource in mesh.config.all(ProxyConfig):
        yield mesh.items[resource.key].problem(
            Code.UPGRADE_CHANGE,
            ("spec",),
            "this has no effect now, and will apply to new pods",
            "delete it to go on without it",
        )
