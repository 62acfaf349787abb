"""A policy changes nothing that a sidecar calls, so its answers are not worked out again."""

from meshpass._internal.xds.on_demand import loader
from meshpass._internal.xds.type_urls import FILTERS
from tests.istiod.translate.on_demand.test_loading import calling, quiet, services, started
from tests.support.manifests import manifest


async def test_a_policy_reaches_a_sidecar_with_no_new_plan(monkeypatch):
    replica, envoy = await started(services(3))
    envoy.ask(FILTERS, "http-deny")
    await calling(envoy)
    called = envoy.services
    monkeypatch.delattr(loader, "Plan")

    replica.apply([manifest("AuthorizationPolicy", "lockdown", action="DENY", rules=[{}])])
    await quiet(envoy)

    assert envoy.services == called
    assert b"lockdown" in envoy.held[FILTERS]["http-deny"].resource.value
