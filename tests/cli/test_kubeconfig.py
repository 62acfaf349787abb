"""A kubeconfig makes us the same user, by the same way, as it makes kubectl."""

import asyncio
import base64
import json
import os
import pty
import select
import socket
import socketserver
import subprocess
import threading

import pytest
import yaml

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.kube.api import Api
from meshpass_istiod.kube.connection import ApiConnection
from meshpass_istiod.kube.kubeconfig import ClusterEntry, Context, UserEntry, load_context
from tests.support import needs, pki
from tests.support.cluster import ADMIN_TOKEN, Cluster
from tests.support.programs import BIN, run, save
from tests.support.world import open_world

pytestmark = pytest.mark.system

CLIENTS = pki.Authority()
V1 = "client.authentication.k8s.io/v1"
REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
ADMIN = {"token": ADMIN_TOKEN}


@pytest.fixture(scope="module")
def cluster():
    with open_world() as world:
        save(clients := world.folder / "clients.pem", pki.pem_of(CLIENTS.root))
        yield Cluster(world, f"--client-ca-file={clients}")


class Proxy(socketserver.ThreadingTCPServer):
    """An HTTP and SOCKS5 proxy that leads every name to the API server."""

    daemon_threads = True

    def __init__(self, cluster):
        super().__init__(("127.0.0.1", 0), None)
        self.cluster, self.asked_for = cluster, []
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def finish_request(self, caller, _):
        if (opening := caller.recv(4096)).startswith(b"CONNECT"):
            self.asked_for.append(opening.split()[1].decode().rpartition(":")[0])
            caller.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            caller.sendall(b"\5\0")
            self.asked_for.append(caller.recv(4096)[5:-2].decode())
            caller.sendall(b"\5\0\0\1" + bytes(6))
        with socket.create_connection(("127.0.0.1", self.cluster.port)) as server:
            other = {caller: server, server: caller}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)

    def handle_error(self, *_):
        pass


@pytest.fixture
def proxy(cluster):
    with Proxy(cluster) as made:
        yield made
        made.shutdown()


@pytest.fixture
def write(cluster, tmp_path, monkeypatch):
    """Writes a kubeconfig into a folder that is not the working one, and names it in KUBECONFIG."""
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("HTTPS_PROXY", "NO_PROXY", "ALL_PROXY"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.lower(), raising=False)

    def write(user=ADMIN, server=None, name="config", **fields):
        config = json.loads(cluster.kubeconfig.read_text())
        config["users"][0]["user"] = user
        config["clusters"][0]["cluster"] |= server or {}
        save(path := tmp_path / "kube" / name, yaml.safe_dump(config | fields))
        monkeypatch.setenv("KUBECONFIG", str(path))
        return path

    return write


async def _ask(api):
    reply = await api.call("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", REVIEW)
    return reply["status"]["userInfo"]


def ours(context=None):
    async def ask():
        api = Api(load_context(None, context))
        try:
            return await _ask(api)
        finally:
            await api.close()

    return asyncio.run(ask())


def kubectl(context=None):
    command = [needs.tool("kubectl"), "auth", "whoami", "-ojson", f"--context={context or ''}"]
    return subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, timeout=60)


def whoami(context=None):
    """Who both are taken for."""
    done, found = kubectl(context), ours(context)
    assert done.returncode == 0, done.stderr
    assert found == json.loads(done.stdout)["status"]["userInfo"]
    return found


def client_pair(name):
    key = pki.new_key()
    subject = pki.x509.Name([pki.x509.NameAttribute(pki.NameOID.COMMON_NAME, name)])
    dates = CLIENTS.root.not_valid_before_utc.timestamp(), 2**32
    builder = pki._builder(subject, CLIENTS, key.public_key(), *dates)
    return pki.pem_of(builder.sign(CLIENTS.key, pki.hashes.SHA256())), pki.key_pem(key)


