"""Three istiods behind a balancer, under traffic through real Envoys."""

import signal
import threading
from contextlib import closing, suppress

import grpc
import pytest

from meshpass._internal.xds import type_urls
from tests.support import xds
from tests.support.balancer import Balancer
from tests.support.cluster import core
from tests.support.manifests import manifest
from tests.support.waiting import until
from tests.support.web import traffic
from tests.support.world import Pair

pytestmark = pytest.mark.system

FLAGS = ("--keepaliveMaxServerConnectionAge=30m", "--shutdownDuration=3s")
CROWD = 18


class Crowd:
    """Proxies that do nothing but stay connected."""

    def __init__(self, balancer):
        self._balancer, self._token = balancer, balancer.token("shop", "crowd")
        self._streams, self._closed = {}, threading.Event()
        self._threads = [threading.Thread(target=self._stay, args=[n]) for n in range(CROWD)]
        for thread in self._threads:
            thread.start()

    def close(self):
        self._closed.set()
        for number, thread in enumerate(self._threads):
            while thread.is_alive():
                if number in self._streams:
                    self._streams[number].close()
                thread.join(0.05)

    def _stay(self, number):
        credentials = grpc.ssl_channel_credentials(self._balancer.root_pem)
        while not self._closed.wait(0.05):
            channel = grpc.secure_channel(self._balancer.address, credentials, xds.UNLIMITED)
            headers = [("authorization", f"Bearer {self._token}")]
            stream = self._streams[number] = xds.Stream(channel, headers=headers, reading=False)
            stream.subscribe(type_urls.CLUSTER)
            with closing(stream), suppress(grpc.RpcError):
                for _ in stream.call:
                    pass


def proxies_at(replica):
    return sum(count for name, count in replica.metrics().items() if name.startswith("pilot_xds{"))


def serial_in_envoy(agent):
    certificates = agent.admin("/certs").json["certificates"]
    return {leaf["serial_number"] for item in certificates for leaf in item["cert_chain"]}


class Deployment:
    """Each replica has a pod, which goes when it is killed."""

    def __init__(self, mesh):
        self._mesh = mesh
        variables = {"MESHPASS_LEASE_DURATION": "2s", "MESHPASS_SPREAD_INTERVAL": "500ms"}
        self.replicas = [mesh.istiod(POD_NAME=f"istiod-{n}", **variables) for n in range(3)]
        for replica in self.replicas:
            replica.command += [*FLAGS, f"--configDir={self.replicas[0].config}"]
            self.start(replica)

    def start(self, replica):
        name = replica.start().variables["POD_NAME"]
        address = f"10.1.0.{self.replicas.index(replica) + 1}"
        self._mesh.cluster.create_pod(self._mesh.namespace, name, "istiod", address)

    def kill(self, replica):
        replica.kill()
        self._mesh.cluster.delete(core("Pod", replica.variables["POD_NAME"], self._mesh.namespace))

    @property
    def live(self):
        return [replica for replica in self.replicas if replica.is_running]

    def leader(self):
        """Waits for one that is alive."""
        return until(lambda: next((it for it in self.live if it.address == self._mesh.leader()), 0))


def test_any_replica_may_die_or_drain_and_no_request_or_renewal_fails(world, mesh):
    istiod = Deployment(mesh)
    balancer = world.keep(Balancer([replica.ready() for replica in istiod.replicas]))
    balancer.apply = istiod.replicas[0].apply
    # Through a TCP port each request has a handshake of its own. Renewals come each half second.
    pair = Pair(world, balancer, "TCP", SECRET_TTL="10s", SECRET_GRACE_PERIOD_RATIO=1)
    agents = (pair.client, pair.server)
    world.keep(Crowd(balancer))
    pair.start()

    def until_all_are_back():
        until(lambda: sum(map(proxies_at, istiod.live)) == CROWD + 2, "every proxy to be connected")
        for agent, before in [(agent, serial_in_envoy(agent)) for agent in agents]:
            agent.until(lambda: serial_in_envoy(agent) != before, "a renewal")  # noqa: B023

    with traffic(lambda: pair.call().status) as results:
        first = istiod.leader()
        balancer.is_probing = False  # as until Kubernetes notices
        istiod.kill(first)
        until_all_are_back()
        balancer.is_probing = True
        heir = istiod.leader()

        istiod.start(first)
        first.ready().until(lambda: proxies_at(first) >= 4, "proxies to spread", within=60)

        istiod.kill(next(replica for replica in istiod.live if replica not in (first, heir)))
        until_all_are_back()

        istiod.leader().send_signal(signal.SIGTERM)
        [last] = until(lambda: len(istiod.live) == 1 and istiod.live, "the drain to end")
        assert istiod.leader() is last
        until_all_are_back()

    assert set(results) == {200}
    pair.istiod.apply(*pair.objects, manifest("AuthorizationPolicy", "nobody"))
    until(lambda: pair.call().status != 200, "a new policy to arrive")
    last.kill()  # rather than wait for its drain
