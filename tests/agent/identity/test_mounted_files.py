"""Certificates that come from files, however those are replaced."""

import socket
from pathlib import Path

import pytest

from tests.support import pki, xds
from tests.support.mounts import WAYS, as_kubelet
from tests.support.programs import save

CA = pki.Authority()


def holds(leaf):
    return lambda secret: xds.chain_pem(secret) == leaf.files["cert-chain.pem"]


def pair_name(folder):
    return f"file-cert:{folder}/cert-chain.pem~{folder}/key.pem"


def test_every_way_of_replacing_files_reaches_sds_again_and_again(world, fake):
    agent = world.agent(fake).start().ready()
    folders = {way: agent.folder / way.__name__ for way in WAYS}
    stream = agent.sds(
        *map(pair_name, folders.values()),
        *(f"file-root:{folder}/root-cert.pem" for folder in folders.values()),
    )

    for _ in range(5):
        leaf = pki.Authority().leaf()
        for way, folder in folders.items():
            way(folder, leaf)
        for folder in folders.values():
            assert stream.wait_for(pair_name(folder), holds(leaf))
            root = leaf.files["root-cert.pem"]
            name = f"file-root:{folder}/root-cert.pem"
            assert stream.wait_for(name, lambda secret, root=root: xds.roots_pem(secret) == root)


@pytest.mark.parametrize(
    ("folder", "variables"),
    [
        ("etc/certs", {}),
        ("etc/certs", {"FILE_MOUNTED_CERTS": "true"}),
        ("var/run/secrets/workload-spiffe-credentials", {}),
    ],
)
def test_mounted_files_stand_in_for_the_ca(world, fake, folder, variables):
    agent = world.agent(fake, OUTPUT_CERTS="out", **variables)
    first, second = fake.authority.leaf(), fake.authority.leaf()
    as_kubelet(agent.folder / folder, first)
    stream = agent.start().ready().sds("default", "ROOTCA")
    stream.wait_for("default", holds(first))

    as_kubelet(agent.folder / folder, second)

    stream.wait_for("default", holds(second))
    output = agent.folder / "out/cert-chain.pem"
    agent.until(lambda: output.read_bytes() == second.files["cert-chain.pem"])
    assert xds.roots_pem(stream.wait_for("ROOTCA")) == fake.root_pem
    assert not fake.calls


def test_gke_has_its_own_file_names(world, fake):
    agent, leaf = world.agent(fake, CA_PROVIDER="GkeWorkloadCertificate"), CA.leaf()
    assert "certificates.pem is missing or empty" in agent.refusal()
    names = ("private_key.pem", "certificates.pem", "ca_certificates.pem")
    for name, content in zip(names, leaf.files.values(), strict=True):
        save(agent.folder / "var/run/secrets/workload-spiffe-credentials" / name, content)

    assert holds(leaf)(agent.start().ready().sds("default").wait_for("default"))


def test_proxy_metadata_can_name_the_mounted_files(world, fake):
    agent, leaf = world.agent(fake, FILE_MOUNTED_CERTS="true"), fake.authority.leaf()
    leaf.write(agent.folder / "own")
    agent.root_file.unlink()
    agent.proxy_config["proxyMetadata"] = {
        "ISTIO_META_TLS_CLIENT_KEY": "own/key.pem",
        "ISTIO_META_TLS_CLIENT_CERT_CHAIN": "own/cert-chain.pem",
        "ISTIO_META_TLS_CLIENT_ROOT_CERT": "own/root-cert.pem",
    }

    assert holds(leaf)(agent.start().ready().sds("default").wait_for("default"))
    assert fake.root_stream()


def test_files_that_arrive_late_are_waited_for(world, fake):
    agent, leaf = world.agent(fake, FILE_MOUNTED_CERTS="true").start(), CA.leaf()
    agent.unready("no certificate yet: cannot read etc/certs/")
    waiting = agent.sds("default")

    leaf.write(agent.folder / "etc/certs")

    assert holds(leaf)(waiting.wait_for("default"))
    assert not fake.calls


