"""What a pod gets with `cni: true`, and that a `restricted` namespace admits it and gateways."""

import pytest

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.inject.injection import inject
from meshpass_istiod.inject.options import InjectorOptions
from meshpass_istiod.inject.plan import InjectionPlan
from meshpass_istiod.inject.pod import AdmittedPod
from meshpass_istiod.kube import kinds
from tests.istiod.controllers.test_objects import SITE, built
from tests.istiod.inject.conftest import APP, containers_of, pod, variables_of
from tests.istiod.inject.test_openshift import injected
from tests.istiod.inject.test_pods import capture_of
from tests.support import chart

TRAFFIC = "traffic.sidecar.istio.io/"
RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}
SECURITY = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}


@pytest.mark.system
def test_a_restricted_namespace_admits_sidecars_and_every_kind_of_gateway(webhooks):
    webhooks.cluster.create_namespace("strict", **RESTRICTED, **{"istio-injection": "enabled"})
    webhooks.cluster.create_account("strict", "default")

    application = APP | {"securityContext": SECURITY}

    def strict(annotations=None, container=application):
        return pod(None, annotations, [container], "strict")

    assert "NET_ADMIN" in webhooks.submit(strict())[1]["message"]

    webhooks.configure(cni=True)

    for native in ("true", "false"):
        made = webhooks.admit(strict({"sidecar.istio.io/nativeSidecar": native}))
        assert capture_of(made, "istio-validation").skip_rule_apply
        assert (
            made["metadata"]["annotations"][f"{TRAFFIC}excludeInboundPorts"] == "15090,15021,15020"
        )
    gateway = {"name": "istio-proxy", "image": "auto"}
    for template, own in ("gateway", gateway), ("grpc-agent", application):
        made = webhooks.admit(strict({"inject.istio.io/templates": template}, own))
        assert "istio-proxy" in containers_of(made)
    of_chart = chart.render("Deployment", gateways={"edge": {}})
    assert len(of_chart) == 2  # with istiod's
    for deployment in (*of_chart, built().items[kinds.DEPLOYMENTS]):
        template = deployment["spec"]["template"]
        spec = template["spec"] | {"serviceAccountName": "default"}
        webhooks.admit(pod(template["metadata"]["labels"], namespace="strict", **spec))


def test_the_plugin_gets_only_the_forms_that_it_takes():
    made = injected({f"{TRAFFIC}excludeOutboundIPRanges": "10.0.0.1, fd00::/8"}, cni=True)

    assert made.annotations[f"{TRAFFIC}excludeOutboundIPRanges"] == "10.0.0.1/32,fd00::/8"
    assert made.annotations[f"{TRAFFIC}excludeOutboundPorts"] == ""
    with pytest.raises(MeshpassError, match=r"no range of ports.*excludeOutboundPorts"):
        injected({f"{TRAFFIC}excludeOutboundPorts": "80:90"}, cni=True)


@pytest.mark.parametrize(
    ("annotations", "cni", "expected"),
    [
        ({}, True, "15008"),
        ({}, False, None),
        ({"status.sidecar.istio.io/port": "15030"}, True, "15008,15020"),
        ({f"{TRAFFIC}excludeInboundPorts": "15008"}, True, None),
        ({f"{TRAFFIC}includeInboundPorts": "80"}, True, None),
    ],
)
def test_the_agent_is_to_hold_the_ports_that_the_plugin_misses(annotations, cni, expected):
    proxy = injected(annotations, cni=cni).container("istio-proxy")

    assert variables_of(proxy).get("MESHPASS_RESERVED_PORTS") == expected


@pytest.mark.parametrize("native", ["true", "false"])
def test_nothing_runs_before_the_validation(native):
    own = [{"name": "migrate", "image": "app"}]
    made = AdmittedPod(
        pod(None, {"sidecar.istio.io/nativeSidecar": native}, initContainers=own), "a"
    )
    options = InjectorOptions(version=1, image="a", cni=True)

    inject(InjectionPlan(made, SITE, MeshConfig(), options, None))

    assert made.init_containers[0]["name"] == "istio-validation"
