"""What other users and other hosts can get from an agent."""

import errno
import socket
import subprocess
import sys
import threading
from contextlib import nullcontext, suppress

import pytest
from envoy.extensions.transport_sockets.tls.v3.secret_pb2 import Secret
from envoy.service.discovery.v3.discovery_pb2 import DiscoveryRequest, DiscoveryResponse

from meshpass._internal.sidecar import paths
from meshpass._internal.xds.variants import SDS_SERVICE, VARIANTS
from meshpass_istiod.config.sidecar import Ingress, SidecarPort
from tests.agent.doctor.rig import doctor
from tests.support import needs, pki, xds
from tests.support.namespaces import Network
from tests.support.waiting import PATIENCE
from tests.support.web import fetch

IN_A_POD = {"KUBERNETES_SERVICE_HOST": "127.0.0.1"}
GROUP, STRANGER = 4242, 4243

# It becomes the user and connects, and hands the connection back over its standard input.
CONNECT_AS = """
import os, socket, sys
os.setgroups([]); os.setgid(int(sys.argv[2])); os.setuid(int(sys.argv[2]))
connection = socket.socket(socket.AF_UNIX)
if status := connection.connect_ex(sys.argv[1]):
    sys.exit(status)
socket.send_fds(socket.socket(fileno=0), [b"."], [connection.fileno()])
"""


def connect_as(user, path):
    """None if the socket's or a folder's mode refuses that user, whose group has its number."""
    needs.root("act as other users")
    ours, theirs = socket.socketpair()
    with ours, theirs:
        command = [sys.executable, "-IS", "-c", CONNECT_AS, path, str(user)]
        if (status := subprocess.call(command, stdin=theirs)) == errno.EACCES:
            return None
        assert status == 0
        return socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])


def may_connect(user, path):
    with connect_as(user, path) or nullcontext() as connection:
        return connection is not None


def socket_for(world, user, path):
    """A socket for one connection, which reaches `path` as that user's."""
    far = world.keep(connect_as(user, path))
    name = world.folder / f"as-{far.fileno()}"
    listener = world.keep(socket.create_server(str(name), family=socket.AF_UNIX))

    def copy(source, target):
        with suppress(OSError):
            while chunk := source.recv(65536):
                target.sendall(chunk)

    def carry():
        with listener.accept()[0] as near:
            threading.Thread(target=copy, args=[far, near], daemon=True).start()
            copy(near, far)

    threading.Thread(target=carry, daemon=True).start()
    return name


@pytest.fixture
def reachable(world, fake):
    """Starts an agent whose working directory every user may enter."""

    def start(umask="022", **variables):
        agent = world.agent(fake, **variables)
        for folder in (world.folder, *agent.socket.parents[1:5]):
            folder.chmod(0o755)
        agent.command[:0] = ["sh", "-c", f'umask {umask} && exec "$@"', "sh"]
        return agent.start().ready()

    return start


@pytest.mark.system
def test_outside_a_pod_the_sockets_are_the_owners(reachable):
    agent = reachable()

    assert may_connect(0, agent.socket)
    assert not may_connect(STRANGER, agent.socket)
    assert not may_connect(STRANGER, agent.xds_socket)


@pytest.mark.system
@pytest.mark.cold_start
def test_naming_a_group_is_enough_whatever_the_umask(reachable):
    needs.root("give sockets to a group")
    agent = reachable("077", MESHPASS_SOCKET_GROUP=GROUP)

    for path in (agent.socket, agent.xds_socket):
        assert (may_connect(GROUP, path), may_connect(STRANGER, path)) == (True, False)

    agent.folder.chmod(0o700)
    assert doctor(agent).said("warn", "sockets") == (
        f"the mode of {agent.folder} keeps MESHPASS_SOCKET_GROUP from the sockets"
    )


