"""A credential that is deleted, emptied or forbidden stops serving in a real Envoy."""

import shutil
import socket
import ssl
import time

import pytest

from meshpass._internal.errors import MeshpassError
from meshpass._internal.spiffe_id import SpiffeId
from meshpass._internal.xds.secrets import certificates_in
from meshpass._internal.xds.withdrawal import GRACE_SECONDS, is_placeholder
from meshpass_istiod.credentials.ca_keys import IstiodKeys
from meshpass_istiod.credentials.client_ca_sources import ClientCaSources
from meshpass_istiod.credentials.credential import GatewayCredential
from meshpass_istiod.credentials.sources import Folder
from meshpass_istiod.kube.api import ApiError, ApiUnreachableError
from meshpass_istiod.kube.refusal import Refusal
from tests.agent.doctor.rig import doctor
from tests.istiod.credentials.test_credentials import ANN, CLIENTS, grant, pair, secret, serial_of
from tests.istiod.translate.gateways.edge import (
    bound,
    client_tls,
    gateway,
    gateway_agent,
    https,
    saying,
    server,
)
from tests.support import chart, pki
from tests.support.cluster import Cluster, ClusterIstiod
from tests.support.crds import install_crds
from tests.support.ports import free_port
from tests.support.programs import run, save
from tests.support.web import traffic

OTHER_CA = pki.Authority()
MALLORY, OTHERS = OTHER_CA.leaf("spiffe://others/mallory"), pki.pem_of(OTHER_CA.root)
DEADLINE = 15


class Caller:
    """It takes any certificate, so only the gateway can refuse, and it resumes its sessions."""

    def __init__(self, port, client=ANN, version=ssl.TLSVersion.TLSv1_3):
        self._port, self._tls, self._sessions = port, client_tls(client), {}
        self._tls.check_hostname, self._tls.verify_mode = False, ssl.CERT_NONE
        self._tls.maximum_version = version
        self.resumed = set()

    def reaches(self, name):
        host = f"{name}.example"
        options = {"server_hostname": host, "session": self._sessions.get(name)}
        try:
            plain = socket.create_connection(("127.0.0.1", self._port), 15)
            with self._tls.wrap_socket(plain, **options) as link:
                link.sendall(f"GET / HTTP/1.1\r\nhost: {host}\r\n\r\n".encode())
                if not link.recv(100):
                    return False
                self._sessions[name] = link.session
                self.resumed |= {name} if link.session_reused else set()
                return True
        except OSError:
            return False

    def reached(self, *names):
        return {name for name in names if self.reaches(name)}


def edge_of(port, **tls_by_name):
    """With a wildcard server that covers every host."""
    servers = [
        server(port, "HTTPS", f"{name}.example", **{"credentialName": name} | tls)
        for name, tls in tls_by_name.items()
    ]
    rest = server(port, "HTTPS", "*.example", mode="SIMPLE", credentialName="rest")
    return gateway(*servers, rest), bound("all", "*", http=[saying("ok")])


SIMPLE, MUTUAL, OPTIONAL = ({"mode": mode} for mode in ("SIMPLE", "MUTUAL", "OPTIONAL_MUTUAL"))


