"""What the demo shows. Each scene returns what it observed, or raises."""

import http.client
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from typing import NamedTuple

import grpc

from meshpass import Identity
from meshpass._internal import pem
from meshpass._internal.credential import ROOTS_FILE
from meshpass._internal.errors import MeshpassError
from meshpass_cli.demo.mesh import (
    EGRESS,
    INGRESS_V1,
    INGRESS_V2,
    NAMESPACE,
    SERVICE,
    TCP_EGRESS,
    DemoMesh,
    get,
)

CLIENT = f"spiffe://cluster.local/ns/{NAMESPACE}/sa/client"
SERVER = f"spiffe://cluster.local/ns/{NAMESPACE}/sa/server"


class SceneReply(NamedTuple):
    """One request, as the server's Envoy described it to the application."""

    version: str
    caller: str
    receiver: str
    certificate: str  # the hash of the caller's


def call(mesh: DemoMesh, port: int = EGRESS) -> SceneReply:
    try:
        status, body = get(mesh.port(port), host=SERVICE)
    except (OSError, http.client.HTTPException) as error:
        raise MeshpassError(f"a request through the mesh failed: {error}") from None
    if status != 200:
        raise MeshpassError(f"a request through the mesh got {status}: {body.strip()}")
    reply = json.loads(body)
    seen = dict(re.findall(r"(\w+)=([^;]*)", reply["envoy_saw"] or ""))
    return SceneReply(
        reply["version"], seen.get("URI", ""), seen.get("By", ""), seen.get("Hash", "")
    )


def mutual_tls(mesh: DemoMesh) -> str:
    answer = call(mesh)
    if (answer.caller, answer.receiver) != (CLIENT, SERVER):
        raise MeshpassError(f"the server's Envoy saw {answer.caller!r} call {answer.receiver!r}")
    return (
        "A request crossed both Envoys over mutual TLS. The server's Envoy saw\n"
        f"  caller  {answer.caller}\n  itself  {answer.receiver}"
    )


def plain_text_refused(mesh: DemoMesh) -> str:
    try:
        status, _ = get(mesh.port(INGRESS_V1))
    except ConnectionRefusedError:
        raise MeshpassError("nothing listens on the server's port") from None
    except (ConnectionResetError, BrokenPipeError):
        return "A plain-text caller was refused: the server's Envoy closed its connection."
    raise MeshpassError(f"a plain-text caller got the answer {status}")


def rotation(mesh: DemoMesh) -> str:
    answers = [call(mesh, TCP_EGRESS)]

    def rotated() -> SceneReply | None:
        answers.append(call(mesh, TCP_EGRESS))
        return answers[-1] if len({answer.certificate for answer in answers}) > 2 else None

    last = mesh.wait_for("the client's certificate to rotate", rotated)
    return (
        f"The client's certificate rotated twice ({answers[0].certificate[:8]} to "
        f"{last.certificate[:8]})\n  under {len(answers)} requests, and none failed."
    )


def root_rotation(mesh: DemoMesh) -> str:
    roots_file = mesh.folder / "client" / "certs" / ROOTS_FILE
    [old], started, answers = pem.read_certificates(roots_file), time.monotonic(), []
    command = mesh.run_command("ca", "rotate", "--wait", f"--state-dir={mesh.state}")

    def has_ended() -> bool | None:
        answers.append(call(mesh, TCP_EGRESS))
        return command.child.poll() is not None or None

    mesh.wait_for("the root to be replaced", has_ended)
    roots = pem.read_certificates(roots_file)
    if command.child.returncode or old in roots:
        raise MeshpassError(f"the root was not replaced: {command.log.read_text()}")
    return (
        f"'meshpass ca rotate' replaced the root key in {time.monotonic() - started:.0f} s,\n"
        f"  under {len(answers)} new connections, and none failed."
    )


def endpoint_change(mesh: DemoMesh) -> str:
    before, started = call(mesh), time.monotonic()
    old, new = (f"http: {mesh.port(port)}" for port in (INGRESS_V1, INGRESS_V2))
    mesh.save_config(mesh.config_file.read_text().replace(old, new))
    after = mesh.wait_for(
        "the endpoint to move",
        lambda: answer if (answer := call(mesh)).version != before.version else None,
    )
    return (
        f"An edit of mesh.yaml moved the endpoint from {before.version} to {after.version}.\n"
        f"  It reached Envoy, through the agent, in {time.monotonic() - started:.2f} s."
    )


def fetched_certificate(mesh: DemoMesh) -> str:
    # By a relative path, as a socket's may have only 107 bytes.
    with chdir(mesh.folder / "client"), Identity.from_socket() as identity:
        if identity.spiffe_id != CLIENT:
            raise MeshpassError(f"the client's agent served {identity.spiffe_id}")
        left = identity.expiry.timestamp() - time.time()
        return (
            f"A gRPC client fetched its certificate from the agent, with {left:.0f} s left:\n"
            f"  {identity.spiffe_id}"
        )


def python_programs(mesh: DemoMesh) -> str:
    with (
        Identity.from_files(mesh.folder / "server" / "certs") as serving,
        Identity.from_files(mesh.folder / "client" / "certs") as calling,
    ):
        who_am_i: grpc.RpcMethodHandler[bytes, bytes] = grpc.unary_unary_rpc_method_handler(
            lambda _, context: serving.caller_of(context).encode()
        )
        handler = grpc.method_handlers_generic_handler("demo.Hello", {"WhoAmI": who_am_i})
        server = grpc.server(ThreadPoolExecutor(), [handler])
        address = f"127.0.0.1:{serving.add_port(server, '127.0.0.1:0', allow=CLIENT)}"
        server.start()
        try:
            allowed, stranger = (_ask(identity, address) for identity in (calling, serving))
        finally:
            server.stop(None).wait()
    if allowed != CLIENT or isinstance(stranger, str):
        raise MeshpassError(
            f"the grpcio server answered the client {allowed}, and another {stranger}"
        )
    return (
        "With no Envoy, a grpcio server on the certificate files refused another\n"
        f"  identity, and let in {allowed}"
    )


def _ask(identity: Identity, address: str) -> str | grpc.StatusCode:
    with identity.channel(address, expect=SERVER) as channel:
        ask: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary("/demo.Hello/WhoAmI")
        try:
            answer = ask(b"", timeout=5)
        except grpc.RpcError as error:
            return error.code()
    return answer.decode()


SCENES = (
    mutual_tls,
    plain_text_refused,
    rotation,
    root_rotation,
    endpoint_change,
    fetched_certificate,
    python_programs,
)
