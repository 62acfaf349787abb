"""From files to what is in force, with no server."""

import json

import pytest
import yaml

from meshpass._internal.xds import type_urls
from meshpass_istiod.config.mesh.settings import MeshConfig
from meshpass_istiod.model.services import Workload
from meshpass_istiod.sources.files import FileRegistry
from meshpass_istiod.translate.authz.selection import PolicyIndex
from meshpass_istiod.translate.inbound.peer_authentication import PeerAuthentications
from tests.support import manifests
from tests.support.manifests import manifest, mtls
from tests.support.programs import save
from tests.support.views import config_of, resources_in, view_of

API = {"matchLabels": {"app": "api"}}
STRICT = yaml.safe_dump(mtls("STRICT"))


class Folder:
    def __init__(self, path):
        self.path, self.registry = path, FileRegistry(path)

    def write(self, text, name="mesh.yaml"):
        save(self.path / name, text)
        self.registry.load()

    def apply(self, *objects):
        self.write(yaml.safe_dump_all(objects))

    def verdict(self, app="api", namespace="shop", port=80):
        security = PeerAuthentications(self.registry.config.value, "istio-system")
        access = PolicyIndex(self.registry.config.value, MeshConfig(), {})
        if access.effective_policy_of(Workload(namespace, (("app", app),))).enforced("DENY"):
            return "DENIED"
        return security.mtls(namespace, {"app": app}, port).name

    def view(self, account, name, claimed):
        return view_of(self.registry.config.value, account, name, labels=claimed)


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def test_the_narrowest_policy_wins(folder):
    folder.apply(
        mtls("STRICT", namespace="istio-system"),
        mtls("DISABLE"),
        mtls("UNSET", "api", selector=API, portLevelMtls={81: {"mode": "PERMISSIVE"}}),
    )

    assert folder.verdict(namespace="bank") == "STRICT"
    assert folder.verdict() == "DISABLE"
    assert folder.verdict(port=81) == "PERMISSIVE"


@pytest.mark.parametrize(
    ("policy", "others"),
    [
        (mtls("strict", selector=API), "PERMISSIVE"),
        (manifest("PeerAuthentication", "a", selector=API, mTLS={}), "PERMISSIVE"),
        (manifest("FuturePolicy", "a", selector=API), "PERMISSIVE"),
        (mtls("STRICT", selector={"labels": {"app": "api"}}), "DENIED"),
        (mtls("DISABLE", selector={"matchLabels": {"app": None}}), "DENIED"),
        (mtls("STRICT") | {"apiVersion": "v1", "kind": "peerauthentication"}, "DENIED"),
    ],
)
def test_a_policy_with_no_good_version_denies_what_it_selects(folder, caplog, policy, others):
    folder.apply(policy)

    assert (folder.verdict(), folder.verdict("web")) == ("DENIED", others)
    assert folder.verdict(namespace="bank") == "PERMISSIVE"
    assert "mesh.yaml:" in caplog.text


def test_a_selector_in_the_root_namespace_is_reported_as_having_no_effect(folder):
    policies = mtls("STRICT"), mtls("DISABLE", namespace="istio-system", selector=API)
    folder.apply(*policies)

    assert folder.verdict() == "STRICT"
    [warning] = view_of(config_of(*policies)).outbound.scope.rules.warnings
    assert "istio-system/default: it has a selector in the root namespace" in str(warning)


def test_two_versions_of_one_policy_deny(folder):
    folder.apply(mtls("STRICT"), mtls("DISABLE"))

    assert folder.verdict() == "DENIED"


@pytest.mark.parametrize("text", ["", "a: [", STRICT.replace("STRICT", "OFF"), STRICT * 2, b"\xff"])
def test_the_last_good_version_holds_until_the_file_is_deleted(folder, caplog, text):
    folder.write(STRICT)

    folder.write(text)
    assert folder.verdict() == "STRICT"
    assert "mesh.yaml" in caplog.text

    (folder.path / "mesh.yaml").unlink()
    folder.registry.load()
    assert folder.verdict() == "PERMISSIVE"


