from pathlib import Path

import pytest

from tests.agent.capture.pods import INJECTED, capture, refusal, saved

pytestmark = pytest.mark.system

VALIDATE = f"{INJECTED} --run-validation --skip-rule-apply"
AT_ONCE = f"{VALIDATE} --probe-timeout=200ms"


def test_validation_passes_only_for_what_is_captured(network, back_end):
    pod = network.pod()
    result = capture(pod, f"{AT_ONCE} --dual-stack", uid=1337, check=False)
    assert "127.0.0.6:15002 was not captured. With Istio's CNI" in refusal(result, 126)

    capture(pod, f"{INJECTED} --dual-stack=false", back_end)
    result = capture(pod, f"{AT_ONCE} --dual-stack", uid=1337, check=False)
    assert "[::6]:15002 was not captured" in refusal(result, 126)

    capture(pod, f"{INJECTED} --dual-stack", back_end)
    assert "validation passed" in capture(pod, f"{VALIDATE} --dual-stack", uid=1337).stderr


def test_validation_refuses_an_ipv6_address_that_another_programs_rules_leave_open(network):
    pod = network.pod(ipv6=False)
    pod.ip("address add fe80::77/64 dev eth0 nodad")
    capture(pod, INJECTED)

    line = refusal(capture(pod, VALIDATE, uid=1337, check=False))
    assert "connections to fe80::" in line
    capture(pod, VALIDATE, uid=1337, variables={"MESHPASS_ALLOW_UNCAPTURED_IPV6": "true"})

    pod.call(Path("/proc/sys/net/ipv6/conf/all/disable_ipv6").write_text, "1")
    assert "validation passed" in capture(pod, VALIDATE, uid=1337).stderr


def test_a_listener_on_the_probe_port_does_not_pass_for_capture(pod):
    pod.listen(15002)
    assert "as the proxy's user, 1337" in refusal(capture(pod, AT_ONCE, check=False), 126)
    assert saved(pod, "nft") == saved(pod, "legacy") == []
