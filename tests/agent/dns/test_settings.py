"""The proxy's variables, and resolv.conf."""

import pytest

from meshpass._internal.errors import MeshpassError
from meshpass._internal.settings import Layer
from meshpass_agent.dns import resolv_conf
from meshpass_agent.dns.resolv_conf import ResolvConf
from meshpass_agent.settings.dns import DnsSettings


def settings(**variables):
    return DnsSettings(Layer("the environment", variables))


@pytest.mark.parametrize(
    ("variables", "types"),
    [
        ({}, []),
        ({"ISTIO_META_DNS_CAPTURE": "true"}, ["sidecar"]),
        ({"ISTIO_META_ENABLE_DNS_SERVER": "true"}, ["sidecar", "router"]),
    ],
)
def test_which_proxies_serve_dns(variables, types):
    assert list(filter(settings(**variables).is_on, ["sidecar", "router"])) == types


@pytest.mark.parametrize(
    ("name", "text"),
    [("DNS_PROXY_ADDR", "15053"), ("DNS_PROXY_ADDR", ":0"), ("DNS_FORWARD_TIMEOUT", "0s")],
)
def test_a_bad_variable_is_named(name, text):
    with pytest.raises(MeshpassError, match=f"{name} in the environment"):
        settings(**{name: text})


def test_a_file_is_read_as_people_write_it(tmp_path, caplog):
    lines = [
        "\ufeffnameserver 10.0.0.1 # the first",
        "; nameserver 10.0.0.2",
        "  nameserver\t10.0.0.3:5353",
        "nameserver dns.example",
        "nameserver fe80::1%Eth0",
        "nameserver [FD00::1]:54",
        "nameserver 10.0.0.1",
        "",
        "domain old.example",
        "search Shop.Example. other.example",
        "options ndots:5",
    ]
    (path := tmp_path / "resolv.conf").write_text("\r\n".join(lines))

    read = ResolvConf.read(path)

    servers = ["10.0.0.1:53", "10.0.0.3:5353", "[fe80::1%Eth0]:53", "[fd00::1]:54"]
    assert (list(map(str, read.nameservers)), read.search_domain) == (servers, "shop.example")
    assert caplog.messages == [
        f"{path}:4 is not understood, and is ignored: 'nameserver dns.example'"
    ]


def test_a_missing_file_is_named_with_its_setting(tmp_path):
    with pytest.raises(MeshpassError, match=r"absent: No such file.*MESHPASS_RESOLV_CONF"):
        ResolvConf.read(tmp_path / "absent")


def test_port_53_uses_istios_saved_copy_unless_a_file_is_named(tmp_path, monkeypatch):
    saved, named = tmp_path / "saved", tmp_path / "named"
    saved.touch()
    named.touch()
    monkeypatch.setattr(resolv_conf, "_SAVED_COPY", saved)

    assert ResolvConf.named_by(settings(DNS_PROXY_ADDR=":53")).path == saved
    both = settings(DNS_PROXY_ADDR=":53", MESHPASS_RESOLV_CONF=str(named))
    assert ResolvConf.named_by(both).path == named
