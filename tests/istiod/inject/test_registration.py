"""istiod keeps the webhooks' configurations right."""

from base64 import b64decode

import pytest

from meshpass_istiod.inject.registration import MUTATING, VALIDATING
from tests.istiod.ca.rotation.commands import Operator
from tests.istiod.inject.conftest import Webhooks, pod, proxy_of
from tests.istiod.inject.test_validation import FAULTY, resource
from tests.support import pki
from tests.support.ports import free_port
from tests.support.waiting import until

pytestmark = pytest.mark.system


def bundles(webhooks):
    hooks = (*webhooks.hooks(MUTATING), *webhooks.hooks(VALIDATING))
    return {b64decode(hook["clientConfig"].get("caBundle", "")) for hook in hooks}


def policies(webhooks):
    return {hook["failurePolicy"] for hook in webhooks.hooks(VALIDATING)}


def test_a_blanked_bundle_comes_back(webhooks):
    hooks = webhooks.hooks(MUTATING)
    del hooks[0]["clientConfig"]["caBundle"]

    webhooks.cluster.call("PATCH", webhooks.paths[MUTATING], {"webhooks": hooks})

    until(lambda: bundles(webhooks) == {webhooks.istiod.root_pem})


def test_from_a_first_start_through_a_rotation(world):
    webhooks = Webhooks(world)
    istiod, faulty = webhooks.istiod, resource(*FAULTY[0][:3])
    # While the API server cannot reach istiod, resources pass and pods do not.
    istiod.command.append(f"--httpsAddr=127.0.0.1:{free_port()}")
    istiod.start().wait_for_log("has not reached it yet")
    assert policies(webhooks) == {"Ignore"}
    assert [webhooks.submit(item)[0] for item in (faulty, pod())] == [201, 500]

    istiod.stop()
    istiod.command.pop()
    istiod.start().until(lambda: policies(webhooks) == {"Fail"})
    until(lambda: webhooks.submit(pod())[0] == 400)
    assert "istio-system/meshpass-injector does not exist" in webhooks.refusal(pod())
    webhooks.configure()
    [old] = pki.certificates_in(istiod.root_pem)

    rotation = Operator(world, f"--kubeconfig={webhooks.cluster.kubeconfig}").start(
        "rotate", "--wait"
    )
    while rotation.is_running or bundles(webhooks) != {istiod.root_pem}:
        assert proxy_of(webhooks.admit(pod()))
        assert webhooks.refusal(faulty)

    assert rotation.exit_status() == 0
    assert old not in pki.certificates_in(istiod.root_pem)
    assert proxy_of(webhooks.admit(pod()))
