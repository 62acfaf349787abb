"""From the release to this checkout and back, by Helm, under traffic."""

import re
from base64 import b64decode

import pytest

from tests.docs.pages import blocks
from tests.support.chart import HOME
from tests.upgrade.shop import GATEWAY, PODS, Shop, identity
from tests.upgrade.two_versions_node import version_of
from tests.upgrade.versions import NEW, OLD

pytestmark = pytest.mark.system

UPGRADE, ROLL_BACK = blocks("guides/install-on-kubernetes.md", "Upgrade")[-2:]
CHECK = "meshpass check --cluster"


def change_control_plane(shop, step, commands, version):
    node = shop.node
    with shop.traffic.during(step):
        before = node.pods_of(HOME, {})
        node.shell(commands)
        node.until(lambda: all(pod.phase == "Succeeded" for pod in before), "old Pods to end", 200)
    assert [version_of(pod) for pod in node.ready_pods(HOME, {}, 3)] == [version.number] * 3


def verify_sidecars(shop, mark, *versions):
    pods = [shop.node.ready_pods("shop", {"app": name})[0] for name in PODS]
    assert list(map(version_of, pods)) == [version.number for version in versions]
    with shop.traffic.during(f"changing routes and policy to {mark}"):
        shop.verify_proxies_follow_istiod(mark)


def verify_ca(shop, version, root, *revoked):
    """Every replica must have opened the stored keys and revocations."""
    assert root_of(shop) == root
    for report in shop.ca_status(version):
        assert len(report["roots"]) == 1
        assert set(report["revoked"]) == set(map(identity, revoked))
    status = shop.node.shell("meshpass status", version, check=False).stdout
    print(status)
    assert all(name in status for name in (*PODS, GATEWAY, *shop.machines.hosts))


def root_of(shop):
    return b64decode(shop.stored("secrets", "istio-ca-secret")["data"]["ca-cert.pem"])


def rotate(shop, version):
    before = root_of(shop)
    with shop.traffic.during(f"rotating the root with {version.number}"):
        print(shop.node.shell("meshpass ca rotate --wait", version).stdout)
    assert root_of(shop) != before
    return root_of(shop)


def test_no_request_fails_in_an_upgrade_or_its_rollback(world):
    """One Deployment and one VM change their sidecars, and the others keep the release's."""
    shop = Shop(world)
    machines, traffic, first_vm = shop.machines, shop.traffic, shop.vms[0]
    shop.verify_proxies_follow_istiod("installed")
    shop.start_traffic()
    root = rotate(shop, OLD)
    shop.revoke("first", OLD)
    # A gateway in istiod's namespace is the one error that the upgrade itself mends.
    (error,) = re.findall(": error: .*", shop.node.shell(CHECK, check=False).stdout)
    assert re.search(f"{GATEWAY} may read the CA's Secrets .*run helm upgrade", error)

    change_control_plane(shop, "helm upgrade", UPGRADE, NEW)
    shop.node.shell(CHECK)
    verify_ca(shop, NEW, root, "first")
    verify_sidecars(shop, "all-old-under-new", OLD, OLD)
    shop.restart("early")
    shop.give_bundle(first_vm, NEW)
    machines.upgrade(first_vm, traffic)
    verify_sidecars(shop, "mixed-under-new", NEW, OLD)
    root = rotate(shop, NEW)
    with traffic.during("revoking with the new version"):
        shop.revoke("second", NEW)
    verify_ca(shop, NEW, root, "first", "second")

    change_control_plane(shop, "helm rollback", ROLL_BACK, OLD)
    verify_ca(shop, OLD, root, "first", "second")
    verify_sidecars(shop, "mixed-under-old", NEW, OLD)
    shop.restart("early")
    machines.roll_back(first_vm, traffic)
    verify_sidecars(shop, "all-old-under-old", OLD, OLD)
    shop.lift_revocation("second", OLD)
    root = rotate(shop, OLD)

    change_control_plane(shop, "a second helm upgrade", UPGRADE, NEW)
    verify_ca(shop, NEW, root, "first")
    verify_sidecars(shop, "upgraded-again", OLD, OLD)

    traffic.verify()
