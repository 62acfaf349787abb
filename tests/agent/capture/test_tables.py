"""What a run does to the tables, and to other programs' rules in them."""

import os
import re
import shutil
from pathlib import Path
from socket import SOCK_DGRAM

import pytest

from tests.agent.capture.pods import AGENT, EVERYTHING, INJECTED, capture, clean, refusal, saved
from tests.support import needs

pytestmark = pytest.mark.system

OTHERS = """*nat
:ISTIO_OTHER - [0:0]
-A PREROUTING -i eth7 -j RETURN
-A OUTPUT -p udp -m comment --comment "not -j ISTIO_OUTPUT" -j ISTIO_OTHER
-A ISTIO_OTHER -j RETURN
COMMIT
*filter
-A INPUT -p udp -j ACCEPT
COMMIT
"""


def with_tools(folder, tools):
    """A command line whose PATH holds only these."""
    for name, target in tools.items():
        (folder / name).symlink_to(shutil.which(target))
    return ["env", f"PATH={folder}", AGENT, "istio-iptables", "-i", "*", "-b", "*"]


def test_runs_converge_and_leave_other_rules_alone(network, back_end):
    pod, fresh = network.pod(), network.pod()
    for each in (pod, fresh):
        each.run(f"iptables-{back_end}-restore", stdin=OTHERS)
    before = saved(pod, back_end)
    first = capture(pod, EVERYTHING, back_end)
    assert "bypasses the proxy: -A PREROUTING -i eth7 -j RETURN" in first.stderr
    later = "OUTPUT -d 10.5.5.5/32 -j ACCEPT"
    pod.run(f"iptables-{back_end}", "-t", "nat", "-A", *later.split())
    pod.connect("10.96.0.1", 53, SOCK_DGRAM).send(b"moves the counters")
    counted = saved(pod, back_end, "--counters")
    assert any(" [1:" in line and "ISTIO_OUTPUT" in line for line in counted)

    assert "nothing to change" in capture(pod, EVERYTHING).stderr
    assert [line for line in saved(pod, back_end, "--counters") if "iptables nat" in line] == [
        line for line in counted if "iptables nat" in line
    ]

    other_flags = "-i 10.0.0.0/8 -b 80 -c eth8 -k virt2 --dual-stack=false"
    assert "bypasses the proxy" in capture(pod, f"{other_flags} --reconcile").stderr
    capture(fresh, other_flags, back_end)
    fresh.run(f"iptables-{back_end}", "-t", "nat", "-A", *later.split())
    assert saved(pod, back_end) == saved(fresh, back_end)
    assert "now has our" in capture(pod, f"{other_flags} --force-apply").stderr
    assert saved(pod, back_end) == saved(fresh, back_end)

    capture(pod, "init --cleanup-only")
    pod.run(f"iptables-{back_end}", "-t", "nat", "-D", *later.split())
    assert saved(pod, back_end) == before
    assert "nothing to change" in clean(pod).stderr


def test_the_back_end_in_use_is_chosen_and_rules_move_when_forced(pod):
    def holders():
        return [name for name in ("legacy", "nft") if "ISTIO_REDIRECT" in str(saved(pod, name))]

    capture(pod, INJECTED)
    assert holders() == ["nft"]
    pod.run("iptables-legacy-restore", stdin=OTHERS)
    assert "nothing to change" in capture(pod, INJECTED).stderr
    clean(pod)
    capture(pod, INJECTED)
    assert holders() == ["legacy"]
    capture(pod, INJECTED, "nft")
    assert holders() == ["nft"]


def test_plain_iptables_is_enough_once_ipv6_is_off(pod, tmp_path):
    tools = {f"iptables-{verb}": f"iptables-legacy-{verb}" for verb in ("save", "restore")}
    command = with_tools(tmp_path, tools)
    assert "ip6tables-save and ip6tables-restore" in refusal(pod.run(*command, check=False))
    pod.call(Path("/proc/sys/net/ipv6/conf/all/disable_ipv6").write_text, "1")
    pod.run(*command)
    assert "iptables nat -A OUTPUT -j ISTIO_OUTPUT" in saved(pod, "legacy")


def test_a_failure_half_way_puts_the_earlier_rules_back(network, back_end, tmp_path):
    pod = network.pod()
    capture(pod, "-b 80 -c eth8 --dual-stack", back_end)
    before = saved(pod, back_end)
    (tmp_path / f"ip6tables-{back_end}-restore").symlink_to(shutil.which("false"))
    path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    result = capture(pod, EVERYTHING, variables=path, check=False)
    assert f"ip6tables-{back_end}-restore failed" in refusal(result)
    assert saved(pod, back_end) == before


def test_a_dry_run_prints_what_a_run_does(network, tmp_path):
    dry, real = network.pod(ipv6=False), network.pod(ipv6=False)
    script = dry.run(*with_tools(tmp_path, {}), "-n", "--redirect-dns", uid=1000).stdout
    for program, rules in re.findall(r"^# (\w+)-restore --noflush\n([^#]*)", script, re.M):
        dry.run(f"{program}-nft-restore", "--noflush", stdin=rules)
    capture(real, "-i '*' -b '*' --redirect-dns")
    clean(real, "--dry-run")
    assert saved(dry, "nft") == saved(real, "nft") != []


def test_a_missing_tool_or_privilege_is_one_message(pod, tmp_path):
    assert "Install iptables" in refusal(pod.run(*with_tools(tmp_path, {}), check=False))
    for forced in (None, "nft", "legacy"):
        result = capture(pod, INJECTED, forced, uid=1000, check=False)
        assert "NET_ADMIN" in refusal(result)


def test_the_init_containers_capabilities_are_enough(network, back_end):
    pod = network.pod()
    limited = ("setpriv", "--bounding-set=-all,+net_admin,+net_raw")
    flags = ("-b", "*", "--dual-stack", f"--force-iptables-binary={back_end}")
    pod.run(*limited, AGENT, "istio-iptables", *flags)
    assert "ip6tables nat -A PREROUTING -p tcp -j ISTIO_INBOUND" in saved(pod, back_end)


def test_a_table_that_iptables_cannot_read_is_refused(pod):
    needs.programs("nft", package="nftables")
    chain = "chain OUTPUT { type nat hook output priority -100; ct mark set numgen inc mod 2; }"
    pod.run("nft", "-f", "-", stdin=f"table ip nat {{\n{chain}\n}}\n")
    assert "nft" in refusal(capture(pod, INJECTED, check=False))
    assert "ISTIO" not in pod.run("nft", "list", "ruleset").stdout


@pytest.mark.parametrize(
    ("addresses", "resolv_conf", "message"),
    [
        ({}, "nameserver 10.0.0.1", "would bypass the proxy. Set ISTIO_DUAL_STACK"),
        ({"ipv4": False, "ipv6": False}, "", "once the network is up"),
        ({"ipv6": False}, "# nameserver 10.0.0.1", "/etc/resolv.conf has no name server"),
    ],
)
def test_traffic_is_not_left_uncaptured_in_silence(network, addresses, resolv_conf, message):
    pod = network.pod(**addresses)
    pod.resolv_conf.write_text(resolv_conf)
    assert message in refusal(capture(pod, f"{INJECTED} --redirect-dns", check=False))
    assert saved(pod, "nft") == []


def test_empty_lists_are_warned_of(pod):
    log = capture(pod, "-n --log_as_json").stderr
    assert '"msg": "no inbound traffic' in log
    assert '"msg": "no outbound traffic' in log