@pytest.mark.system
@pytest.mark.parametrize(
    "variables", [IN_A_POD, {"MESHPASS_SOCKET_GROUP": GROUP}], ids=["pod", "group"]
)
def test_other_users_get_the_identity_and_no_file(world, reachable, variables):
    needs.root("act as other users")
    agent = reachable(**variables)
    folder = pki.Authority().leaf().write(agent.folder / "other")
    files = [f"file-cert:{folder}/cert-chain.pem~{folder}/key.pem", "file-root:system"]
    own = agent.sds(*files)
    assert all(own.wait_for(name) for name in files)  # So the agent has them loaded.

    for variant in VARIANTS:
        path = socket_for(world, GROUP, agent.socket)
        stream = agent.sds("*", *files, "default", "ROOTCA", variant=variant, socket=path)
        assert set(stream.secrets()) == {"default", "ROOTCA"}
    with xds.socket_channel(socket_for(world, GROUP, agent.socket)) as channel:
        request = DiscoveryRequest(resource_names=[*files, "default"]).SerializeToString()
        reply = channel.unary_unary(f"/{SDS_SERVICE}/FetchSecrets")(request, timeout=PATIENCE)

    fetched = xds.unpack(DiscoveryResponse.FromString(reply), Secret)
    assert [secret.name for secret in fetched] == ["default"]
    agent.wait_for_log("refused the secret 'file-cert:")
    behind = [path for path in agent.socket.parent.glob(".*/**/*") if path.is_socket()]
    assert [may_connect(GROUP, path) for path in behind] == [False, False]


@pytest.mark.system
def test_a_link_in_the_shared_volume_leads_no_other_user_to_the_files(world, reachable):
    agent = reachable(**IN_A_POD)
    # Any user may do this in a pod's emptyDir, which has mode 0777.
    folder = agent.socket.with_name(".backends")
    moved = folder.rename(folder.with_name("moved"))
    folder.mkdir()
    (folder / "others").symlink_to(moved / "own")

    with connect_as(STRANGER, agent.socket) as connection:
        connection.settimeout(PATIENCE)
        assert connection.recv(1) == b""  # A gRPC server would send its settings.
    agent.wait_for_log("has been replaced")


def test_no_sidecar_resource_can_lead_callers_to_the_agents_sockets(world):
    agent = world.agent(world.istiod().start().ready(), envoy=True).start().ready()
    sockets = [path for path in agent.folder.rglob("*") if path.is_socket()]
    assert {agent.socket, agent.xds_socket} < set(sockets)

    def ingress(path):
        return Ingress(port=SidecarPort(80), default_endpoint=f"unix://{path}")

    for path in [paths.FILES_SOCKET, *(path.relative_to(agent.folder) for path in sockets)]:
        for folder in ("/", "/var/lib/meshpass/", "/proc/self/cwd/./"):
            with pytest.raises(ValueError, match="one of the proxy's own sockets"):
                ingress(f"{folder}{path}")
    assert ingress("/var/run/app/socket").application() == "/var/run/app/socket"


@pytest.mark.system
@pytest.mark.parametrize(
    ("kind", "variables", "expected"),
    [
        ("sidecar", {}, set()),
        ("router", {}, {"readiness"}),
        ("sidecar", IN_A_POD, {"status", "metrics", "readiness"}),
        ("sidecar", {"MESHPASS_STATUS_HOST": "0.0.0.0"}, {"status", "metrics", "readiness"}),
    ],
    ids=["sidecar", "gateway", "pod", "scraped"],
)
def test_which_ports_another_host_reaches(world, kind, variables, expected):
    network = world.keep(Network())
    host, istiod = network.pod(), world.istiod()
    istiod.command[:0] = host.prefix()
    istiod.start().until(lambda: host.call(istiod.readiness).status == 200)
    variables = {"MESHPASS_STATUS_HOST": None, "INSTANCE_IP": host.ipv4, **variables}
    agent = world.agent(istiod, envoy=True, ISTIO_META_ENABLE_DNS_SERVER="true", **variables)
    agent.command = [*host.prefix(), *agent.command[:-1], kind]
    agent.start().until(lambda: host.call(fetch, agent.health_port, "/healthz/ready").status == 200)
    ports = {
        "status": agent.proxy_config["statusPort"],
        "admin": agent.proxy_config["proxyAdminPort"],
        "metrics": agent.metrics_port,
        "readiness": agent.health_port,
        "dns": 15053,
    }

    def open_ports(caller, address):
        return {
            name
            for name, port in ports.items()
            if not caller.open_socket().connect_ex((address, port))
        }

    assert open_ports(network.hub, host.ipv4) == expected
    assert open_ports(host, "127.0.0.1") == set(ports)
