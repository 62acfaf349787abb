"""The names that discovery gives the agent's DNS proxy."""

import dns.message
import dns.query
import pytest

from meshpass._proto.name_table_pb2 import NameTable
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.config.resources import Config
from meshpass_istiod.config.sidecar import Sidecar
from meshpass_istiod.model.services import Endpoint, Service
from meshpass_istiod.translate.name_table import name_table
from meshpass_istiod.translate.rules import Rules
from meshpass_istiod.translate.service_directory import ServiceDirectory
from meshpass_istiod.translate.sidecar_scope import ScopeKey, SidecarScope
from tests.support import manifests
from tests.support.ports import free_port
from tests.support.programs import save

SUFFIX = ".shop.svc.cluster.local"


def kubernetes(name, *addresses, **fields):
    return Service("shop", name + SUFFIX, (), addresses, short_name=name, **fields)


def table_for(*services):
    rules = Rules(Config([]), MeshConfig(), "cluster.local")
    scope = SidecarScope(
        ScopeKey("shop", (), True, (4,)), Sidecar(), rules, ServiceDirectory(services)
    )
    return NameTable.FromString(name_table(scope).body.value).table


def addresses_in(table):
    return {host.removesuffix(SUFFIX): list(entry.ips) for host, entry in table.items()}


def test_a_kubernetes_service_has_short_forms_and_beats_a_service_entry():
    rival = Service("shop", "api" + SUFFIX, (), ("10.0.0.9",))
    outside = Service("shop", "db.example", (), ("10.0.0.2/32", "10.1.0.0/16"))

    table = table_for(rival, kubernetes("api", "10.0.0.1", "fd00::1"), outside)

    assert addresses_in(table) == {"api": ["10.0.0.1", "fd00::1"], "db.example": ["10.0.0.2"]}
    entry = table["api" + SUFFIX]
    assert (entry.registry, entry.shortname, entry.namespace) == ("Kubernetes", "api", "shop")
    assert not table["db.example"].shortname


def test_a_headless_service_lists_its_ready_members_and_names_each():
    members = (
        Endpoint(80, "10.0.0.1", 80, hostname="db-0"),
        Endpoint(81, "10.0.0.1", 81, hostname="db-0"),
        Endpoint(80, "10.0.0.2", 80),
        Endpoint(80, "10.0.0.3", 80, hostname="db-2", is_healthy=False),
    )

    table = table_for(kubernetes("db", resolution="NONE", members=members))

    assert addresses_in(table) == {"db": ["10.0.0.1", "10.0.0.2"], "db-0.db": ["10.0.0.1"]}
    assert table["db-0.db" + SUFFIX].shortname == "db-0.db"


def test_an_alias_has_its_targets_addresses_or_is_left_to_the_resolver():
    table = table_for(
        kubernetes("api", "10.0.0.1"),
        kubernetes("old", alias_for="api" + SUFFIX),
        kubernetes("older", alias_for="old" + SUFFIX),
        kubernetes("loop", alias_for="loop" + SUFFIX),
        kubernetes("away", alias_for="elsewhere.example"),
    )

    assert addresses_in(table) == {name: ["10.0.0.1"] for name in ("api", "old", "older")}


@pytest.mark.parametrize("delta", ["true", "false"])
def test_an_agent_answers_from_the_table_and_follows_it(world, delta):
    istiod, port = world.istiod(), free_port()
    own = manifests.sidecar("web", egress=[manifests.egress(free_port()), {"hosts": ["./*"]}])
    headless = manifests.service("db", free_port(), "TCP", resolution="NONE")

    def apply(api, db):
        service = manifests.service("api", free_port(), addresses=[api])
        istiod.apply(own, service, headless, manifests.workload("db", 5432, address=db))

    def answers(name):
        query = dns.message.make_query(f"{name}.shop.mesh", "A")
        reply = dns.query.udp(query, "127.0.0.1", 10, port)
        return [item.address for records in reply.answer for item in records]

    apply("127.0.0.99", "127.0.0.7")
    agent = world.agent(
        istiod.start().ready(),
        envoy=True,
        ISTIO_DELTA_XDS=delta,
        ISTIO_META_DNS_CAPTURE="true",
        DNS_PROXY_ADDR=f"127.0.0.1:{port}",
        MESHPASS_RESOLV_CONF="resolv.conf",
    )
    save(agent.folder / "resolv.conf", f"nameserver 127.0.0.1:{free_port()}\n")
    agent.start().ready()
    assert (answers("api"), answers("db")) == (["127.0.0.99"], ["127.0.0.7"])

    apply("127.0.0.98", "127.0.0.8")

    assert agent.until(lambda: answers("api") + answers("db") == ["127.0.0.98", "127.0.0.8"])