def test_the_last_good_pair_serves_while_key_and_chain_disagree(world, fake):
    agent, first, second = world.agent(fake), CA.leaf(), CA.leaf()
    folder = first.write(agent.folder / "etc/certs")
    stream = agent.start().ready().sds("default")
    stream.wait_for("default")

    save(folder / "cert-chain.pem", second.files["cert-chain.pem"])
    agent.wait_for_log("the key in etc/certs/key.pem does not match")

    assert holds(first)(agent.sds("default").wait_for("default"))
    assert agent.metrics()["istio_agent_num_file_secret_failures_total"] >= 1
    save(folder / "key.pem", second.files["key.pem"])
    assert holds(second)(stream.secrets()["default"])


def test_envoy_gets_canonical_pem(world, fake):
    agent, leaf = world.agent(fake, PKCS8_KEY="true"), pki.Authority(CA).leaf()
    for name, content in leaf.files.items():
        messy = b"\xef\xbb\xbfBag Attributes\n" + content.strip()
        save(agent.folder / "etc/certs" / name, messy.replace(b"\n", b"\r\n"))
    stream = agent.start().ready().sds("default", "ROOTCA")

    assert xds.chain_pem(stream.wait_for("default")) == leaf.files["cert-chain.pem"]
    assert xds.private_key_pem(stream.wait_for("default")) == leaf.files["key.pem"]
    assert xds.roots_pem(stream.wait_for("ROOTCA")) == leaf.files["root-cert.pem"]


def test_the_systems_whole_bundle_is_served(world, fake):
    bundle = Path("/etc/ssl/certs/ca-certificates.crt").read_bytes()

    secret = world.agent(fake).start().ready().sds("file-root:system").wait_for("file-root:system")

    assert xds.roots_pem(secret).count(b"BEGIN") == bundle.count(b"BEGIN") > 50


def test_the_agents_store_is_never_served_even_through_a_link(world, fake):
    agent = world.agent(fake).start().ready()
    agent.until(agent.store.exists)
    CA.leaf().write(agent.store)
    (agent.folder / "link").symlink_to(agent.store)

    stream = agent.sds(pair_name("link"), f"file-root:{agent.token_file}")

    agent.wait_for_log("is the agent's token or store, which is never served", 2)
    stream.subscribe(xds.type_urls.SECRET, "ROOTCA")
    assert list(stream.secrets()) == ["ROOTCA"]


def test_a_setting_confines_file_names_to_folders(world, fake):
    agent = world.agent(fake, MESHPASS_FILE_SECRET_DIRS="allowed:other").start().ready()
    for name in ("allowed", "allowed-not"):
        CA.leaf().write(agent.folder / name)

    stream = agent.sds(pair_name("allowed/../allowed-not"))
    agent.wait_for_log("outside the folders of MESHPASS_FILE_SECRET_DIRS")
    stream.subscribe(xds.type_urls.SECRET, pair_name("allowed"))

    assert list(stream.secrets()) == [pair_name("allowed")]


@pytest.fixture
def external(world):
    """Listens on an agent's workload socket, and never answers."""

    def listen(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        server = world.keep(socket.socket(socket.AF_UNIX))
        server.bind(str(path))
        server.listen(100)
        return server

    return listen


def test_a_live_external_server_keeps_its_socket_and_the_identity(world, fake, external):
    agent, leaf = world.agent(fake), CA.leaf()
    external(agent.socket)
    inode, folder = agent.socket.stat().st_ino, leaf.write(agent.folder / "own")

    agent.start().ready()

    files = agent.sds(
        pair_name(folder), socket=agent.socket.parents[1] / "credential-uds/files-socket"
    )
    assert holds(leaf)(files.wait_for(pair_name(folder)))
    agent.stop()
    assert agent.socket.stat().st_ino == inode
    assert not fake.calls


def test_a_dead_socket_is_taken_over(world, fake, external):
    agent = world.agent(fake)
    external(agent.socket).close()

    assert agent.start().ready().sds("default").wait_for("default")


def test_an_external_server_that_starts_late_can_be_waited_for(world, fake, external):
    agent = world.agent(fake, WORKLOAD_IDENTITY_SOCKET_FILE="spire.sock")
    assert "no SDS server listens there" in agent.refusal()
    agent.variables["MESHPASS_EXTERNAL_SDS"] = "true"
    agent.start().unready("no external SDS server listens on .*spire.sock")

    external(agent.socket.with_name("spire.sock"))

    agent.ready()
