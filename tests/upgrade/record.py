"""Runs the release, and keeps what it stores as test data: `python -m tests.upgrade.record`."""

import json
import shutil
import subprocess
import time

from tests.docs.pages import ROOT
from tests.support import chart, manifests, pki
from tests.support.cluster import Cluster, ClusterIstiod
from tests.support.programs import save
from tests.support.waiting import until
from tests.support.world import open_world
from tests.upgrade.versions import OLD

OUTPUT = ROOT / "tests/stored_formats" / OLD.number
_GUEST = "spiffe://cluster.local/ns/shop/sa/guest"


def released(program):
    program.command[0] = OLD.program(program.command[0].name)
    return program.start().ready()


def meshpass(*words):
    command = [OLD.program("meshpass"), *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def record_state_directory(world):
    istiod = world.istiod()
    istiod.apply(manifests.service("api", 20080), manifests.workload("api", 20081))
    state = f"--state-dir={released(istiod).state}"
    shutil.copy(istiod.state / "ca.json", OUTPUT / "ca-v1.json")
    token = meshpass("token", "create", "--namespace=shop", "--service-account=web", state)
    (OUTPUT / "token").write_text(token)
    agent = released(world.agent(istiod, envoy=True, MESHPASS_KEEP_CREDENTIAL="true"))
    meshpass("ca", "rotate", "--wait", state)
    meshpass("ca", "revoke", f"--identity={_GUEST}", state)
    agent.stop()  # so that the next rotation waits, with two issuers
    meshpass("ca", "rotate", state)
    until(lambda: "spreading" in (istiod.state / "ca.json").read_text())
    istiod.stop()
    shutil.copy(istiod.state / "ca.json", OUTPUT / "ca-v2.json")
    for name in ("token-key.json", "ledger.json", "revocations.json"):
        shutil.copy(istiod.state / name, OUTPUT)
    for name in ("roots.json", "credential.json", "xds.sqlite"):
        shutil.copy(agent.store / name, OUTPUT)


def record_cluster(world):
    cluster = Cluster(world)
    access = f"--kubeconfig={cluster.kubeconfig}"

    def get(plural, name):
        return cluster.get(f"/api/v1/namespaces/{chart.HOME}/{plural}/{name}") or {}

    def keep(plural, name, suffix="", once=bool):
        item = until(lambda: once(found := get(plural, name)) and found, name)
        for field in ("managedFields", "resourceVersion", "uid"):
            item["metadata"].pop(field, None)
        (OUTPUT / f"{name}{suffix}.json").write_text(json.dumps(item, indent=2) + "\n")
        return item

    settings = "injector={" + '"logLevel":"info","env":{"A":"b"},"excludeOutboundPorts":"5432"}'
    install = ("install", "meshpass", OLD.source / "deploy/helm/meshpass", f"-n{chart.HOME}")
    chart.output_of("helm", *install, f"--set-json={settings}", cluster=cluster)
    keep("configmaps", "meshpass-injector")
    istiod = released(world.keep(ClusterIstiod(world.new_folder("istiod"), cluster, access)))
    keep("secrets", "istio-ca-secret", "-v1")
    released(world.agent(istiod, envoy=True))
    until(lambda: get("configmaps", "meshpass-ca-status"))
    meshpass("ca", "rotate", "--wait", access)
    meshpass("ca", "revoke", f"--identity={_GUEST}", access)
    keep("secrets", "istio-ca-secret", "-v2")
    for name in ("meshpass-ca-status", "meshpass-ca-ledger", "meshpass-revocations"):
        keep("configmaps", name)

    # An order and a question are gone as soon as istiod has seen them.
    istiod.kill()
    issuer, authority = world.new_folder("issuer"), pki.Authority(pki.Authority())
    save(issuer / "ca-key.pem", pki.key_pem(authority.key))
    save(issuer / "root-cert.pem", pki.pem_of(authority.root))
    for name in ("ca-cert.pem", "cert-chain.pem"):
        save(issuer / name, pki.pem_of(authority.certificate))
    for words, (plural, name), once in (
        (["status", "web"], ("configmaps", "meshpass-status-questions"), lambda x: "web" in str(x)),
        (
            ["ca", "rotate", "--force", f"--issuer={issuer}"],
            ("secrets", "meshpass-ca-order"),
            lambda x: len(x["data"]["order.json"]) > 1000,
        ),
    ):
        with subprocess.Popen([OLD.program("meshpass"), *words, access]) as command:
            keep(plural, name, once=once)
            command.kill()
    cluster.delete(get("secrets", "meshpass-ca-order"))
    questions = get("configmaps", "meshpass-status-questions")
    cluster.delete(questions)
    istiod.start().ready()
    istiod.until(lambda: "web" in meshpass("status", access), within=90)
    del questions["metadata"]["uid"], questions["metadata"]["resourceVersion"]
    cluster.apply(questions)
    keep("configmaps", "meshpass-status-answers", once=lambda item: item.get("binaryData"))


if __name__ == "__main__":
    OUTPUT.mkdir(parents=True, exist_ok=True)
    with open_world() as made:
        record_state_directory(made)
        record_cluster(made)
    (OUTPUT / "recorded-at").write_text(f"{time.time():.0f}\n")
