"""Against Istio's own `pilot-agent istio-iptables`."""

import re

import pytest

from meshpass_agent.capture.options import CaptureOptions
from meshpass_agent.capture.rules import MARK
from tests.agent.capture.pods import EVERYTHING, INJECTED, capture, clean, saved
from tests.support.upstream import FOLDER, needs_upstream

pytestmark = [pytest.mark.system, needs_upstream]

IPV4, IPV6, BOTH = {"ipv6": False}, {"ipv4": False}, {}
TUNNEL = {"INBOUND_TUNNEL_PORT": "15008"}  # Istio's default
VM = {
    "ISTIO_SERVICE_CIDR": "*",
    "ISTIO_INBOUND_PORTS": "*",
    "ISTIO_LOCAL_EXCLUDE_PORTS": "22,15090",
    "ISTIO_META_DNS_CAPTURE": "true",
    "ISTIO_OUTBOUND_OWNER_GROUPS_EXCLUDE": "root,9",
    "ISTIO_OUTBOUND_IPV4_LOOPBACK_CIDR": "127.0.0.1/8",
    "INVALID_DROP": "true",
    "ENVOY_USER": "root",
}
OUR_OWN_FLAGS = {"--vm", "--close-inbound", "--allow-uncaptured-ipv6"}
CASES = {
    "no flags": (IPV4, "nft", "", {}),
    "injected": (IPV4, "legacy", INJECTED, {}),
    "everything, nft": (BOTH, "nft", EVERYTHING, {}),
    "everything, legacy": (BOTH, "legacy", EVERYTHING, {}),
    "vm": (IPV4, "nft", "init", VM),
    "ipv6 only": (IPV6, "legacy", f"{INJECTED} --redirect-dns", {}),
    "dual stack off": (BOTH, "legacy", INJECTED, {"ISTIO_DUAL_STACK": "false"}),
    "all dns": (BOTH, "legacy", f"{INJECTED} --redirect-dns --capture-all-dns --dual-stack", {}),
    "lists": (
        BOTH,
        "legacy",
        "-p1 -z=2 -e 3 -u 4,5 -g 6,7-9 -b 80,,81 -d 80 -k v0,v1 "
        "-i 10.1.2.3/8,127.1.0.0/16,0.0.0.0/0,FD00:0::/8",
        {"ISTIO_OUTBOUND_OWNER_GROUPS": "20,21", "ISTIO_DUAL_STACK": "true"},
    ),
}


def upstream(pod, flags, back_end=None, variables=None, **options):
    variables = {"CLOUD_PLATFORM": "none", **(variables or {})}
    return capture(pod, flags, back_end, FOLDER / "pilot-agent", variables=variables, **options)


@pytest.mark.parametrize("case", CASES)
def test_the_rules_are_istios_and_we_remove_istios(network, case):
    addresses, back_end, flags, variables = CASES[case]
    ours, theirs = network.pod(**addresses), network.pod(**addresses)
    capture(ours, flags, back_end, variables=TUNNEL | variables)
    upstream(theirs, flags, back_end, variables)
    unmarked = [line.replace(f" {MARK}", "") for line in saved(ours, back_end)]
    assert [line for line in unmarked if " filter " not in line] == saved(theirs, back_end) != []
    clean(theirs, flags if re.search("-[ck] ", flags) else "")
    assert saved(theirs, back_end) == []


def test_either_program_takes_over_from_the_other(pod, back_end):
    upstream(pod, INJECTED, back_end)
    theirs = saved(pod, back_end)
    capture(pod, INJECTED, variables=TUNNEL)
    assert [line for line in saved(pod, back_end) if " filter " not in line] == theirs
    capture(pod, f"{INJECTED} --run-validation --skip-rule-apply --allow-uncaptured-ipv6", uid=1337)
    capture(pod, f"{INJECTED} --force-apply", variables=TUNNEL)
    upstream(pod, f"{INJECTED} --run-validation --skip-rule-apply", uid=1337)
    upstream(pod, f"{INJECTED} --cleanup-only", back_end)
    assert all(" filter " in line for line in saved(pod, back_end))
    clean(pod)
    assert saved(pod, "nft") == saved(pod, "legacy") == []


def test_we_know_each_of_istios_flags(pod):
    listed = re.findall(r"^ +(?:(-\w), )?(--[\w-]+)", upstream(pod, "--help").stdout, re.M)
    ours = {
        name for flag in CaptureOptions.declared() for name in flag.names.split() if name[0] == "-"
    }
    assert {name for names in listed for name in names if name} == ours - OUR_OWN_FLAGS