@pytest.mark.system
@pytest.mark.cold_start
def test_files_that_are_deleted_or_emptied_are_withdrawn_and_can_be_restored(world):
    istiod, port, mounted = world.istiod(), free_port(), world.folder / "mounted"
    folder = istiod.state / "credentials/shop/edge"
    contents = {
        **{folder / name: pair(f"{name}.example") for name in ("plain", "rest", "damaged", "away")},
        folder / "split": pair("split.example") | {"ca.crt": OTHERS},
        folder / "split-cacert": {"ca.crt": CLIENTS},
        folder / "optional": pair("optional.example") | {"ca.crt": CLIENTS},
        folder / "rsa": pair("both.example", key=pki.new_rsa_key()),
        folder / "ecdsa": pair("both.example"),
        mounted / "pair": pair("file.example"),
        mounted / "kept": pair("fileca.example") | {"ca.crt": CLIENTS},
    }

    def write_all():
        for place, fields in contents.items():
            for field, content in fields.items():
                save(place / field, content)

    def files(name):
        chain, key = (str(mounted / name / field) for field in ("tls.crt", "tls.key"))
        return {"credentialName": "", "serverCertificate": chain, "privateKey": key}

    gone = {
        "plain": SIMPLE,
        "split": MUTUAL,
        "optional": OPTIONAL,
        "file": SIMPLE | files("pair"),
        "fileca": MUTUAL | files("kept") | {"caCertificates": str(mounted / "kept/ca.crt")},
    }
    both = SIMPLE | {"credentialName": "", "credentialNames": ["ecdsa", "rsa"]}
    every = {*gone, "damaged", "away", "both", "other"}
    istiod.apply(*edge_of(port, **gone, damaged=SIMPLE, away=SIMPLE, both=both))
    istiod.start().ready()
    write_all()
    agent = gateway_agent(world, istiod, MESHPASS_KEEP_CREDENTIAL="true").start().ready()
    ann, old_ann = Caller(port), Caller(port, version=ssl.TLSVersion.TLSv1_2)
    mallory, nobody = Caller(port, MALLORY), Caller(port, None)
    for caller in (ann, old_ann):
        agent.until(lambda caller=caller: caller.reached(*every) == caller.resumed == every)
    assert nobody.reached("split", "optional") == {"optional"}

    with traffic(lambda: (nobody.reaches("other"), nobody.reaches("damaged"))) as results:
        for place in (
            folder / "ecdsa",
            folder / "plain",
            folder / "split-cacert",
            mounted / "pair",
        ):
            shutil.rmtree(place)
        for place in (folder / "optional", mounted / "kept"):
            save(place / "ca.crt", b"\n")
        save(folder / "damaged/tls.key", b"half a key")
        agent.until(lambda: not ann.reached(*gone), within=DEADLINE)
        assert not any(caller.reached(*gone) for caller in (old_ann, mallory, nobody))
        assert https(port, "both.example").headers["serial"] == serial_of(contents[folder / "rsa"])
        assert "kubernetes://plain is withdrawn" in doctor(agent).said("FAIL", "expiry")

        # A new istiod saw neither the deletion of split-cacert nor this one.
        istiod.stop()
        shutil.rmtree(folder / "away")
        istiod.start().wait_for_log("split-cacert was deleted.*caCertCredentialName: split", 2)
        agent.until(lambda: not ann.reaches("away"), within=DEADLINE)
        assert not mallory.reaches("split")
    assert set(results) == {(True, True)}

    istiod.stop()
    agent.stop()
    agent.start().wait_for_log("serving the stored configuration")
    agent.until(lambda: ann.reaches("other"))
    assert not ann.reached(*gone, "away")

    write_all()
    istiod.start()
    agent.until(lambda: ann.reached(*every) == every)
    assert not mallory.reaches("split")
    assert "rejected" not in istiod.log

    # The agent reads its mounted files itself, so they stay.
    identity = "--identity=spiffe://cluster.local/ns/shop/sa/edge"
    assert run("meshpass", "ca", "revoke", identity, f"--state-dir={istiod.state}").returncode == 0
    agent.until(lambda: ann.reached(*every) == {"file", "fileca"}, within=DEADLINE)
    undone = run("meshpass", "ca", "revoke", "--undo", identity, f"--state-dir={istiod.state}")
    assert undone.returncode == 0
    agent.until(lambda: ann.reached(*every) == every)


@pytest.mark.system
def test_a_deleted_secret_or_a_lost_permission_is_withdrawn_in_a_cluster(world):
    cluster, port = Cluster(world), free_port()
    install_crds(cluster, "Gateway", "VirtualService")
    cluster.create_namespace("shop")
    gone = {"plain": SIMPLE, "split": MUTUAL, "emptied": MUTUAL, "forbidden": SIMPLE}
    secrets = {
        **{name: secret(name, pair(f"{name}.example")) for name in ("plain", "forbidden", "rest")},
        "split": secret("split", pair("split.example") | {"ca.crt": OTHERS}),
        "split-cacert": secret("split-cacert", {"ca.crt": CLIENTS}),
        "emptied": secret("emptied", pair("emptied.example") | {"ca.crt": CLIENTS}),
    }
    roles = chart.render("Role", "RoleBinding", credentialNamespaces=["shop"])
    cluster.apply(*edge_of(port, **gone), *secrets.values())
    cluster.apply(*(item for item in roles if "credentials" in item["metadata"]["name"]))
    grant(cluster, "edge", verbs=["list"])
    istiod = world.keep(ClusterIstiod(world.new_folder("istiod"), cluster)).start().ready()
    agent = gateway_agent(world, istiod, ISTIO_DELTA_XDS="false").start().ready()
    ann, mallory = Caller(port), Caller(port, MALLORY)
    agent.until(lambda: ann.reached(*gone, "other") == {*gone, "other"})

    with traffic(lambda: mallory.reaches("other")) as results:
        cluster.delete(secrets["plain"])
        cluster.delete(secrets["split-cacert"])
        cluster.apply(secret("emptied", pair("emptied.example") | {"ca.crt": b""}))
        grant(cluster, "edge", verbs=["get"], resourceNames=[*secrets.keys() - {"forbidden"}])
        agent.until(lambda: not ann.reached(*gone), within=DEADLINE)

        istiod.kill()
        istiod.start().wait_for_log("shop/split-cacert was deleted", 2)
        assert not mallory.reaches("split")

        cluster.apply(*secrets.values())
        grant(cluster, "edge", verbs=["list"])
        agent.until(lambda: ann.reached(*gone) == {*gone})

        cluster.server.kill()
        istiod.wait_for_log("the API server at")
        assert ann.reached(*gone) == {*gone}
    assert set(results) == {True}


