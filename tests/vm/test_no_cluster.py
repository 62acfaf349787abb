"""The guide's first path, as it is written."""

import json

from tests.vm import guide

URL = "http://api.shop.internal/"


def test_two_machines_join_a_standalone_istiod(world):
    site = guide.Site(world)
    api, web = site.machine("api-1"), site.machine("web-1", ipv6=False)
    application = site.application(api)

    printed = site.run(site.control_plane, guide.START_CONTROL_PLANE)
    token = api.path("bundle/istio-token").read_text()
    for machine in (api, web):
        printed += site.run(machine, guide.JOIN)
    guide.until_answered(web, URL, 200)

    caller = json.loads(site.run(web, guide.CALL))["headers"]["x-forwarded-client-cert"]
    assert "By=spiffe://cluster.local/ns/shop/sa/api;" in caller
    assert caller.endswith("URI=spiffe://cluster.local/ns/shop/sa/web")
    assert guide.plain_text_status(site.control_plane, api) == 0
    assert "ISTIO_INBOUND" in api.shell("ip6tables-save").stdout
    assert token not in printed + "".join(program.log for program in world.programs)
    assert "Nothing fails." in web.shell("/opt/meshpass/bin/meshpass-agent doctor --unit").stdout
    as_nobody = "setpriv --reuid=65534 --regid=65534 --clear-groups"
    assert "denied" in api.shell(f"{as_nobody} ls /var/lib/meshpass", check=False).stderr
    bundle = "meshpass vm bundle api -n shop -o other --state-dir /var/lib/meshpass-istiod"
    script = f"COLUMNS=200 {as_nobody} /opt/meshpass/bin/{bundle}"
    assert "readable" in site.control_plane.shell(script, check=False).stderr

    guide.verify_rejoins_with_no_token(api, web, URL)
    guide.verify_leaves_and_returns(application, web, URL)

    api.systemd.units["meshpass-agent"].main.kill()
    assert guide.plain_text_status(site.control_plane, api) == 0
    api.path("/etc/meshpass/sidecar.env").write_text("ISTIO_LOCAL_EXCLUDE_PORTS=22,8080\n")
    site.run(api, "systemctl reload meshpass-capture\n")
    assert guide.plain_text_status(site.control_plane, api) == 200
    site.run(api, "systemctl stop meshpass-agent\n")
    assert "ISTIO" not in api.shell("iptables-save; ip6tables-save").stdout
