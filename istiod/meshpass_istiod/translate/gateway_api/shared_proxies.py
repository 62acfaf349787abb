"""Reports what Gateways lose by sharing one proxy, which has one set of policies and clusters."""

from collections.abc import Iterator

from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.model.services import Workload
from meshpass_istiod.translate.authz.selection import PolicyIndex


def sharing_cautions(workload: Workload, access: PolicyIndex) -> Iterator[Diagnostic]:
    if len(workload.gateways) < 2:
        return
    sharing = f"the Gateways {' and '.join(item.name for item in workload.gateways)} share a proxy"
    alone = [
        access.effective_policy_of(workload._replace(gateways=(x,))) for x in workload.gateways
    ]
    together = access.effective_policy_of(workload)
    kept = {*together.policies, *together.issuers}
    if not all(kept.issuperset([*item.policies, *item.issuers]) for item in alone):
        text = f"{sharing}, and have different ALLOW policies or token issuers"
        effect = "only those that they have in common admit callers"
        yield Code.POLICY_CAUTION.at(None, (), text, "give each its own proxy", effect=effect)
    if len({item.client_certificate for item in workload.gateways if not item.is_draining}) > 1:
        text, effect = (
            f"{sharing}, and have different client certificates",
            "it shows backends none",
        )
        yield Code.CREDENTIAL_UNUSABLE.at(None, (), text, "give each its own proxy", effect=effect)
