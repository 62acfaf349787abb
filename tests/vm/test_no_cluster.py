"""The guide's first path, as it is written."""

import json

import pytest

from tests.agent.capture.pods import dial
from tests.docs.pages import blocks
from tests.vm import guide

pytestmark = pytest.mark.system

URL = "http://api.shop.internal/"
OTHER_PORTS = (9090, 15008)  # than the group's `template.ports`


def open_ports(site, vm):
    """Those that answer a caller outside the mesh."""
    ports = (22, 8080, *OTHER_PORTS)
    return [port for port in ports if guide.plain_text_status(site.control_plane, vm, port)]


def verify_only_operators_control_the_sidecar(vm):
    def status(user, method, url):
        curl = f"curl -s -m 20 -o /dev/null -w '%{{http_code}}' -X {method} {url}"
        script = f"setpriv --reuid={user} --regid=65534 --clear-groups {curl}"
        return vm.shell(script, check=False).stdout

    own = (vm.namespace.ipv4, f"[{vm.namespace.ipv6}]", "127.0.0.6", "[::6]", "[::1]")
    for port in (15000, 15020):
        assert status("nobody", "POST", f"127.0.0.1:{port}/quitquitquit") == "403"
        for host in own:
            assert status("nobody", "POST", f"{host}:{port}/quitquitquit") in ("000", "403")
    for port in (15001, 15006, 15021, 15090):
        assert status("nobody", "POST", f"127.0.0.1:{port}/quitquitquit") in ("000", "404")
    assert status("nobody", "GET", "127.0.0.1:15020/stats/prometheus") == "200"
    for user in ("root", "meshpass"):
        for url in ("127.0.0.1:15000/ready", "127.0.0.1:15020/debug/faults"):
            assert status(user, "GET", url) == "200"


def verify_a_backup_restores_the_ca(site):
    host, state = site.control_plane, "/var/lib/meshpass-istiod"
    (back_up,) = blocks("guides/backup.md", "Back up a state directory")
    (restore,) = blocks("guides/backup.md", "Restore a state directory")
    root = host.path(f"{state}/root-cert.pem").read_text()

    site.run(host, back_up)
    host.shell(f"rm {state}/*.json {state}/root-cert.pem")
    site.run(host, restore)

    assert host.path(f"{state}/root-cert.pem").read_text() == root
    assert host.path("meshpass-ca.tar.gz").stat().st_mode & 0o077 == 0


def verify_an_upgrade_keeps_the_machine_in_the_mesh(site, vm, caller):
    for host, unit, restart in (
        (site.control_plane, "meshpass-istiod", guide.UPGRADE_CONTROL_PLANE),
        (vm, "meshpass-agent", guide.UPGRADE_MACHINE),
    ):
        old = host.systemd.units[unit].main
        site.install(host)
        site.run(host, restart)
        assert not old.is_running
    guide.until_answered(caller, URL, 200)
    assert open_ports(site, vm) == [22]


def verify_it_joins_when_its_network_is_late(vm):
    """DHCP brings the name server, and may do so after network-online.target."""
    resolv_conf, agent = vm.path("/etc/resolv.conf"), vm.systemd.units["meshpass-agent"]
    servers = resolv_conf.read_text()
    resolv_conf.write_text("")
    with pytest.raises(AssertionError, match="meshpass-capture has failed"):
        vm.reboot()
    assert not agent.main.is_running

    resolv_conf.write_text(servers)
    vm.systemd.restart_failed_units()

    guide.until_answered(vm, URL, 200)


