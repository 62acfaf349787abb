"""Under steady traffic, no mistake or outage lets a denied request through."""

import json
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import yaml

from meshpass_istiod.sources import files
from tests.istiod.ca.keys.cluster_mesh import until_unready
from tests.istiod.translate.authz.lab import MESH, TCP, Call, Lab, operation, policy, source
from tests.support import manifests
from tests.support.captured import CLOSED
from tests.support.cluster import Cluster, ClusterIstiod
from tests.support.crds import install_crds
from tests.support.ports import free_port
from tests.support.programs import save
from tests.support.waiting import until
from tests.support.web import fetch, traffic

ONLY_WEB = policy(
    "ALLOW", source(serviceAccounts=["web"]), selector={"matchLabels": {"app": "api"}}
)
TEXT = yaml.safe_dump(ONLY_WEB, sort_keys=False)
INTRUDERS = (Call("batch"), Call("batch", port=TCP))


@contextmanager
def refusing(send):
    """Yields a function that waits for more requests to have been tried."""
    with traffic(send) as results:

        def keep_trying(count=20):
            enough = len(results) + count
            until(lambda: len(results) >= enough, "more traffic")

        keep_trying(1)
        yield keep_trying
        keep_trying()
    assert set(results) == {(403, CLOSED)}


@pytest.fixture
def protected(world):
    lab = Lab(world, mesh={"pathNormalization": {"normalization": "MERGE_SLASHES"}})
    lab.file = lab.istiod.config / "access.yaml"
    save(lab.file, TEXT)
    lab.enforce(policy("DENY", operation(paths=["/a/b"], ports=["8080"])))
    return lab


@pytest.mark.system
def test_no_bad_save_opens_anything(protected):
    lab = protected
    mistakes = {
        "servceAccounts: unknown field": TEXT.replace("serviceAccounts", "servceAccounts"),
        "selectr: unknown field": TEXT.replace("selector", "selectr"),
        r"rules\[0\].from: this has no value": TEXT[: TEXT.index("from:") + 5],
        "spec.action: this has no value": TEXT.replace("ALLOW", ""),
        "spec.action: Invalid enum value": TEXT.replace("ALLOW", "Allow"),
        "access.yaml is empty": "",
        "access.yaml.*what the file last held": TEXT + "  [",
        "apiVersion: expected": TEXT.replace("istio.io", "istio.oi"),
    }
    with refusing(lambda: tuple(map(lab.outcome, INTRUDERS))) as keep_trying:
        for message, text in mistakes.items():
            count = len([*filter(None, [message in line for line in lab.istiod.log.splitlines()])])
            lab.file.write_text(text)
            lab.istiod.wait_for_log(message, count + 1)
            keep_trying(5)
            assert lab.outcome(Call()) == 200
        lab.file.write_text(TEXT.replace("AuthorizationPolicy", "AuthorisationPolicy"))
        lab.istiod.wait_for_log("AuthorisationPolicy.*is denied")


RECORD = yaml.safe_dump(manifests.workload("api", 80))


@pytest.mark.parametrize(
    ("whole", "part"),
    [(TEXT, None), (TEXT, TEXT[: TEXT.index("app: api") + len("app: a")]), (RECORD, None)],
    ids=["a policy is gone", "a policy is cut", "a record is gone"],
)
def test_a_file_that_is_caught_in_a_save_changes_nothing(tmp_path, monkeypatch, whole, part):
    path, registry = tmp_path / "access.yaml", files.FileRegistry(tmp_path)
    save(path, whole)
    registry.load()
    before = registry.config.value
    save(path, part) if part else path.unlink()
    monkeypatch.setattr(files, "time", SimpleNamespace(sleep=lambda _: save(path, whole)))

    registry.load()

    assert len(before) == 1
    assert registry.config.value is before


@pytest.mark.system
def test_a_proxy_whose_workload_entry_goes_keeps_its_policies(world):
    lab = Lab(world, ISTIO_METAJSON_LABELS="{}")
    lab.enforce(ONLY_WEB)
    with refusing(lambda: tuple(map(lab.outcome, INTRUDERS))):
        (lab.istiod.config / "mesh.yaml").unlink()
        until(lambda: "inbound|8080" not in lab.admin("/clusters"), "the service to go")


@pytest.mark.system
def test_no_restart_opens_anything(protected):
    lab = protected
    with refusing(lambda: tuple(map(lab.outcome, INTRUDERS))):
        lab.istiod.kill()
        lab.start_istiod()
        lab.istiod.wait_for_log("api.shop connected", 2)

        lab.istiod.kill()
        lab.file.write_text("")
        lab.istiod.start().wait_for_log("access.yaml is empty.*no configuration is served")
        assert lab.outcome(Call()) == 200

        save(lab.file, TEXT.replace("serviceAccounts", "servceAccounts"))
        until(lambda: lab.outcome(Call()) == 403, "the policy with no good version to deny all")
        save(lab.file, TEXT)
        until(lambda: lab.outcome(Call()) == 200, "the policy to be back")


