"""Owner-only HTTP sockets in the state directory, one for each server that shares it."""

import os
import secrets
import socket
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx2 as httpx

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.admin import spare_socket
from meshpass_istiod.storage.state_directory import StateDirectory

CA_STATUS, CA_ORDER, CA_REVOCATION = "/ca/status", "/ca/order", "/ca/revocation"
STATUS = "/status"

_PREFIX, _SUFFIX = "admin-", ".sock"
_ANSWER_SECONDS = 5


@contextmanager
def bound_socket(state: StateDirectory) -> Iterator[socket.socket]:
    path = state.path / f"{_PREFIX}{secrets.token_hex(4)}{_SUFFIX}"
    with ExitStack() as held:
        listener = held.enter_context(socket.socket(socket.AF_UNIX))
        try:
            # Under the lock, so that a socket that does not listen yet is not taken for a dead one.
            with state.writing(), _short_name_of(path) as name:
                _remove_dead(state.path)
                listener.bind(name)
                held.callback(_remove, path)
                path.chmod(0o600)  # nobody can connect before `listen`
                listener.listen()
        except OSError as error:
            raise MeshpassError(f"cannot listen on {path}: {error.strerror}") from None
        yield listener


def ask_each(folder: Path, route: str) -> dict[Path, bytes | MeshpassError]:
    """What each running server answers, or why it does not."""
    return _ask_in_folder(folder, route) | spare_socket.ask_each(folder, route, _ANSWER_SECONDS)


def _ask_in_folder(folder: Path, route: str) -> dict[Path, bytes | MeshpassError]:
    try:
        paths = _sockets_in(folder)
    except OSError as error:
        raise MeshpassError(
            f"cannot read {folder}: {error.strerror}", "Check --state-dir."
        ) from None
    answers: dict[Path, bytes | MeshpassError] = {}
    for path in paths:
        try:
            if _is_alive(path):
                answers[path] = _ask(path, route).raise_for_status().content
        except PermissionError:
            raise MeshpassError(
                f"only its owner may use {path}", "Run this as the user that runs istiod."
            ) from None
        except (OSError, httpx.HTTPError) as error:
            answers[path] = MeshpassError(f"the istiod at {path} does not answer: {error}")
    return answers


def tell_one(folder: Path, route: str, body: bytes) -> None:
    """Sends a command to one server. That is enough, as all of them share their state."""
    for path, answer in _ask_in_folder(folder, CA_STATUS).items():
        if not isinstance(answer, MeshpassError):
            try:
                reply = _ask(path, route, body)
            except (OSError, httpx.HTTPError) as error:
                raise MeshpassError(f"the istiod at {path} does not answer: {error}") from None
            if not reply.is_success:
                raise MeshpassError(reply.text)
            return
    if spare_socket.ask_each(folder, CA_STATUS, _ANSWER_SECONDS):
        raise MeshpassError(
            f"istiod has no socket in {folder}, so it takes no command",
            "See 'meshpass status' for the cause, such as a full or read-only disk.",
        )
    raise none_running(folder)


def none_running(folder: Path) -> MeshpassError:
    return MeshpassError(
        f"no istiod is running with the state directory {folder}", "Start it, or check --state-dir."
    )


def _ask(path: Path, route: str, body: bytes | None = None) -> httpx.Response:
    method, url = "POST" if body else "GET", f"http://localhost{route}"
    # There is no TLS, yet httpx would load the system's roots, which is slow and can fail.
    no_roots = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with _short_name_of(path) as name:
        transport = httpx.HTTPTransport(uds=name, verify=no_roots)
        with httpx.Client(transport=transport, trust_env=False) as client:
            return client.request(method, url, content=body, timeout=_ANSWER_SECONDS)


def _sockets_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.match(f"{_PREFIX}*{_SUFFIX}"))


def _is_alive(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe, _short_name_of(path) as name:
        probe.settimeout(_ANSWER_SECONDS)
        try:
            probe.connect(name)
        except (ConnectionRefusedError, FileNotFoundError):
            return False
    return True


def _remove_dead(folder: Path) -> None:
    for path in _sockets_in(folder):
        with suppress(OSError):  # another user's
            if not _is_alive(path):
                path.unlink()


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


@contextmanager
def _short_name_of(path: Path) -> Iterator[str]:
    """A socket's address has at most 107 bytes, however deep its folder lies."""
    folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)