class Rig:
    """One credential of a state directory, with time in the test's hands."""

    def __init__(self, folder, sds_name):
        self.source, self.folder = Folder(folder), folder / "shop/edge/a"
        self.ca_sources = ClientCaSources(None)
        self.ca_sources._take(None)
        reader = SpiffeId("cluster.local", "shop", "edge")
        self.credential = GatewayCredential(reader, sds_name, self.ca_sources)

    def put(self, fields):
        shutil.rmtree(self.folder, ignore_errors=True)
        for field, content in fields.items():
            save(self.folder / field, content)

    def state_at(self, elapsed):
        self.credential.refresh(self.source, IstiodKeys(), elapsed)
        if not (resource := self.credential.resource):
            return "unsent"
        return "withdrawn" if is_placeholder(certificates_in(resource)[0]) else "served"


def test_a_quick_replacement_withdraws_nothing_but_a_damaged_one_restores_nothing(tmp_path):
    rig = Rig(tmp_path, "kubernetes://a")
    steps = [
        (pair("a"), 0, "served"),
        ({}, 1, "unsent"),
        (pair("a"), GRACE_SECONDS, "served"),
        (pair("a") | {"tls.key": b"damaged"}, 100, "served"),
        (pair("a") | {"tls.key": b""}, 200, "unsent"),
        (pair("a") | {"tls.key": b"damaged"}, 200 + GRACE_SECONDS, "withdrawn"),
    ]
    for fields, elapsed, state in steps:
        rig.put(fields)
        assert (elapsed, rig.state_at(elapsed)) == (elapsed, state)


@pytest.mark.parametrize("left", [{}, {"cacert": b""}, {"cacert": b"\xef\xbb\xbf# none\r\n"}])
def test_ca_crt_does_not_take_over_from_cacert(tmp_path, left):
    rig = Rig(tmp_path, "kubernetes-roots://a-cacert")
    rig.put({"cacert": CLIENTS, "ca.crt": OTHERS})
    assert rig.state_at(0) == "served"

    rig.put({"ca.crt": OTHERS} | left)

    assert [rig.state_at(0), rig.state_at(GRACE_SECONDS)] == ["unsent", "withdrawn"]


@pytest.mark.parametrize("record", [b"{", b'{"version": 2, "used": []}', MeshpassError("refused")])
def test_with_no_readable_record_the_second_choice_of_ca_is_not_sent(tmp_path, record):
    rig = Rig(tmp_path, "kubernetes-roots://a-cacert")
    rig.ca_sources = rig.credential._ca_sources = ClientCaSources(Origin)
    rig.ca_sources._take(record)
    rig.put({"ca.crt": OTHERS})

    assert rig.state_at(0) == "unsent"
    assert "cannot tell whether shop/edge/a-cacert was deleted" in rig.credential.outage.reason


class Origin:
    origin = "the record"


def test_only_a_refusal_that_lasts_is_istiods_lost_permission(monkeypatch):
    refusal, forbidden, away = Refusal(), ApiError(403, ""), ApiUnreachableError(0, "")
    steps = [
        (1, forbidden),
        (3, forbidden),
        (4, away),
        (99, away),
        (100, forbidden),
        (108, forbidden),
    ]
    found = []
    for now, failure in steps:
        monkeypatch.setattr(time, "monotonic", lambda now=now: now)
        found.append(refusal.lasts(failure))

    assert found == [False] * 5 + [True]
