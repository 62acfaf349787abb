"""`check` finds what will not get a host that another namespace owns."""

from tests.istiod.check.checking import assert_says, lines, mesh_map, route
from tests.istiod.translate.ownership.mesh import entry
from tests.istiod.translate.ownership.test_gateways import HOST, intruder, others, server, shops
from tests.support.cluster import service

WEB = "web.shop.svc.cluster.local"
THEIRS = route("theirs", "other", [WEB], host=WEB)


def about_owners(*objects):
    return [line for line in lines(*objects) if "meshWideNamespaces" in line]


def test_each_resource_is_named_with_its_field_and_the_remedy():
    objects = [
        service("web", clusterIP="10.0.0.1"),
        THEIRS,
        entry("a.example", addresses=["10.0.0.1"]),
        *shops(HOST),
        intruder(HOST),
        others(server(81, "HTTP", HOST))[0],
    ]

    assert_says(
        about_owners(*objects),
        ("warning", "VirtualService other/theirs", "spec.hosts", "Service shop/web", "move it to"),
        ("warning", "ServiceEntry other/entry", "spec.addresses", "10.0.0.1 belongs to"),
        ("warning", "VirtualService other/login", f"other/{HOST} or */{HOST}"),
        ("warning", "Gateway other/edge", "spec.servers[0].hosts", "Gateway shop/edge"),
    )
    assert about_owners(*objects, mesh_map(meshWideNamespaces=["other"])) == []


def test_a_services_host_is_noted_where_the_service_is_not_in_the_files():
    assert_says(about_owners(THEIRS), ("note", "VirtualService other/theirs", "move it to shop"))
    assert about_owners(route(hosts=[WEB])) == []
