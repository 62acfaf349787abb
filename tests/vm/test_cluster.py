"""The guide's second path, with the chart in a real API server, and the refusals there."""

import json
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from meshpass_istiod.kube import kinds
from tests.support import needs
from tests.support.cluster import Cluster, core
from tests.support.programs import BIN, Program
from tests.support.waiting import until
from tests.support.web import fetch
from tests.support.world import World
from tests.vm import guide
from tests.vm.command import bundle, refusal
from tests.vm.systemd import read_environment_file

pytestmark = pytest.mark.system

URL = "http://api.shop.svc.cluster.local/"
HOME = "istio-system"
ENTRIES = kinds.Kind("networking.istio.io/v1", "workloadentries")
AT_THE_BALANCER = f"--istiod-ip={guide.CONTROL_PLANE_IP}"


def group(name, namespace, **template):
    item = core("WorkloadGroup", name, namespace, spec={"template": template})
    return item | {"apiVersion": ENTRIES.api_version}


def start_as_deployed(world, cluster, hub):
    """With the Deployment's own arguments, variables and account."""
    deployment = cluster.get(kinds.Kind("apps/v1", "deployments").path(HOME, "istiod"))
    pod = deployment["spec"]["template"]["spec"]
    (container,), folder = pod["containers"], world.new_folder("istiod")
    token = cluster.token(HOME, pod["serviceAccountName"], audiences=())
    access = f"--kubeconfig={cluster.write_kubeconfig(folder / 'kubeconfig', token)}"
    command = [*hub.prefix(), BIN / "meshpass-istiod", *container["args"], access]
    variables = {item["name"]: item.get("value") for item in container["env"]}
    istiod = world.keep(Program(folder, command, variables)).start()
    world.cleanup.callback(istiod.kill)  # it would drain first
    roots = kinds.CONFIG_MAPS.path(HOME, "istio-ca-root-cert")
    istiod.until(
        lambda: hub.call(fetch, 8080, "/ready").status == 200 and cluster.get(roots), within=60
    )


@pytest.fixture(scope="module")
def mesh():
    with tempfile.TemporaryDirectory(prefix="mp-") as folder:
        world = World(Path(folder))
        with world.cleanup:
            site = guide.Site(world)
            hub, operator = site.network.hub, site.control_plane
            cluster = Cluster(world, inside=hub)
            for tool in ("helm", "kubectl"):
                operator.shell(f"ln -sf {needs.tool(tool)} /usr/local/sbin/")
            operator.variables = {"KUBECONFIG": str(cluster.kubeconfig), "HOME": "/run/home"}
            site.run(operator, guide.EXPOSE)
            start_as_deployed(world, cluster, hub)
            yield SimpleNamespace(site=site, hub=hub, operator=operator, cluster=cluster)
        for program in world.programs:
            print(f"--- {program.folder.name}\n{program.log[-2000:]}")
            assert "Traceback" not in program.log


def test_a_vm_joins_the_charts_mesh(mesh):
    site, cluster = mesh.site, mesh.cluster
    api, web = site.vm("api-1", ipv6=False), site.vm("web-1", ipv6=False)
    application = site.application(api)

    site.run(mesh.operator, guide.BUNDLE)
    cluster.create_account("shop", "web")
    cluster.apply(group("web", "shop", serviceAccount="web"))
    options = ("-n", "shop", AT_THE_BALANCER, f"--kubeconfig={cluster.kubeconfig}")
    bundle(mesh.hub, "web", *options, "-o", for_web := cluster.folder / "web")
    web.shell(f"cp -r {for_web} bundle")
    for vm in (api, web):
        site.run(vm, guide.JOIN)
    guide.until_answered(web, URL, 200)

    name = f"api-{api.namespace.ipv4}"
    assert name in site.run(mesh.operator, guide.LIST)
    caller = json.loads(web.shell(f"curl -fsS {URL}").stdout)["headers"]["x-forwarded-client-cert"]
    assert "By=spiffe://cluster.local/ns/shop/sa/api;" in caller
    assert caller.endswith("URI=spiffe://cluster.local/ns/shop/sa/web")
    assert guide.plain_text_status(mesh.operator, api) == 0

    guide.verify_rejoins_with_no_token(api, web, URL)
    guide.verify_leaves_and_returns(application, web, URL)

    api.systemd.lose_power()
    entry = ENTRIES.path("shop", name)
    until(lambda: "istio.io/disconnectedAt" in cluster.get(entry)["metadata"]["annotations"])


def test_a_revision_and_each_refusal(mesh, tmp_path):
    cluster, output = mesh.cluster, tmp_path / "bundle"
    cluster.create_account("bank", "db")
    cluster.apply(group("db", "bank", serviceAccount="db"), group("lost", "bank"))
    options = ("-n", "bank", "-o", output, f"--kubeconfig={cluster.kubeconfig}")

    def refused(name, *more):
        message = refusal(mesh.hub, name, *options, *more)
        assert not list(tmp_path.iterdir())
        return message

    assert "no WorkloadGroup bank/none" in refused("none", AT_THE_BALANCER)
    assert "kubectl create serviceaccount default -n bank" in refused("lost", AT_THE_BALANCER)
    assert "at least 10m" in refused("db", AT_THE_BALANCER, "--ttl=1m")
    assert "istio-system/istio-blue does not exist" in refused("db", "--revision=blue")
    unnamed = refused("db", AT_THE_BALANCER, "--address=other.example.com:15012")
    assert "does not name other.example.com. Set the chart's value machines.host" in unnamed

    roots = cluster.get(kinds.CONFIG_MAPS.path(HOME, "istio-ca-root-cert"))["data"]
    settings = "trustDomain: blue.example\ndefaultConfig: {discoveryAddress: 'blue.x.svc:15012'}"
    cluster.apply(
        core("ConfigMap", "istio-blue", HOME, data={"mesh": settings, "rootConfigMap": "blue"}),
        core("ConfigMap", "blue", HOME, data=roots),
    )
    assert "only a cluster's DNS has that name. Set the chart's" in refused("db", "--revision=blue")

    nobody = cluster.token("bank", "db", audiences=())
    limited = f"--kubeconfig={cluster.write_kubeconfig(cluster.folder / 'limited', nobody)}"
    assert "permission to get the ConfigMap istio-system/istio." in refused("db", limited)

    bundle(mesh.hub, "db", *options, "--revision=blue", AT_THE_BALANCER, "--no-check")
    assert read_environment_file(output / "cluster.env")["TRUST_DOMAIN"] == "blue.example"
    assert (output / "hosts").read_text() == f"{guide.CONTROL_PLANE_IP} blue.x.svc\n"
