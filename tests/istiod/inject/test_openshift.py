"""The forms of OpenShift's id ranges, and of Multus's annotation."""

import json

import pytest

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.inject.injection import inject
from meshpass_istiod.inject.options import parse_options
from meshpass_istiod.inject.plan import InjectionPlan, Site
from meshpass_istiod.inject.pod import AdmittedPod
from meshpass_istiod.kube.id_ranges import IdRanges
from tests.istiod.inject.conftest import pod

NETWORKS = "k8s.v1.cni.cncf.io/networks"
OURS = {"name": "istio-cni", "namespace": "default"}


def injected(annotations=None, id_ranges=None, **settings):
    options = parse_options(json.dumps({"version": 1, "image": "a", **settings}), "the settings")
    made = AdmittedPod(pod(annotations=annotations), "shop")
    site = Site("default", "istiod:15012", "cluster.local", "roots", "crls")
    inject(InjectionPlan(made, site, MeshConfig(), options, None, id_ranges))
    return made


@pytest.mark.parametrize(
    ("users", "groups", "expected"),
    [
        ("5000/100", "", (5099, 5099)),
        ("5000-5009", "7000/10, 9000/10", (5009, 7009)),
        *((bad, "7000/10", (1337, 1337)) for bad in ("", "a", "5/0", "9-5", "0/1", "9999999999/1")),
    ],
)
def test_the_proxy_has_the_last_ids_and_capture_exempts_them(users, groups, expected):
    given = {"uid-range": users, "supplemental-groups": groups}
    made = injected(None, IdRanges.of({f"openshift.io/sa.scc.{x}": y for x, y in given.items()}))

    security = made.container("istio-proxy")["securityContext"]
    assert (security["runAsUser"], security["runAsGroup"]) == expected
    assert "-u {} -g {} ".format(*expected) in " ".join(made.container("istio-init")["args"])


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("", "default/istio-cni"),
        ("storage, fast@eth2", "storage,fast@eth2,default/istio-cni"),
        ("default/istio-cni", "default/istio-cni"),
        ('[{"name": "storage"}]', json.dumps([{"name": "storage"}, OURS])),
        (json.dumps([OURS]), json.dumps([OURS])),
    ],
)
def test_a_pod_keeps_its_own_networks(given, expected):
    made = injected({NETWORKS: given}, cni=True, multusNetwork="default/istio-cni")

    assert made.annotations[NETWORKS] == expected


def test_a_bad_network_is_named():
    with pytest.raises(MeshpassError, match=NETWORKS):
        injected({NETWORKS: "[1"}, cni=True, multusNetwork="istio-cni")
    with pytest.raises(MeshpassError, match="multusNetwork: this needs cni"):
        injected(multusNetwork="istio-cni")
    with pytest.raises(MeshpassError, match="multusNetwork: expected NAME"):
        injected(cni=True, multusNetwork="a,b")
