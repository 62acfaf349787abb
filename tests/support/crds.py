"""The chart's CRDs, for a test cluster that has no release of it."""

import yaml

from tests.support import chart
from tests.support.cluster import path_of
from tests.support.waiting import until

KINDS = {
    kind: (group, tuple(facts["versions"]))
    for group, kinds in yaml.safe_load((chart.CHART / "files/kinds.yaml").read_text()).items()
    for kind, facts in kinds.items()
}


def crd(kind, served=None):
    """With `served`, the other versions are defined and switched off."""
    definitions = chart.render("CustomResourceDefinition", **chart.ANY_RELEASE)
    (found,) = (item for item in definitions if item["spec"]["names"]["kind"] == kind)
    for version in found["spec"]["versions"]:
        version["served"] &= not served or version["name"] in served
    return found


def install_crds(cluster, *names, served=None):
    """Those of the named kinds, or of all. Returns once each can be used."""
    names = names or tuple(KINDS)
    cluster.apply(*(crd(kind, served) for kind in names))
    for kind in names:
        path = _collection(kind, (served or KINDS[kind][1])[0])
        until(lambda path=path: cluster.request("GET", path)[0] == 200, f"{kind} to be served")


def _collection(kind, version):
    return path_of({"apiVersion": f"{KINDS[kind][0]}/{version}", "kind": kind, "metadata": {}})
