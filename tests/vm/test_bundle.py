"""`meshpass vm bundle` for a state directory: what it writes, and what it refuses."""

import errno
import json
import os
import stat
import subprocess
import tempfile
import time
from pathlib import Path

import jwt
import pytest
import yaml

from meshpass._internal.errors import MeshpassError
from meshpass_cli.vm import env_file, folder
from meshpass_istiod.config.gateway.spec import Topology
from meshpass_istiod.translate.inbound.trusted_proxies import TrustedProxies
from tests.support import pki
from tests.support.namespaces import HUB_IPV4, Network
from tests.support.programs import BIN, run, save
from tests.support.web import fetch
from tests.support.world import World
from tests.vm import command
from tests.vm.systemd import read_environment_file

ODD_TEXTS = [
    *("", " padded ", "it's", 'a "b" c', "back\\slash\\", '\\"', "\\n", "%h %%", "é 日本"),
    *("$HOME ${HOME} $$", "$(echo x)", "`echo x`", "a; b # c", "*", "~", "!!", "a=b"),
]


def group(**spec):
    metadata = {"name": "api", "namespace": "shop"}
    head = {"apiVersion": "networking.istio.io/v1", "kind": "WorkloadGroup", "metadata": metadata}
    return head | {"spec": {"template": {"serviceAccount": "api"}} | spec}


def annotated(**proxy_config):
    return group(metadata={"annotations": {"proxy.istio.io/config": json.dumps(proxy_config)}})


def read_by_a_shell(path):
    printed = subprocess.check_output(["sh", "-aec", '. "$0"; env -0', path], env={}, text=True)
    return dict(line.split("=", 1) for line in printed.split("\0") if line)


@pytest.fixture(scope="module")
def istiod():
    with tempfile.TemporaryDirectory(prefix="mp-") as place, (world := World(Path(place))).cleanup:
        hub = world.keep(Network()).hub
        made = world.istiod("--secureGRPCAddr=:15012", "--meshConfig=mesh.yaml")
        made.hub, made.command = hub, [*hub.prefix(), *made.command]
        made.variables["ISTIOD_CUSTOM_HOST"] = "istiod.example.com"
        defaults = {"discoveryAddress": f"{HUB_IPV4}:15012", "concurrency": 3, "statusPort": 15025}
        defaults["gatewayTopology"] = {"numTrustedProxies": 2}
        settings = {"trustDomain": "shop.example", "defaultConfig": defaults}
        save(made.folder / "mesh.yaml", yaml.safe_dump(settings))
        made.start().until(lambda: hub.call(fetch, made.http_port, "/ready").status == 200)
        yield made


class Operator:
    def __init__(self, istiod, place):
        self.output, self.config = place / "out/bundle", place / "config"
        self._hub = istiod.hub
        self._options = [
            *("api", "-n", "shop", "-o", self.output, "--state-dir", istiod.state),
            *("--config-dir", self.config, "--mesh-config", istiod.folder / "mesh.yaml"),
        ]
        self.define(group())

    def define(self, item):
        save(self.config / "group.yaml", yaml.safe_dump(item))

    def bundle(self, *options):
        command.bundle(self._hub, *self._options, *options)
        return read_environment_file(self.output / "cluster.env")

    def refusal(self, *options):
        before = self.written()
        message = command.refusal(self._hub, *self._options, *options)
        assert self.written() == before
        return message

    def written(self):
        found = self.output.parent.rglob("*")
        return {path: path.is_file() and path.read_bytes() for path in found}


@pytest.fixture
def operator(istiod, tmp_path):
    return Operator(istiod, tmp_path)


