"""`meshpass status`, on a mesh with real Envoys."""

import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import termios
from contextlib import closing, suppress
from datetime import datetime
from types import SimpleNamespace

import pytest

from meshpass._internal.xds import type_urls
from meshpass_istiod.ca.keys.mesh_roots import id_of
from tests.istiod.authn.test_authentication import plug
from tests.istiod.translate.authz.issuers import LOGIN
from tests.istiod.translate.gateways import edge
from tests.support import manifests, pki, xds
from tests.support.calls import bearer
from tests.support.ports import free_port
from tests.support.programs import BIN, Program, run
from tests.support.waiting import until
from tests.support.world import Pair

pytestmark = pytest.mark.system  # these scenarios take long

LONG_NAME = "reviews-v1-7d9c6b5f48-x2k4p"
API = {"selector": {"matchLabels": {"app": "api"}}}


def status(istiod, *arguments):
    return run("meshpass", "status", *arguments, "--state-dir", istiod.state)


def facts(istiod, *arguments):
    return json.loads(status(istiod, *arguments, "--json").stdout)


def in_terminal(istiod, *arguments):
    """Of 80 columns."""
    reader, writer = pty.openpty()
    fcntl.ioctl(writer, termios.TIOCSWINSZ, struct.pack("4H", 50, 80, 0, 0))
    command = [BIN / "meshpass", "status", *arguments, "--state-dir", istiod.state]
    with subprocess.Popen(command, stdout=writer, env={}), os.fdopen(reader, "rb", 0) as screen:
        os.close(writer)
        shown = b""
        with suppress(OSError):  # which is how a terminal ends
            while chunk := screen.read(4096):
                shown += chunk
    return shown.decode().splitlines()


def destination(subset, weight):
    return {"destination": {"host": "api.shop.mesh", "subset": subset}, "weight": weight}


def rules(port):
    subsets = [{"name": "all", "labels": {"app": "api"}}, {"name": "v2", "labels": {"v": "2"}}]
    canary = {
        "match": [{"uri": {"prefix": "/new"}, "headers": {"user": {"exact": "ann"}}}],
        "route": [destination("v2", 80), destination("v3", 20)],
        "timeout": "2s",
    }
    hosts, usual = ["api.shop.mesh"], {"route": [destination("all", 100)]}
    callers = [{"from": [{"source": {"namespaces": ["shop"]}}]}]
    return [
        manifests.manifest("DestinationRule", "api", host=hosts[0], subsets=subsets),
        manifests.manifest("VirtualService", "api", hosts=hosts, http=[canary, usual]),
        manifests.manifest("VirtualService", "later", hosts=hosts, http=[usual]),
        manifests.manifest("AuthorizationPolicy", "callers", **API, rules=callers),
        manifests.manifest("AuthorizationPolicy", "other", "bank", action="DENY", rules=[{}]),
        manifests.manifest("RequestAuthentication", "login", **API, jwtRules=[LOGIN.rule()]),
        edge.gateway(edge.server(port, "HTTP", "shop.example")),
        edge.bound(
            "door", "shop.example", http=[edge.to("api"), edge.to("gone")], tcp=[edge.to("api")]
        ),
    ]


@pytest.fixture(scope="module")
def mesh(shared_world):
    istiod = shared_world.istiod().start().ready()
    pair, port = Pair(shared_world, istiod), free_port()
    istiod.apply(*rules(port), name="rules.yaml")
    gateway = edge.gateway_agent(shared_world, istiod).start()
    alone = shared_world.agent(istiod, account="reviews", POD_NAME=LONG_NAME, SECRET_TTL="2h")
    alone.start()
    pair.start()
    gateway.ready()
    until(lambda: "4 proxies at 1 istiod, none out of sync" in status(istiod).stdout)
    return SimpleNamespace(istiod=istiod, pair=pair, alone=alone.ready(), port=port)


def test_every_proxy_is_listed_with_its_certificate_trust_bundle_and_sync(mesh):
    leaf, *_ = pki.certificates_in(xds.chain_pem(mesh.alone.sds("default").wait_for("default")))
    root = id_of(*pki.certificates_in(mesh.istiod.root_pem))

    found, text = facts(mesh.istiod), status(mesh.istiod)

    api, gateway, alone, web = found["proxies"]
    assert [item["kind"] for item in found["proxies"]] == ["sidecar", "gateway", "agent", "sidecar"]
    assert (web["name"], web["identity"]) == ("web.shop", pki.WEB)
    assert [item["roots"] for item in found["proxies"]] == [[root]] * 4
    error = datetime.fromisoformat(alone["expiry"]) - leaf.not_valid_after_utc
    assert abs(error.total_seconds()) <= 1
    assert gateway["sync"] == {name: {"state": "synced"} for name in gateway["sync"]}
    assert gateway["sync"].keys() == {"cds", "eds", "lds", "rds", "ecds"}
    assert (found["healthy"], text.returncode, api["detail"]) == (True, 0, None)
    assert re.search(
        rf"^web.shop +23h5\dm +{root[:6]} +(ok +){{4}}- +(1|all) +{pki.WEB}$", text.stdout, re.M
    )


def test_it_fits_a_terminal_of_80_columns(mesh):
    listing, detail = in_terminal(mesh.istiod), in_terminal(mesh.istiod, "web")

    assert listing[listing.index(pki.WEB) + 1].startswith(" web.shop ")
    assert max(map(len, listing + detail)) <= 80