def plugin(folder, script, **fields):
    save(path := folder / "kube/bin/login", f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return {"exec": {"apiVersion": V1, "command": "bin/login", "interactiveMode": "Never"} | fields}


def printing(**status):
    reply = {"apiVersion": V1, "kind": "ExecCredential", "status": status}
    return f"cat <<END\n{json.dumps(reply)}\nEND"


def certificate_status(name):
    certificate, key = client_pair(name)
    return {"clientCertificateData": certificate.decode(), "clientKeyData": key.decode()}


def test_a_user_acts_as_another(write):
    extra = {"example.com/team": ["a", "b"]}
    write(ADMIN | {"as": "zoë", "as-uid": "7", "as-groups": ["dev", "ops"], "as-user-extra": extra})

    groups = ["dev", "ops", "system:authenticated"]
    assert whoami() == {"username": "zoë", "uid": "7", "groups": groups, "extra": extra}


@pytest.mark.parametrize(
    "command",
    [
        "status",
        "ca status",
        "ca rotate",
        "ca revoke --identity cluster.local/ns/a/sa/b",
        "check",
        "vm bundle group -n shop -o bundle",
    ],
)
def test_each_command_has_only_the_rights_of_its_context(write, tmp_path, command):
    users = [{"name": "test", "user": ADMIN}, {"name": "guest", "user": ADMIN | {"as": "guest"}}]
    contexts = [
        {"name": name, "context": {"cluster": "test", "user": name}} for name in ("test", "guest")
    ]
    variables = {"KUBECONFIG": str(write(users=users, contexts=contexts))}

    done = run("meshpass", *command.split(), "--context=guest", cwd=tmp_path, variables=variables)

    refusal = "the permission to list pods" if command == "check" else 'User "guest" cannot'
    assert (done.returncode, refusal in done.stdout + done.stderr) == (1, True), done.stderr


@pytest.mark.parametrize("way", ["http", "socks5", "HTTPS_PROXY"])
def test_a_proxy_is_used_and_the_server_is_verified_by_another_name(write, proxy, monkeypatch, way):
    # Nothing listens at this port, so only the proxy leads to the server.
    server = {"server": "https://api.localhost:1", "tls-server-name": "127.0.0.1"}
    if way == "HTTPS_PROXY":
        monkeypatch.setenv(way, proxy.address)
    else:
        server["proxy-url"] = f"{way}://{proxy.address}"
    write(server=server)

    assert whoami()["username"] == "admin"
    assert set(proxy.asked_for) == {"api.localhost"}


@pytest.mark.parametrize(
    ("variables", "is_proxied"),
    [
        ({"NO_PROXY": "192.0.2.0/24"}, False),
        ({"NO_PROXY": "other.example, 192.0.2.7"}, False),
        ({"NO_PROXY": "*"}, False),
        ({"NO_PROXY": "198.51.100.0/24"}, True),
        ({"HTTPS_PROXY": "", "ALL_PROXY": "127.0.0.1:1"}, False),
    ],
)
def test_the_proxy_variables_are_read_as_kubectl_reads_them(
    write, monkeypatch, variables, is_proxied
):
    for name, value in ({"HTTPS_PROXY": "127.0.0.1:1"} | variables).items():
        monkeypatch.setenv(name, value)

    unused = ApiConnection(Context("a test", ClusterEntry("https://192.0.2.7:6443"), UserEntry()))

    assert bool(unused._proxy()) is is_proxied


def test_a_server_that_lacks_the_tls_server_name_is_refused(write):
    write(server={"tls-server-name": "other.example"})

    assert kubectl().returncode
    with pytest.raises(MeshpassError, match=r"not valid for 'other\.example'"):
        ours()


def test_paths_start_at_the_file_that_has_them(write, cluster, tmp_path):
    certificate, key = client_pair("carol")
    roots = (cluster.folder / "root-cert.pem").read_bytes()
    for name, content in {"crt": certificate, "key": key, "ca": roots, "t": ADMIN_TOKEN}.items():
        save(tmp_path / "kube" / name, content)
    server = {"certificate-authority": "ca"}

    write({"client-certificate": "crt", "client-key": "../kube/key"}, server)
    assert whoami()["username"] == "carol"
    write({"tokenFile": "t"}, server)
    assert whoami()["username"] == "admin"


def test_files_are_merged_and_the_first_to_have_a_name_wins(write, tmp_path, monkeypatch):
    certificate, key = (base64.b64encode(part).decode() for part in client_pair("carol"))
    carol = {"client-certificate-data": certificate, "client-key-data": key}
    other = {"name": "other", "context": {"cluster": "test", "user": "other"}}
    users = [{"name": "test", "user": carol}, {"name": "other", "user": ADMIN}]
    unset = {"clusters": None, "current-context": ""}
    files = [
        write(name="a", users=users, contexts=[other], **unset),
        "",
        tmp_path / "absent",
        write(),
    ]
    monkeypatch.setenv("KUBECONFIG", ":".join(map(str, files)))

    assert whoami()["username"] == "carol"
    assert whoami("other")["username"] == "admin"


def test_base64_may_have_line_breaks(write):
    certificate, key = (base64.encodebytes(part).decode() for part in client_pair("ann"))
    write({"client-certificate-data": certificate, "client-key-data": key})

    assert whoami()["username"] == "ann"


def test_a_kubeconfig_may_be_a_pipe_or_dev_null(write, monkeypatch):
    path = write()
    monkeypatch.setenv("KUBECONFIG", f"/dev/null:{path}")
    assert whoami()["username"] == "admin"

    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as source:
        monkeypatch.setenv("KUBECONFIG", f"/dev/fd/{source.stdout.fileno()}")
        assert ours()["username"] == "admin"


def test_a_plugin_gives_a_certificate_and_is_told_of_the_cluster(write, tmp_path):
    noting = f'echo "$KUBERNETES_EXEC_INFO" >> "$NOTES"\n{printing(**certificate_status("dave"))}'
    variables = [{"name": "NOTES", "value": str(notes := tmp_path / "notes")}]
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]
    write(
        plugin(tmp_path, noting, env=variables, provideClusterInfo=True), {"extensions": extensions}
    )

    assert whoami()["username"] == "dave"
    by_kubectl, by_us = map(json.loads, filter(None, notes.read_text().splitlines()))
    assert by_us == by_kubectl


