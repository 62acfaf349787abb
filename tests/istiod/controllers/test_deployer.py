"""The deployer, when the API server fails a write."""

import asyncio
from types import SimpleNamespace

import pytest

from meshpass_istiod.config.resources import Key
from meshpass_istiod.controllers.deployer.deployer import Deployer, Wanted
from meshpass_istiod.kube import kinds
from meshpass_istiod.kube.api import ApiError
from meshpass_istiod.kube.informer import Informer


@pytest.mark.parametrize(("status", "is_reported"), [(404, False), (409, False), (422, True)])
def test_an_object_that_goes_or_changes_during_a_write_is_no_problem(status, is_reported):
    async def absent(_):
        return None

    async def fail(*_):
        raise ApiError(status, "failed")

    api, key = SimpleNamespace(get_if_present=absent, call=fail), Key("Gateway", "shop", "edge")
    services = SimpleNamespace(informer=Informer(api, kinds.SERVICES, dict))
    deployer = Deployer(api, services, lambda: True, lambda: None)
    metadata = {"labels": {}, "annotations": {}}
    deployer.want({key: Wanted("uid", "edge", {kinds.SERVICES: {"metadata": metadata}})})

    assert not asyncio.run(deployer._reconcile(key))  # so it is tried again
    assert (key in deployer.problems) == is_reported
