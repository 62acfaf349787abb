"""A VM whose agent is told to stop."""

import signal

from tests.support import manifests
from tests.support.observer import Observer


def test_it_stops_being_an_endpoint_while_it_still_drains(world):
    istiod, labels = world.istiod(), {"labels": {"app": "api"}}
    group = manifests.manifest("WorkloadGroup", "api", metadata=labels, template={})
    istiod.apply(manifests.service("api", 80), group, manifests.sidecar("api"))
    mesh = Observer(istiod.start().ready())
    variables = {"ISTIO_META_AUTO_REGISTER_GROUP": "api", "MINIMUM_DRAIN_DURATION": "1h"}
    agent = world.agent(istiod, account="api", envoy=True, **variables)
    probe = {"exec": {"command": ["true"]}, "periodSeconds": 1, "failureThreshold": 3600}
    agent.proxy_config |= {"readinessProbe": probe, "terminationDrainDuration": "3600s"}
    agent.start().until(lambda: mesh.endpoints("api.shop.mesh"), "it to be an endpoint")

    agent.send_signal(signal.SIGTERM)

    agent.until(lambda: not mesh.endpoints("api.shop.mesh"), "it to be no endpoint")
    assert agent.is_running
    agent.kill()