@pytest.mark.system
def test_a_sidecar_that_restarts_with_no_control_plane_keeps_its_policies(world):
    lab = Lab(world, MESHPASS_KEEP_CREDENTIAL="true")
    lab.enforce(ONLY_WEB)
    lab.agent.stop()
    lab.istiod.stop()

    lab.server.call(lab.agent.start().ready)

    assert [lab.outcome(call) for call in (Call(), *INTRUDERS)] == [200, 403, CLOSED]


@pytest.mark.system
def test_a_mistyped_mesh_setting_or_provider_opens_nothing(protected):
    lab, asked = protected, policy("CUSTOM", operation(ports=[TCP]), provider={"name": "grpc"})
    save(lab.file, yaml.safe_dump(asked))
    until(lambda: lab.outcome(INTRUDERS[1]) == CLOSED and lab.outcome(INTRUDERS[0]) == 200)
    good = lab.mesh_file.read_text()
    with refusing(lambda: (lab.outcome(Call(path="/a//b")), lab.outcome(INTRUDERS[1]))):
        save(lab.mesh_file, good.replace("pathNormalization", "pathNormalisation"))
        lab.istiod.wait_for_log("pathNormalisation is misspelled")

        save(lab.mesh_file, good.replace("port: 90", "prot: 90"))
        lab.istiod.wait_for_log(r"extensionProviders\[1\].*prot: unknown field")
        lab.istiod.wait_for_log("shop/custom: the mesh has 0 valid extensionProviders named grpc")
        until(lambda: lab.outcome(Call(port=TCP)) == CLOSED, "even web to be refused")

        save(lab.mesh_file, good)
        until(lambda: lab.outcome(Call(port=TCP)) != CLOSED, "the provider to be back")


@pytest.mark.system
def test_a_provider_that_the_proxy_cannot_reach_denies_even_with_fail_open(protected):
    lab, optional = protected, MESH["extensionProviders"][3]["name"]
    lab.istiod.apply(
        manifests.manifest("Sidecar", "default", egress=[{"hosts": ["~/*"]}]), name="s.yaml"
    )

    lab.enforce(policy("CUSTOM", {}, provider={"name": optional}))

    assert lab.outcome(Call()) == 403
    lab.istiod.wait_for_log("is no service that this proxy can reach")


@pytest.mark.system
@pytest.mark.parametrize(
    "claims",
    [{}, {"POD_NAME": "other"}, {"POD_NAME": "other", "INSTANCE_IP": "10.77.0.99"}],
    ids=["labels", "and its name", "and its address"],
)
def test_a_proxy_cannot_talk_its_way_out_of_a_policy(world, claims):
    lab = Lab(world, ISTIO_METAJSON_LABELS=json.dumps({"app": "docs", "tier": "public"}), **claims)

    lab.enforce(
        ONLY_WEB, policy("ALLOW", {}, name="public", selector={"matchLabels": {"tier": "public"}})
    )

    assert tuple(map(lab.outcome, INTRUDERS)) == (403, CLOSED)


@pytest.mark.system
def test_an_outage_of_the_api_server_opens_nothing(world):
    cluster, port = Cluster(world), free_port()
    install_crds(cluster)
    cluster.create_pod("shop", "api", "api", labels={"app": "api"})
    ingress = manifests.ingress(port, world.application().port)
    cluster.apply(
        manifests.sidecar("api", ingress=[ingress]), policy("ALLOW", operation(paths=["/"]))
    )
    istiod = world.keep(ClusterIstiod(world.new_folder("istiod"), cluster)).start().ready()
    agent = world.agent(istiod, account="api", envoy=True)
    save(agent.token_file, istiod.token("shop", "api", pod="api"))
    agent.start().ready()

    with traffic(lambda: (fetch(port).status, fetch(port, "/admin").status)) as results:
        cluster.apply(policy("ALLOW", operation(paths=["/"]), rulez=[]))
        istiod.wait_for_log(r"spec.rulez: unknown field \(did you mean rules\?\); its last good")
        cluster.apply(policy("ALLOW", operation(paths=["/", "/new"])))
        until(lambda: fetch(port, "/new").status == 200, "the next version")
        cluster.server.kill()
        istiod.kill()
        until_unready(istiod.start(), "list")
        cluster.start()
        istiod.ready().wait_for_log("api.shop connected", 2)
        cluster.apply(policy("ALLOW", operation(paths=["/"])))
        until(lambda: fetch(port, "/new").status == 403, "a change after the outage")

    assert set(results) == {(200, 403)}