@pytest.mark.system
def test_what_a_bundle_holds(operator, istiod, capsys):
    template = {"serviceAccount": "api", "ports": {"b": 9090, "a": 8080}, "labels": {"app": "x"}}
    metadata = annotated(concurrency=1)["spec"]["metadata"] | {"labels": {"version": "v2"}}
    operator.define(group(template=template, metadata=metadata, probe={"tcpSocket": {"port": 1}}))

    variables = operator.bundle(
        "--address=istiod.example.com:15012", "--istiod-ip", HUB_IPV4, "--ttl=5m"
    )

    files = {path.name: path.read_text() for path in operator.output.iterdir()}
    assert files.keys() == {"cluster.env", "mesh.yaml", "root-cert.pem", "istio-token", "hosts"}
    assert files["hosts"] == f"{HUB_IPV4} istiod.example.com\n"
    assert files["root-cert.pem"].encode() == istiod.root_pem
    assert variables["TRUST_DOMAIN"] == "shop.example"
    assert variables["ISTIO_INBOUND_PORTS"] == "*"
    assert variables["ISTIO_LOCAL_EXCLUDE_PORTS"] == "22"
    assert (variables["CANONICAL_SERVICE"], variables["CANONICAL_REVISION"]) == ("x", "v2")
    config = yaml.safe_load(files["mesh.yaml"])["defaultConfig"]
    assert config["discoveryAddress"] == "istiod.example.com:15012"
    assert (config["concurrency"], config["readinessProbe"]) == (1, {"tcpSocket": {"port": 1}})
    claims = jwt.decode(files["istio-token"], options={"verify_signature": False})
    assert claims["sub"] == "system:serviceaccount:shop:api"
    assert claims["exp"] - claims["iat"] == 300
    assert stat.S_IMODE(operator.output.stat().st_mode) == 0o700
    assert stat.S_IMODE((operator.output / "istio-token").stat().st_mode) == 0o600
    printed = "".join(capsys.readouterr())
    assert time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(claims["exp"])) in printed
    assert files["istio-token"] not in printed


@pytest.mark.system
@pytest.mark.parametrize("of_group", [0, 2])
def test_a_vm_trusts_only_the_proxies_that_its_group_names(operator, of_group):
    if of_group:
        operator.define(annotated(gatewayTopology={"numTrustedProxies": of_group}))

    metadata = json.loads(operator.bundle().get("ISTIO_METAJSON_ANNOTATIONS", "{}"))

    config = yaml.safe_load((operator.output / "mesh.yaml").read_text())["defaultConfig"]
    trusted = TrustedProxies.of_node(metadata | {"PROXY_CONFIG": config})
    for of_mesh in (2, 1, 0):  # as it was, and after a change
        assert trusted.given(Topology(num_trusted_proxies=of_mesh)) == of_group


@pytest.mark.system
def test_a_group_names_the_ports_to_leave_out(operator):
    name = "traffic.sidecar.istio.io/excludeInboundPorts"
    operator.define(group(metadata={"annotations": {name: "9100 -b 80"}}))
    assert f"{name} of WorkloadGroup shop/api" in operator.refusal()
    operator.define(group(metadata={"annotations": {name: "9100, 22,2222"}}))
    assert operator.bundle()["ISTIO_LOCAL_EXCLUDE_PORTS"] == "22,9100,2222"


@pytest.mark.system
def test_users_text_stays_text_for_systemd_and_for_a_shell(operator):
    texts = {f"ISTIO_META_{number}": text for number, text in enumerate(ODD_TEXTS)}
    labels = {text: text for text in [*ODD_TEXTS, "one\nPATH=two", "\0\ufeff\r"]}
    item = annotated(proxyMetadata=texts)
    item["spec"]["metadata"]["labels"] = labels
    operator.define(item)

    by_systemd = operator.bundle()

    assert texts.items() <= by_systemd.items()
    assert json.loads(by_systemd["ISTIO_METAJSON_LABELS"]) == labels
    assert by_systemd.items() <= read_by_a_shell(operator.output / "cluster.env").items()


@pytest.mark.parametrize("text", ["a\nb", "a\0", "\ufeff", "\uffff", "\r"])
def test_text_that_systemd_would_not_keep_is_refused(text):
    with pytest.raises(MeshpassError, match="NAME has a line break or another character"):
        env_file.encode({"NAME": text})


@pytest.mark.system
def test_a_group_sets_the_agents_variables_and_no_others(operator, capsys):
    foreign = dict.fromkeys(["PATH", "LD_PRELOAD", "PYTHONPATH", "ISTIO_META_A B", "DRY_RUN"], "x")
    own = {"SECRET_TTL": "2h", "ISTIO_META_DNS_CAPTURE": "false"}
    operator.define(annotated(proxyMetadata=foreign | own | {"SERVICE_ACCOUNT": "other"}))

    variables = operator.bundle()

    assert (own | {"SERVICE_ACCOUNT": "api"}).items() <= variables.items()
    assert not foreign.keys() & variables.keys()
    assert capsys.readouterr().err.count("is left out") == len(foreign)


