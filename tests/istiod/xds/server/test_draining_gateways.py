"""How long a proxy keeps the policies of a Gateway that it no longer serves."""

import asyncio

from meshpass_istiod.model.services import GatewayRole
from meshpass_istiod.xds.server import draining_gateways
from meshpass_istiod.xds.server.draining_gateways import DrainingGateways


def test_they_stay_until_envoy_has_dropped_its_old_routes(monkeypatch):
    monkeypatch.setattr(draining_gateways, "_SECONDS", 0)
    role, answers = GatewayRole("edge", "meshpass"), [False, True, True]

    async def drain():
        woken = asyncio.Event()
        gateways = DrainingGateways(answers.pop, woken.set)
        assert gateways.update((role,)) == ()
        assert gateways.update(()) == gateways.update(()) == (role._replace(is_draining=True),)
        await asyncio.wait_for(woken.wait(), 10)
        assert (gateways.has_changed, answers) == (True, [])
        assert gateways.update(()) == ()

    asyncio.run(drain())