async def test_a_plugin_is_asked_again_only_after_an_expiry_or_a_refusal(write, tmp_path):
    def answer(**status):
        return plugin(tmp_path, printing(**status))

    past = {"expirationTimestamp": "2020-01-01T00:00:00Z"}
    api = Api(load_context(write(answer(token="wrong"))))
    with pytest.raises(MeshpassError, match="401"):
        await _ask(api)
    names = []
    for name, expiry in (("erin", past), ("frank", past), ("grace", {}), ("unasked", {})):
        answer(**certificate_status(name), **expiry)
        names.append((await _ask(api))["username"])
    await api.close()

    assert names == ["erin", "frank", "grace", "grace"]


def test_a_plugin_prompts_once_on_the_terminal(write, tmp_path):
    prompting = f"echo Password: >&2; read -r typed\n{printing(token='$typed')}"
    write(plugin(tmp_path, prompting, interactiveMode="Always"))
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{ADMIN_TOKEN}\n".encode())

    command = [BIN / "meshpass", "check", "--cluster", "--json"]
    done = subprocess.run(command, stdin=terminal, capture_output=True, text=True, timeout=60)
    os.close(keyboard)
    os.close(terminal)

    assert done.stderr == "Password:\n"
    assert json.loads(done.stdout)["objects"] > 0
    assert kubectl().returncode
    with pytest.raises(MeshpassError, match="must prompt, and standard input is not a terminal"):
        ours()


@pytest.mark.parametrize(
    ("user", "server", "message"),
    [
        (ADMIN | {"as-groups": ["a"]}, {}, "the user test: .* need a user in `as`"),
        (ADMIN | {"as": ["a"]}, {}, r"the user test: .*\$\.as"),
        (ADMIN | {"username": "a"}, {}, "token or username"),
        ({"token": f"{ADMIN_TOKEN}\nx"}, {}, "the token is not one line"),
        ({"client-certificate": "a"}, {}, "needs client-key"),
        ({"auth-provider": {"name": "gcp"}}, {}, "auth-provider is not supported"),
        ({"exec": {"apiVersion": V1, "command": "true"}}, {}, "needs interactiveMode"),
        (ADMIN, {"proxy-url": "ftp://me:secret@127.0.0.1:1"}, "proxy-url is not a URL"),
        (ADMIN, {"insecure-skip-tls-verify": True}, "or insecure-skip-tls-verify"),
        (ADMIN, {"certificate-authority": "absent"}, "kube/absent: No such file"),
    ],
)
def test_what_kubectl_refuses_is_refused_by_name(write, user, server, message):
    write(user, server)

    assert kubectl().returncode
    with pytest.raises(MeshpassError, match=message) as refusal:
        ours()
    assert ADMIN_TOKEN not in str(refusal.value)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("script", "fields", "message"),
    [
        ("exit 7", {}, "exited with status 7"),
        (f"echo {ADMIN_TOKEN}", {}, "did not print an ExecCredential"),
        (printing(clientKeyData="a"), {}, "a token, or a certificate with its key"),
        ("", {"command": "absent", "installHint": "Install it."}, r"No such file.*Install it\."),
    ],
)
def test_a_plugin_that_fails_is_named(write, tmp_path, script, fields, message):
    write(plugin(tmp_path, script, **fields))

    with pytest.raises(MeshpassError, match=f"the credential plugin .*{message}") as refusal:
        ours()
    assert ADMIN_TOKEN not in str(refusal.value)


def test_a_context_that_is_absent_is_named(write):
    with pytest.raises(MeshpassError, match="config has no context named 'tset'"):
        load_context(write(), "tset")