def test_a_callers_detail_has_its_routes_and_what_is_wrong_with_them(mesh):
    detail = facts(mesh.istiod, "web.shop")["proxies"][0]["detail"]

    assert detail["scope"][0]["resource"] == "Sidecar shop/web"
    assert detail["routes"][0] == {
        "subject": "api.shop.mesh",
        "resource": "VirtualService shop/api",
        "lines": [
            "path starts with /new and header user is ann ->"
            " api.shop.mesh subset v2 weight 80 (NO READY ENDPOINT),"
            " api.shop.mesh subset v3 weight 20 (NO SUCH SUBSET), timeout 2s",
            "every request -> api.shop.mesh subset all (1 ready)",
        ],
    }
    assert "go by VirtualService shop/api, and not by these" in detail["routes"][1]["lines"][-1]
    assert [item["resource"] for item in detail["destinations"]] == ["DestinationRule shop/api"]
    assert (detail["policies"], detail["has_record"]) == ([], False)


def test_a_servers_detail_has_its_ports_and_policies(mesh):
    text = status(mesh.istiod, "api").stdout

    assert f"{mesh.pair.ingress}: mutual TLS is STRICT\n" in text
    assert re.findall(r"by (\w*(?:Auth)\w* \S+)", text) == [
        "PeerAuthentication shop/default",
        "RequestAuthentication shop/login",
        "AuthorizationPolicy shop/callers",
    ]
    assert re.search(r"policy +ALLOW\n.*\n +- from \S*namespace shop\n", text)


def test_a_gateways_detail_has_its_servers(mesh):
    detail = facts(mesh.istiod, "edge")["proxies"][0]["detail"]

    [server], [route] = detail["ports"], detail["routes"]
    assert server["subject"] == f"{mesh.port}: HTTP for shop.example"
    assert (server["resource"], route["resource"]) == (
        "Gateway shop/edge",
        "VirtualService shop/door",
    )
    assert route["lines"][1:] == ["every request -> gone.shop.mesh (NO SUCH SERVICE)"]


def test_an_unknown_name_and_an_absent_istiod_cannot_be_asked(mesh, tmp_path):
    unknown = status(mesh.istiod, "nobody")
    absent = run("meshpass", "status", "--state-dir", tmp_path)

    assert (unknown.returncode, absent.returncode) == (1, 1)
    assert "no proxy named nobody is connected" in unknown.stderr
    assert "no istiod is running" in absent.stderr


def test_a_real_rejection_and_the_configurations_errors_come_and_go_under_watch(world, istiod):
    taken = world.application().port
    command = [BIN / "meshpass", "status", "--watch", "--json", "--state-dir", istiod.state]
    watch = world.keep(Program(world.new_folder("watch"), command)).start()
    edge.gateway_agent(world, istiod).start().ready()

    def latest(condition):
        def observe():
            lines = watch.log.split("\n")[:-1]
            return lines and condition(last := json.loads(lines[-1])) and last

        return watch.until(observe)

    missing = edge.server(free_port(), "HTTPS", "*", mode="SIMPLE", credentialName="lost")
    ignored = edge.server(taken, "HTTP", "*") | {"defaultEndpoint": "127.0.0.1:1"}
    istiod.apply(edge.gateway(ignored, missing), manifests.mtls("STRIKT"))

    found = latest(lambda now: len(now["errors"]) == 2 and "rejected" in json.dumps(now["proxies"]))
    assert "Address already in use" in found["proxies"][0]["sync"]["lds"]["reason"]
    assert re.search(
        r"mesh.yaml:\d+: PeerAuthentication shop/default: spec.mtls", found["errors"][0]
    )
    assert "credentials/shop/edge/lost does not exist" in found["errors"][1]
    latest(lambda now: now["proxies"][0]["sync"].get("sds") == {"state": "not sent"})
    assert "defaultEndpoint: not supported" in found["warnings"][0]
    text = status(istiod)
    assert (text.returncode, found["healthy"]) == (3, False)
    assert re.search(r"NACK.*\n\nrejected +edge.shop: LDS: .*already in use", text.stdout)

    istiod.apply(edge.gateway(edge.server(free_port(), "HTTP", "*")))
    latest(lambda now: now["healthy"] and not now["warnings"])
    istiod.stop()
    latest(lambda now: "no istiod is running" in str(now["errors"]))


def test_what_a_proxy_says_stays_text(istiod):
    node = xds.node("sidecar~127.0.0.1~a\x1b[2J\nb.shop~shop.svc.cluster.local")
    stream = xds.Stream(istiod.channel(), headers=bearer(istiod.token()), as_node=node)
    with closing(stream):
        for type_url in (type_urls.CLUSTER, type_urls.LISTENER):
            stream.subscribe(type_url)
        stream.answer(stream.receive(ack=False), "no\x1b]0;x\x07\nerror     forged" + "!" * 9000)
        istiod.wait_for_log("rejected")

        listing, detail = (status(istiod, *name).stdout for name in ([], ["a\x1b[2J\nb"]))

    assert re.search(r"^a\\x1b\[2J\\nb.shop +\? +\? +NACK wait", listing, re.M)
    for text in (listing, detail):
        assert r"CDS: no\x1b]0;x\x07\nerror     forged!" in text
        assert text.replace("\n", "").isprintable()
        assert len(text) < 2500


def test_an_issuer_of_ones_own_and_a_file_that_stops_the_start_are_shown(world):
    istiod = world.istiod()
    plug(istiod, pki.Authority())
    world.agent(istiod.start().ready(), SECRET_TTL="2h").start().ready()
    until(lambda: re.search(r"web.shop +(1h5\dm|2h) ", status(istiod).stdout))
    istiod.stop()
    (istiod.config / "half.yaml").write_text("kind: [")

    istiod.start().wait_for_log("serving on", count=2)

    result = status(istiod)
    assert result.returncode == 3
    assert re.search(r"error +\S+half.yaml:\d: not valid YAML", result.stdout)
