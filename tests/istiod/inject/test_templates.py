"""Lists of templates, `spire` and `grpc-simple`."""

import pytest

from tests.istiod.inject.conftest import APP, containers_of, pod, proxy_of, variables_of

pytestmark = pytest.mark.system

TEMPLATES = "inject.istio.io/templates"


@pytest.mark.parametrize(
    ("names", "role"), [("sidecar,spire", "sidecar"), ("spire, gateway", "router")]
)
def test_spire_mounts_its_socket_and_the_agent_waits_for_it(webhooks, names, role):
    made = webhooks.admit(pod(None, {TEMPLATES: names}))

    proxy = proxy_of(made)
    [volume] = (item for item in made["spec"]["volumes"] if item["name"] == "workload-socket")
    [mount] = (item for item in proxy["volumeMounts"] if item["name"] == "workload-socket")
    assert volume["csi"] == {"driver": "csi.spiffe.io", "readOnly": True}
    assert (mount["mountPath"], mount["readOnly"]) == ("/var/run/secrets/workload-spiffe-uds", True)
    assert (proxy["args"][1], variables_of(proxy)["MESHPASS_EXTERNAL_SDS"]) == (role, "true")


def test_grpc_simple_gives_a_bootstrap_file_also_to_a_container_that_is_added_later(webhooks):
    first = webhooks.admit(pod(None, {TEMPLATES: "grpc-simple"}))
    again = pod(None, first["metadata"]["annotations"]) | {"spec": first["spec"]}
    again["spec"]["containers"].append(APP | {"name": "late"})

    containers = containers_of(webhooks.admit(again))

    assert containers.keys() == {"app", "late", "istio-proxy"}
    assert variables_of(containers["istio-proxy"])["DISABLE_ENVOY"] == "true"
    for name in ("app", "late"):
        folder = variables_of(containers[name])["GRPC_XDS_BOOTSTRAP"].rpartition("/")[0]
        assert [item["mountPath"] for item in containers[name]["volumeMounts"]].count(folder) == 1