@pytest.mark.system
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-n bank", "no valid WorkloadGroup bank/api (its groups: shop/api)"),
        ("--address localhost:15012", "VMs cannot reach localhost:15012"),
        ("--address 0.0.0.0:15012 --no-check", "VMs cannot reach 0.0.0.0:15012"),
        ("--address [::ffff:127.0.0.1]:1 --no-check", "VMs cannot reach"),
        ("--address a.example:15012 --istiod-ip 127.0.0.1", "cannot reach 127.0.0.1"),
        ("--address istiod.istio-system.svc:15012", "only a cluster's DNS has that name"),
        (f"--address a.example:15012 --istiod-ip {HUB_IPV4}", "does not name a.example. Put"),
        ("--address [fd77::1]:15012", "does not name fd77::1"),
        (f"--address {HUB_IPV4}:1", "Connection refused. Check the address, or give --no-check"),
        (f"--istiod-ip {HUB_IPV4}", "has no name for --istiod-ip"),
        ("--address istiod", "expected host:port"),
        ("--revision blue", "--revision: it is for a cluster"),
        ("--state-dir /nonexistent", "is not a mesh's state directory"),
        ("--config-dir /nonexistent", "Check --config-dir"),
        ("--mesh-config /nonexistent", "Check --mesh-config"),
    ],
)
def test_refusals(operator, options, message):
    assert message in operator.refusal(*options.split())


@pytest.mark.system
def test_a_probe_that_the_agent_would_refuse(operator):
    operator.define(group(probe={"httpGet": {"port": "http"}}))

    assert "the probe of WorkloadGroup shop/api" in operator.refusal()


@pytest.mark.system
def test_an_unknown_field_is_passed_on_whatever_its_name(operator):
    operator.define(group(metadata={"annotations": {"proxy.istio.io/config": "1: one"}}))

    operator.bundle()

    assert (
        yaml.safe_load((operator.output / "mesh.yaml").read_text())["defaultConfig"]["1"] == "one"
    )


@pytest.mark.system
def test_another_meshs_settings(operator, tmp_path):
    save(other := tmp_path / "mesh.yaml", "{}")

    assert "istiod's trust domain is shop.example" in operator.refusal("--mesh-config", other)


@pytest.mark.system
def test_an_address_that_leads_to_another_mesh(operator, istiod, tmp_path):
    (state := tmp_path / "state").mkdir()
    for path in istiod.steady_state:
        if path.name != "root-cert.pem":
            (state / path.name).symlink_to(path)
    save(state / "root-cert.pem", pki.pem_of(pki.Authority().root))

    assert "roots do not verify the server at" in operator.refusal("--state-dir", state)


@pytest.mark.system
def test_only_a_bundle_is_replaced_and_only_by_force(operator):
    operator.bundle()
    assert "Give --force" in operator.refusal()

    before = operator.written()
    operator.bundle("--force")
    assert operator.written().keys() == before.keys()
    assert operator.written() != before

    save(operator.output / "notes.txt", "mine")
    assert "holds notes.txt, which is no part of a bundle" in operator.refusal("--force")
    assert "Not a directory" in operator.refusal("--force", "-o", operator.output / "notes.txt")


@pytest.mark.system
def test_a_full_disk_leaves_the_earlier_bundle_whole(operator, monkeypatch):
    operator.bundle()
    write_new = folder.write_new

    def fail_at_the_token(path, *rest):
        if path.name == folder.TOKEN_FILE:
            raise OSError(errno.ENOSPC, "No space left on device")
        write_new(path, *rest)

    monkeypatch.setattr(folder, "write_new", fail_at_the_token)

    assert "No space left on device" in operator.refusal("--force")


@pytest.mark.loopback
def test_help_has_examples():
    assert (
        "meshpass vm bundle api -n shop -o api" in run("meshpass", "vm", "bundle", "--help").stdout
    )


@pytest.mark.system
def test_a_bundle_serves_any_number_of_vms_unless_its_uses_are_counted(operator, istiod, capsys):
    def join():
        output = tempfile.mkdtemp(dir=operator.config.parent)
        flags = ("--once", f"--token-file={operator.output}/istio-token", f"--output={output}")
        return subprocess.run(
            [*istiod.hub.prefix(), BIN / "meshpass-agent", "certs", *flags],
            env={"PATH": os.environ["PATH"], "ECC_SIGNATURE_ALGORITHM": "ECDSA"} | variables,
            capture_output=True,
            text=True,
        ).stderr

    variables = {name: operator.bundle("--force")[name] for name in ("CA_ADDR", "TRUST_DOMAIN")}
    variables["CA_ROOT_CA"] = str(operator.output / "root-cert.pem")
    assert all("joined as" in join() for _ in range(2))

    operator.bundle("--force", "--uses", "1")
    assert "1 VM can join" in capsys.readouterr().out
    [record] = json.loads((istiod.state / "join-tokens.json").read_text())["tokens"].values()
    assert record["grant"] == {}  # so its certificate opens xDS streams
    assert "joined as spiffe://shop.example/ns/shop/sa/api" in join()
    assert "is spent" in join()