def verify_closed_until_it_leaves(site, vm):
    settings, seen = vm.path("/etc/meshpass/sidecar.env"), []
    vm.reboot(before_network=lambda: seen.append(open_ports(site, vm)))
    assert seen == [[22]]
    vm.systemd.units["meshpass-agent"].main.kill()
    assert open_ports(site, vm) == [22]
    settings.write_text("ISTIO_LOCAL_EXCLUDE_PORTS=8080\n")
    site.run(vm, "systemctl reload meshpass-capture\n")
    assert open_ports(site, vm) == [22, 8080]
    site.run(vm, "systemctl disable --now meshpass-agent\nsystemctl stop meshpass-capture\n")
    assert open_ports(site, vm) == [22, 8080]
    vm.flush_tables()
    vm.systemd.after_other_firewall("nftables", "ExecStopPost")
    assert open_ports(site, vm) == [22, 8080]
    vm.reboot()
    assert open_ports(site, vm) == [22, 8080]
    settings.write_text("ISTIO_LOCAL_EXCLUDE_PORTS=http\n")
    vm.reboot()
    assert "ISTIO_LOCAL_EXCLUDE_PORTS is 'http'" in vm.systemd.units["meshpass-firewall"].log
    assert open_ports(site, vm) == [22]
    vm.flush_tables()
    vm.systemd.after_other_firewall("nftables", "ExecStopPost")
    assert open_ports(site, vm) == [22]

    site.run(vm, guide.LEAVE)

    vm.systemd.after_other_firewall("nftables", "ExecStartPost")
    assert "-A" not in vm.shell("iptables-save; ip6tables-save").stdout
    assert not vm.path("/var/lib/meshpass").exists()
    vm.reboot()
    assert open_ports(site, vm) == [22, 8080, *OTHER_PORTS]


def test_two_vms_join_a_standalone_istiod(world):
    site = guide.Site(world)
    api, web = site.vm("api-1"), site.vm("web-1", ipv6=False)
    application = site.application(api)
    for port in (22, *OTHER_PORTS):
        site.application(api, port)

    printed = site.run(site.control_plane, guide.START_CONTROL_PLANE)
    token = api.path("bundle/istio-token").read_text()
    for vm in (api, web):
        printed += site.run(vm, guide.JOIN)
    guide.until_answered(web, URL, 200)

    caller = json.loads(site.run(web, guide.CALL))["headers"]["x-forwarded-client-cert"]
    assert "By=spiffe://cluster.local/ns/shop/sa/api;" in caller
    assert caller.endswith("URI=spiffe://cluster.local/ns/shop/sa/web")
    assert open_ports(site, api) == [22]
    assert "ISTIO_INBOUND" in api.shell("ip6tables-save").stdout
    web.namespace.ip("address add fe80::77/64 dev eth0 nodad")
    web.namespace.listen(8080, "::")
    with pytest.raises(ConnectionRefusedError):
        dial(api.namespace, "fe80::77", 8080, uid=int(api.shell("id -u meshpass").stdout))
    assert token not in printed + "".join(program.log for program in world.programs)
    assert "Nothing fails." in web.shell("/opt/meshpass/bin/meshpass-agent doctor --unit").stdout
    as_nobody = "setpriv --reuid=65534 --regid=65534 --clear-groups"
    assert "denied" in api.shell(f"{as_nobody} ls /var/lib/meshpass", check=False).stderr
    bundle = "meshpass vm bundle api -n shop -o other --state-dir /var/lib/meshpass-istiod"
    script = f"COLUMNS=200 {as_nobody} /opt/meshpass/bin/{bundle}"
    assert "readable" in site.control_plane.shell(script, check=False).stderr

    api.flush_tables()
    assert open_ports(site, api) == [22, 8080, *OTHER_PORTS]
    api.systemd.after_other_firewall("netfilter-persistent", "ExecStartPost")
    assert open_ports(site, api) == [22]
    guide.until_answered(web, URL, 200)

    verify_only_operators_control_the_sidecar(api)
    verify_a_backup_restores_the_ca(site)
    verify_an_upgrade_keeps_the_machine_in_the_mesh(site, api, web)
    guide.verify_rejoins_with_no_token(api, web, URL)
    guide.verify_leaves_and_returns(application, web, URL)

    verify_it_joins_when_its_network_is_late(web)
    verify_closed_until_it_leaves(site, api)
