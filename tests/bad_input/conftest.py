import resource

import pytest

from tests.support.ports import free_port
from tests.support.world import open_world

# Far over what is needed, as threads' stacks count too. A runaway ends the daemon, and the test.
_CAPS = {resource.RLIMIT_DATA: 2 * 2**30, resource.RLIMIT_CPU: 300}


def capped(program):
    for kind, most in _CAPS.items():
        resource.prlimit(program.pid, kind, (most, most))
    return program


@pytest.fixture(scope="package")
def world():
    with open_world() as made:
        yield made


@pytest.fixture(scope="package")
def istiod(world):
    """It starts with fewer open files allowed than the tests' connections take."""
    made = world.istiod()
    made.command[:0] = ["/bin/sh", "-c", 'ulimit -S -n 64 && exec "$@"', "sh"]
    return capped(made.start()).ready()


@pytest.fixture(scope="package")
def agent(world, istiod):
    (resolv_conf := world.folder / "resolv.conf").write_text(f"nameserver 127.0.0.1:{free_port()}")
    made = world.agent(istiod, ISTIO_META_DNS_CAPTURE="true", MESHPASS_RESOLV_CONF=resolv_conf)
    made.dns_port = free_port()
    made.variables["DNS_PROXY_ADDR"] = f"127.0.0.1:{made.dns_port}"
    return capped(made.start()).serving()
