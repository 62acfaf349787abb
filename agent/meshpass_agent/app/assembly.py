"""What the agent's parts share."""

from collections.abc import Callable

from meshpass._internal.clock import SystemClock
from meshpass._internal.expiry import ExpiryMonitor
from meshpass._internal.scope import Scope
from meshpass_agent.plan import StartPlan
from meshpass_agent.store import Store


class AgentAssembly:
    def __init__(self, plan: StartPlan, scope: Scope) -> None:
        self.plan = plan
        self.clock = SystemClock()
        self.expiry = ExpiryMonitor(self.clock)
        self.store = Store(plan.config.store_path)
        self.checks: list[Callable[[], str | None]] = []  # each says why the agent is unready
        self.run, self.hold = scope.run, scope.hold
