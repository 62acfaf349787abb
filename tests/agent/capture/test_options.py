import shlex
from pathlib import Path

import pytest

from meshpass._internal.errors import MeshpassError
from meshpass_agent.capture.options import CaptureOptions


def read(line="", **variables):
    return CaptureOptions(shlex.split(line), variables)


@pytest.mark.parametrize(
    "line",
    [
        "-n -p 99",
        "-np99",
        "-np 99",
        "-n=1 -p=99",
        "--dry-run init --envoy-port 99",
        "--envoy-port=1 --dry-run=True --envoy-port=99 -- init",
        "-n -p ' 99 ' --log_target stdout --vklog=9 --log_as_json=false -t 1337 -r 133",
    ],
)
def test_every_spelling_of_a_flag(line):
    options = read(line)
    assert (options.dry_run, options.outbound_port) == (True, 99)


def test_flags_override_variables_even_when_empty():
    variables = {
        "ISTIO_INBOUND_PORTS": "80, 81,",
        "REDIRECT_DNS": "0",
        "ISTIO_META_DNS_CAPTURE": "1",
    }
    assert (read(**variables).inbound_ports, read(**variables).redirect_dns) == (("80", "81"), True)
    options = read("-b '' --redirect-dns=false", **variables)
    assert (options.inbound_ports, options.redirect_dns) == ((), False)
    assert read(ENVOY_PORT="tcp://10.0.0.1:80").outbound_port == 15001


def test_the_group_defaults_to_the_user():
    assert read(ENVOY_USER="no-such-user").proxy_groups == ("1337",)
    assert read(ENVOY_USER="root").proxy_groups == ("0",)
    assert read("-u 5,root").proxy_groups == ("5", "0")
    assert read("-u 5", PROXY_GID="6").proxy_groups == ("6",)


@pytest.mark.parametrize(
    ("line", "variables", "message"),
    [
        ("-p 0", {}, "-p is '0': expected a whole number from 1 to 65535"),
        ("-d 80,65536", {}, "expected a port .* not '65536'"),
        ("-b '*,80'", {}, r"expected a port .* not '\*'"),
        ("-o 90:80", {}, "expected a port"),
        ("-i 10.0.0.0/33", {}, "expected a CIDR range"),
        ("-x '*'", {}, "expected a CIDR range"),
        ("-i ::ffff:10.0.0.0/104", {}, "IPv4's own notation"),
        ("-i 'fe80::1%a -j ACCEPT/64'", {}, "expected a CIDR range"),
        ("-c 'eth0\n-F'", {}, "expected an interface's name"),
        ("-k -j", {}, "expected an interface's name"),
        ("-u '1 -j ACCEPT'", {}, "name of a user"),
        ("-g 4294967295", {}, "expected a whole number"),
        ("-m TPROXY", {}, "TPROXY is not supported"),
        ("-m NONE", {}, "expected REDIRECT"),
        ("--native-nftables", {}, "not supported"),
        ("--cni-mode", {}, "not supported"),
        ("--network-namespace /run/netns/a", {}, "not supported"),
        ("--redirect-dns false", {}, "unexpected argument 'false'"),
        ("--redirect", {}, "unknown flag --redirect"),
        ("-i", {}, "-i needs a value"),
        ("", {"ISTIO_META_DNS_CAPTURE": "yes"}, "ISTIO_META_DNS_CAPTURE is 'yes'"),
        ("", {"ISTIO_OUTBOUND_IPV4_LOOPBACK_CIDR": "127.0.0.1/7"}, "within 127.0.0.0/8"),
        ("", {"ISTIO_OUTBOUND_OWNER_GROUPS": ","}, "has 0 groups"),
        ("", {"ISTIO_OUTBOUND_OWNER_GROUPS": "1," * 65}, "has 65 groups"),
    ],
)
def test_bad_values_are_named(line, variables, message):
    with pytest.raises(MeshpassError, match=message):
        read(line, **variables)


def test_the_manual_lists_every_flag_and_variable():
    manual = (Path(__file__).parents[3] / "docs/reference/settings.md").read_text()
    names = [name for flag in CaptureOptions.declared() for name in flag.names.split()]
    assert [name for name in names if f"`{name}`" not in manual] == []
