"""Through a real Envoy: what restricts and cannot be honoured opens nothing."""

import socket

import pytest

from tests.istiod.translate.authz.lab import (
    CHECKS,
    HTTP,
    OPEN,
    OTHER_HTTP,
    TCP,
    Call,
    operation,
    policy,
    source,
    when,
)
from tests.support.captured import CLOSED, LineServer, converse
from tests.support.extensions import invalid_filter, patch, waived, wasm_plugin
from tests.support.manifests import manifest
from tests.support.programs import run
from tests.support.waiting import until
from tests.support.web import fetch

pytestmark = pytest.mark.system


def outcomes(lab):
    return [lab.outcome(Call(port=port)) for port in (HTTP, OTHER_HTTP, TCP)]


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        (invalid_filter(patch(context="SIDECAR_INBOUND")), [403, 403, OPEN]),
        (
            invalid_filter(patch(), patch(apply_to="NETWORK_FILTER", listener={"portNumber": TCP})),
            [403, 403, CLOSED],
        ),
        (invalid_filter(patch(listener={"portNumber": OTHER_HTTP})), [200, 403, OPEN]),
        (wasm_plugin(type="NETWORK", match=[{"ports": [{"number": TCP}]}]), [200, 200, CLOSED]),
        (invalid_filter(patch(context="GATEWAY")), [200, 200, OPEN]),
        (policy("DENY", operation(methods=["POST, DELETE"])), [403, 403, CLOSED]),
    ],
    ids=["Lua", "a network filter too", "one port", "Wasm", "a gateway's", "a dead DENY"],
)
def test_what_cannot_be_honoured_denies(ours, item, expected):
    ours.enforce(item)

    assert outcomes(ours) == expected


def test_a_waiver_lasts_as_long_as_its_annotation(ours):
    ours.enforce()
    item = invalid_filter(patch())

    for version, expected in ((item, 403), (waived(item), 200), (item, 403)):
        ours.istiod.apply(version, name="filter.yaml")
        until(lambda expected=expected: ours.outcome(Call()) == expected)
    status = run("meshpass", "status", "--json", "--state-dir", ours.istiod.state)
    (ours.istiod.config / "filter.yaml").unlink()

    assert status.returncode == 3
    assert "EnvoyFilter shop/gate" in status.stdout


def test_envoy_agrees_that_these_values_never_match(ours):
    ours.enforce(
        policy(
            "ALLOW",
            operation(paths=["/a?b", "/caf\u00e9", "/a/*/b", "a*"]),
            operation(hosts=["*.example:*"]),
            source(principals=["cluster.local/ns/*/sa/web", "*/ns/shop/*"]),
            when("connection.sni", "API.mesh"),
            when("request.headers[x-tag]", "a "),
            operation(paths=["/open"]),
        )
    )
    headers = {"host": "a.example:80", "x-tag": "a "}
    calls = [
        Call(path=path, headers=headers, sni="API.mesh") for path in ("/a?b", "/a/x/b", "/open")
    ]
    with ours.connect(Call()) as connection:
        connection.sendall("GET /caf\u00e9 HTTP/1.1\r\nhost: a\r\n\r\n".encode())
        raw = connection.recv(12)

    assert [*map(ours.outcome, calls)] == [403, 403, 200]
    assert raw in (b"HTTP/1.1 400", b"HTTP/1.1 403")


def test_a_sidecar_with_a_typo_opens_no_egress_when_istiod_restarts(ours, shared_world):
    def reached():
        """An address that no service has, and a service."""
        with ours.server.call(socket.create_connection, (CHECKS, 80), 10) as connection:
            try:
                connection.sendall(b"GET / HTTP/1.1\r\nhost: checks.shop.mesh\r\n\r\n")
                is_served = connection.recv(12) == b"HTTP/1.1 200"
            except ConnectionError:
                is_served = False
        return converse(ours.server, ours.client.ipv4, 2222), is_served

    def apply(**spec):
        ours.istiod.apply(manifest("Sidecar", "default", **spec), name="sidecar.yaml")

    ours.enforce()
    shared_world.keep(ours.client.call(LineServer, "outsider", 2222))
    assert reached() == ("outsider", True)
    apply(outboundTrafficPolicy={"mode": "REGISTRY_ONLY"})
    until(lambda: reached() == (CLOSED, True))
    apply(outboundTraficPolicy={"mode": "REGISTRY_ONLY"})
    ours.istiod.wait_for_log("Sidecar shop/default.*last good")

    ours.istiod.stop()
    ours.start_istiod()

    until(lambda: reached() == (CLOSED, False))
    assert ours.outcome(Call()) == 200
    (ours.istiod.config / "sidecar.yaml").unlink()
    until(lambda: reached() == ("outsider", True))


def test_an_invalid_entry_for_tls_origination_sends_no_plain_text(ours):
    def status(host):
        return ours.server.call(lambda: fetch(80, address=CHECKS, headers={"host": host})).status

    port = {"name": "http", "number": 80, "protocol": "HTTP", "targetPort": 443}
    entry = manifest("ServiceEntry", "pay", hosts=["pay.example"], ports=[port], resolutoin="DNS")
    assert status("pay.example") == 200

    ours.istiod.apply(entry, name="entry.yaml")

    until(lambda: status("pay.example") == 503)
    assert status("other.example") == 200
