"""The kubelet's variables for a Service are not settings."""

import pytest

from meshpass._internal.service_links import without_service_links
from meshpass_agent.capture.options import CaptureOptions


def links(*services, address="10.96.0.7"):
    """Every variable that the kubelet sets for Services with one port, named web."""
    url = f"tcp://[{address}]:80" if ":" in address else f"tcp://{address}:80"
    suffixes = {"SERVICE_HOST": address, "SERVICE_PORT": "80", "SERVICE_PORT_WEB": "80"}
    suffixes |= {"PORT": url, "PORT_80_TCP": url, "PORT_80_TCP_ADDR": address}
    suffixes |= {"PORT_80_TCP_PROTO": "tcp", "PORT_80_TCP_PORT": "80"}
    return {f"{name}_{suffix}": value for name in services for suffix, value in suffixes.items()}


@pytest.mark.parametrize("address", ["10.96.0.7", "fd00::7"])
def test_only_the_links_are_left_out(address):
    own = links("KUBERNETES") | {
        "ENVOY_STATUS_PORT": "15022",  # the pod's own value replaces the link
        "ENVOY_STATUS_PORT_ENABLE_PROXY_PROTOCOL": "true",
        "ENVOY_PROMETHEUS_PORT": "tcp://10.0.0.1:80",  # no Service has this name, so it is a fault
        "ISTIO_META_DB_SERVICE_HOST": "db",
    }
    given = links("ENVOY_STATUS", "A_SERVICE", "A_PORT_80_TCP", address=address) | own

    assert without_service_links(given) == own


def test_capture_does_not_take_a_link_for_its_port():
    options = CaptureOptions([], links("INBOUND_CAPTURE", "IPTABLES_PROBE"))

    assert vars(options) == vars(CaptureOptions([], {}))


def test_both_programs_start_beside_services_named_like_their_settings(world, fake):
    given = links(
        *("ENVOY_PROMETHEUS", "ENVOY_SECURE_METRICS", "ISTIO_METAJSON_A", "ISTIO_INGRESSGATEWAY")
    )
    given["PILOT_ENABLE_QIUC"] = "true"

    for program in (world.agent(fake, **given), world.istiod(**given)):
        log = program.start().ready().log

        assert "PILOT_ENABLE_QIUC is not a known variable" in log
        assert "_SERVICE_" not in log