@pytest.mark.parametrize(("mode", "verdict"), [("STRICT", "STRICT"), ("TYPO", "DENIED")])
def test_moving_a_policy_into_an_unreadable_file_opens_nothing(folder, mode, verdict):
    folder.apply(mtls(mode))

    (folder.path / "mesh.yaml").unlink()
    folder.write(STRICT + "a: [", "moved.yaml")
    assert folder.verdict() == verdict

    folder.write("# nothing\n", "moved.yaml")
    assert folder.verdict() == "PERMISSIVE"


@pytest.mark.parametrize("line", ["namespace: no", "namespace: 010", "namespaec: shop"])
def test_a_policy_whose_namespace_is_in_doubt_keeps_istiod_unready(folder, line):
    folder.write(STRICT.replace("namespace: shop", line))

    assert "mesh.yaml:5: metadata.namespa" in folder.registry.why_unready()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + STRICT.replace("\n", "\r\n"),
        f"---\n---\n{STRICT}...\n",
        json.dumps(mtls("STRICT"), indent="\t"),
        yaml.safe_dump({"kind": "List", "items": [{"kind": "Deployment"}, mtls("STRICT")]}),
    ],
)
def test_files_as_people_save_them_mean_the_same(folder, text):
    folder.write(text, "nested/POLICY.YML")

    assert folder.verdict() == "STRICT"


def test_drafts_and_looping_links_are_ignored(folder):
    for name in ("here", "again"):
        (folder.path / name).symlink_to(".")
    for name in (".draft.yaml", "..data/mesh.yaml", "mesh.yaml~"):
        save(folder.path / name, "a: [")

    folder.write(STRICT)

    assert folder.verdict() == "STRICT"


@pytest.mark.parametrize(
    ("invalid", "reason"),
    [
        (manifests.service("a", 70_000), "spec.ports[0].number"),
        (manifests.service("a", 80, "HTTP3"), "spec.ports[0].protocol"),
        (manifests.service("a", 80, hosts=["a b"]), "spec.hosts"),
        (manifests.workload("a", 80, address="10.0.0.256"), "spec.address"),
        (manifest("ServiceMesh", "a"), "not a supported kind"),
    ],
)
def test_an_invalid_resource_is_named_and_the_rest_is_served(folder, caplog, invalid, reason):
    folder.apply(invalid, mtls("STRICT"))

    assert reason in caplog.text
    assert (len(folder.registry.config.value), folder.verdict()) == (1, "STRICT")


@pytest.mark.parametrize(
    ("account", "name", "port"), [("api", "api", 81), ("api", "other", 81), ("web", "api", 82)]
)
def test_an_entry_of_the_callers_service_account_outranks_its_labels(folder, account, name, port):
    folder.apply(
        manifests.workload("api", 81),
        manifests.sidecar("api", ingress=[manifests.ingress(81, 91)]),
        manifests.sidecar("lax", ingress=[manifests.ingress(82, 92)]),
    )

    view = folder.view(account, name, {"app": "lax"})

    assert list(resources_in(view, type_urls.LISTENER)) == [f"127.0.0.1_{port}"]


def test_a_proxys_labels_make_it_nobodys_endpoint(folder):
    folder.apply(manifests.service("api", 8000))

    view = folder.view("web", "api", {"app": "api"})

    (assignment,) = resources_in(view, type_urls.ENDPOINTS).values()
    assert b"127.0.0.1" not in assignment.body.value


@pytest.mark.parametrize("bind", ["127.0.0.1", "0.0.0.0"])
def test_an_ingress_that_leads_back_to_itself_is_not_served(folder, bind):
    folder.apply(manifests.sidecar("api", ingress=[manifests.ingress(81, 81) | {"bind": bind}]))

    view = folder.view("api", "api", {"app": "api"})

    assert not resources_in(view, type_urls.LISTENER)
    assert tuple(map(str, view.warnings)) == ("ingress port 81 is its own defaultEndpoint",)
