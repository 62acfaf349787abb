"""The agent loads the system's OpenSSL only when it needs it."""

import json
from pathlib import Path

import pytest

from tests.agent.status.parts import untrusted_tls
from tests.support import pki

pytestmark = pytest.mark.cold_start


def has_openssl(program):
    maps = Path(f"/proc/{program.pid}/maps").read_text()
    return "/_ssl." in maps or "/_hashlib." in maps


def test_the_first_https_probe_loads_openssl(world, shared_istiod):
    ports = {
        "secure": world.application(tls=untrusted_tls(world.folder)).port,
        "plain": world.application().port,
    }
    probes = {
        f"/app-health/{name}/readyz": {
            "httpGet": {"port": port, "scheme": "HTTPS"},
            "timeoutSeconds": 10,
        }
        for name, port in ports.items()
    }
    agent = world.agent(shared_istiod, envoy=True, ISTIO_KUBE_APP_PROBERS=json.dumps(probes))
    agent.start().ready().metrics()
    assert not has_openssl(agent)

    assert agent.status("/app-health/secure/readyz").status == 200
    assert agent.status("/app-health/plain/readyz").status == 500
    assert has_openssl(agent)


def test_an_unusual_ca_loads_openssl(world):
    authority = pki.Authority(pki.Authority(), critical=False)

    assert has_openssl(world.agent(world.fake(authority)).start().ready())
