"""One resource that Envoy rejects keeps no other from it, and opens nothing."""

import random

import pytest
from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.endpoint.v3.endpoint_pb2 import ClusterLoadAssignment
from envoy.config.listener.v3.listener_pb2 import Listener

from meshpass._internal.addresses import Address
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.table import Table
from meshpass._internal.xds.type_urls import CLUSTER, ENDPOINTS, LISTENER
from meshpass._internal.xds.variants import DELTA, SOTW, VARIANTS
from meshpass_istiod.xds.generators.listeners import filters
from meshpass_istiod.xds.server.isolation import subscription_for
from tests.support import xds

each_variant = pytest.mark.parametrize("variant", VARIANTS, ids=lambda item: item.name)
each_type = pytest.mark.parametrize("type_url", [CLUSTER, ENDPOINTS], ids=["listed", "named"])
NAMES = [f"r{number:03}" for number in range(128)]


class Client:
    """Drops a whole response for an `undecodable` resource, and only the cluster if it is `bad`."""

    def __init__(self, variant, type_url, names=NAMES, held=()):
        self.server = subscription_for(variant, type_url, "web.shop")
        self.held, self.history, self.in_flight = dict(held), [], []
        self._variant, self._type_url, self._table = variant, type_url, Table({})
        self._names = {"resource_names": names} if type_url == ENDPOINTS else {}
        if variant is DELTA:
            self._send(resource_names_subscribe=self._names.pop("resource_names", ()))
        else:
            self._send(version_info="earlier" if held else "")

    def publish(self, contents):
        self._table = Table({name: self._resource(name, text) for name, text in contents.items()})
        self._push()
        return self

    def settle(self):
        count = 0
        while self.in_flight:
            self.read()
            count += 1
            assert count < 400, "the two sides never fall silent"
        return count

    def read(self):
        response = self.in_flight.pop(0)
        arrived = dict(map(self._content, xds.bodies(response)))
        bad = [name for name, text in arrived.items() if text.startswith("bad")]
        fault = next((f'in name: "{n}"' for n, x in arrived.items() if "undecodable" in x), None)
        if bad and not fault and self._type_url == ENDPOINTS:
            fault = "malformed IP address"
        if not fault:
            gone = set(getattr(response, "removed_resources", ()))
            if self._variant is SOTW and self._type_url == CLUSTER:
                gone = self.held.keys() - arrived.keys()
            self.held |= {name: text for name, text in arrived.items() if name not in bad}
            self.held = {name: text for name, text in self.held.items() if name not in gone}
            self.history.append(dict(self.held))
            fault = bad and "Error adding/updating cluster(s) " + ": no, ".join(bad) + ": no"
        self._send(
            response_nonce=response.nonce, error_detail={"message": fault} if fault else None
        )
        self._push()

    def _send(self, **fields):
        self.server.receive(self._variant.request(type_url=self._type_url, **self._names, **fields))

    def _push(self):
        if response := self.server.respond(self._table):
            self.in_flight.append(self._variant.parse_response(response.payload))

    def _resource(self, name, text):
        if self._type_url == CLUSTER:
            return Resource(name, Cluster(name=name, alt_stat_name=text))
        endpoints = [{"locality": {"zone": text}}]
        return Resource(name, ClusterLoadAssignment(cluster_name=name, endpoints=endpoints))

    def _content(self, body):
        if self._type_url == CLUSTER:
            cluster = Cluster.FromString(body.value)
            return cluster.name, cluster.alt_stat_name
        assignment = ClusterLoadAssignment.FromString(body.value)
        return assignment.cluster_name, assignment.endpoints[0].locality.zone


@each_variant
@each_type
@pytest.mark.parametrize("fault", ["bad", "undecodable"])
def test_the_others_arrive_and_the_culprit_is_named(variant, type_url, fault):
    first, second = dict.fromkeys(NAMES, "1"), dict.fromkeys(NAMES, "2")
    client = Client(variant, type_url).publish(first)
    client.settle()

    responses = client.publish(second | {"r077": fault}).settle()

    assert client.held == second | {"r077": "1"}
    assert responses <= 15
    assert all(held.keys() == first.keys() for held in client.history), "something was deleted"
    assert "r077" in client.server.rejection
    assert client.publish(second | {"r077": fault}).settle() == 0
    client.publish(second).settle()
    assert (client.held, client.server.is_accepted) == (second, True)


@each_variant
@each_type
@pytest.mark.parametrize("seed", range(25))
def test_any_history_ends_with_every_good_resource(variant, type_url, seed):
    rng, names = random.Random(seed), NAMES[:6]
    client, contents = Client(variant, type_url, names), {}
    for edition in range(30):
        for name in rng.sample(names, rng.randrange(1, 5)):
            contents[name] = f"{rng.choice(['bad', 'undecodable', *['good'] * 4])} {edition}"
        if type_url == CLUSTER:
            contents.pop(rng.choice(names), None)
        client.publish(contents)
        for _ in range(min(rng.randrange(4), len(client.in_flight))):
            client.read()
        if edition % 5 == 4:
            client.settle()
            good = {name: text for name, text in contents.items() if text.startswith("good")}
            assert good.items() <= client.held.items()
            assert client.held.keys() <= contents.keys()
            assert (client.server.rejection is None) == (good == contents)
    for name in names:
        editions = [int(held[name].split()[1]) for held in client.history if name in held]
        assert editions == sorted(editions), "a resource went back to an older version"


def test_a_list_for_an_envoy_that_reconnected_deletes_no_good_cluster():
    old, new = dict.fromkeys(NAMES, "1"), dict.fromkeys(NAMES, "2")
    client = Client(SOTW, CLUSTER, held=old)

    client.publish(new | {"r077": "undecodable"}).settle()

    del new["r077"]
    assert client.history == [new]


@each_variant
@pytest.mark.parametrize("culprit", ["10.96.0.1_5432", "virtualInbound"])
def test_a_new_envoy_passes_nothing_by_a_listener_that_it_rejects(variant, culprit):
    def listener(name, is_bound):
        chains = [{"filters": [filters.tcp_proxy("secured")]}]
        bind = Address("10.96.0.1", 5432)
        return filters.listener(name, [bind], is_bound=is_bound, filter_chains=chains)

    names = ("10.96.0.1_5432", "10.96.0.2_5432", "virtualInbound", "virtualOutbound")
    table = Table({name: listener(name, name.startswith("virtual")) for name in names})
    server, held = subscription_for(variant, LISTENER, "web.shop"), {}
    server.receive(variant.request(type_url=LISTENER))

    while due := server.respond(table):
        response = variant.parse_response(due.payload)
        answer = variant.request(type_url=LISTENER, response_nonce=response.nonce)
        if table.resources[culprit].body in xds.bodies(response):
            answer.error_detail.message = "it cannot be decoded"
        else:
            held |= {item.name: item for item in xds.unpack(response, Listener)}
            assert culprit in held or "virtualOutbound" not in held
        server.receive(answer)

    assert server.rejection == f"{culprit}: it cannot be decoded"
    if culprit == "virtualInbound":
        assert not held, "the pod would be ready"
    else:
        assert sorted(held) == sorted(names)
        assert [len(chain.filters) for chain in held[culprit].filter_chains] == [0]
