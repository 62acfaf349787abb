"""What a Gateway's author can and cannot put into its Deployment, Service and account."""

import pytest

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.config.gateway_api.gateway import GATEWAY_NAME
from meshpass_istiod.config.gateway_api.infrastructure import SERVICE_TYPE
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.controllers.deployer.objects import DeployedGateway, Template, objects_of
from meshpass_istiod.inject.options import InjectorOptions
from meshpass_istiod.inject.plan import Site
from meshpass_istiod.kube import kinds
from meshpass_istiod.sources.parsing import parse_cluster_object
from tests.istiod.controllers.resources import gateway
from tests.istiod.inject.test_proxy_config import proxy_config

SITE = Site("default", "istiod.istio-system.svc:15012", "cluster.local", "roots", "crls")
TEMPLATE = Template(SITE, MeshConfig(), InjectorOptions(version=1, image="a"), ("example.com",))


def built(*, name="edge", own=None, selectors=(), template=TEMPLATE, **infrastructure):
    parsed = parse_cluster_object(gateway("shop", name=name, infrastructure=infrastructure))
    deployed = DeployedGateway(parsed.key, "1", own or {}, parsed.resource.spec, (80,))
    return objects_of(deployed, template, selectors)


def pod_of(objects):
    return objects.items[kinds.DEPLOYMENTS]["spec"]["template"]


@pytest.mark.parametrize(
    ("field", "name"),
    [
        ("annotations", "sidecar.istio.io/proxyImage"),
        ("annotations", "sidecar.istio.io/userVolume"),
        ("annotations", "proxy.istio.io/config"),
        ("annotations", "container.apparmor.security.beta.kubernetes.io/istio-proxy"),
        ("annotations", "k8s.v1.cni.cncf.io/networks"),
        ("annotations", "notexample.com/a"),
        ("labels", GATEWAY_NAME),
        ("labels", "sidecar.istio.io/inject"),
        ("labels", "istio.io/rev"),
        ("labels", "istio"),
        ("labels", "pod-template-hash"),
        ("labels", "service.kubernetes.io/service-proxy-name"),
    ],
)
def test_metadata_that_would_steer_the_pod_changes_nothing_in_it(field, name):
    objects = built(**{field: {name: "theirs"}})

    assert (pod_of(objects), objects.left_out) == (pod_of(built()), (name,))


def test_other_metadata_reaches_the_pod():
    labels = {"team": "a", "app.kubernetes.io/part-of": "a"}
    annotations = {"note": "$(POD_NAME)", "cost.example.com/centre": "a"}
    pod = pod_of(built(labels=labels, annotations=annotations))

    assert pod["metadata"]["labels"].items() >= labels.items()
    assert pod["metadata"]["annotations"].items() >= annotations.items()
    assert pod["spec"] == pod_of(built())["spec"]


def test_a_label_cannot_draw_another_services_traffic():
    selectors = [{"app": "bank"}, {GATEWAY_NAME: "edge", "team": "a"}, {"team": "b"}, {}]
    objects = built(labels={"app": "bank", "team": "a"}, selectors=selectors)

    assert objects.left_out == ("app",)
    assert pod_of(objects)["metadata"]["labels"].keys() & {"app", "team"} == {"team"}


def test_what_keeps_an_address_private_is_never_dropped():
    internal = {"networking.gke.io/load-balancer-type": "Internal"}
    for objects in (built(own=internal), built(annotations=internal)):
        assert objects.items[kinds.SERVICES]["metadata"]["annotations"] == internal
    assert (
        built(own={SERVICE_TYPE: "ClusterIP"}).items[kinds.SERVICES]["spec"]["type"] == "ClusterIP"
    )
    with pytest.raises(MeshpassError, match="is 'clusterip': expected"):
        built(own={SERVICE_TYPE: "clusterip"})


def test_the_webhook_and_check_hear_of_what_has_no_effect():
    extra = {"labels": {"istio": "a", "team": "a"}, "annotations": {SERVICE_TYPE: "clusterip"}}
    item = gateway("shop", infrastructure=extra)
    item["metadata"]["annotations"] = {
        SERVICE_TYPE: "NodePort",
        "gateway.istio.io/name-override": "a",
    }

    assert [found.path[-1] for found in parse_cluster_object(item).warnings] == [
        "istio",
        SERVICE_TYPE,
        "gateway.istio.io/name-override",
    ]


def test_every_gateway_gets_a_name_that_a_service_may_have():
    given = ("a.b", "a-b", "1", "a" * 62 + "b", "a" * 63)
    names = {built(name=name).items[kinds.SERVICES]["metadata"]["name"] for name in given}

    assert len(names) == len(given)
    assert all(name[0].isalpha() and "." not in name and len(name) <= 63 for name in names)
    with pytest.raises(MeshpassError, match="63 characters"):
        built(name="a" * 64)


def test_a_proxy_config_selects_a_gateway_by_its_name():
    item = proxy_config("a", selector={"matchLabels": {GATEWAY_NAME: "edge"}}, concurrency=4)
    template = TEMPLATE._replace(proxy_configs=[parse_cluster_object(item).resource])

    for name in ("edge", "other"):
        [container] = pod_of(built(name=name, template=template))["spec"]["containers"]
        assert ("--concurrency=4" in container["args"]) == (name == "edge")
