"""Finds and merges kubeconfig files by kubectl's rules, and picks one context from them."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, TypeVar

import msgspec

from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import MIB, decode_text, is_absent, read_text
from meshpass._internal.yaml_text import parse_mapping

T = TypeVar("T")

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_STREAM = re.compile(r"/dev/(null|stdin)|/(dev|proc/self)/fd/\d+")
_LIMIT = 16 * MIB


class Variable(msgspec.Struct):
    name: str
    value: str = ""


class Extension(msgspec.Struct):
    name: str
    extension: Any = None


class ExecPlugin(msgspec.Struct, rename="camel"):
    """A credential plugin."""

    command: str
    api_version: Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"]
    args: list[str] | None = None
    env: list[Variable] | None = None
    install_hint: str | None = None
    provide_cluster_info: bool | None = None
    interactive_mode: Literal["Never", "IfAvailable", "Always"] | None = None

    def __post_init__(self) -> None:
        if self.api_version.endswith("/v1") and not self.interactive_mode:
            raise ValueError(f"{self.api_version} needs interactiveMode")


class ClusterEntry(msgspec.Struct, rename="kebab", omit_defaults=True):
    server: str
    tls_server_name: str | None = None
    insecure_skip_tls_verify: bool | None = None
    certificate_authority: str | None = None
    certificate_authority_data: bytes | None = None
    proxy_url: str | None = None
    disable_compression: bool | None = None
    extensions: list[Extension] | None = None

    def __post_init__(self) -> None:
        _at_most_one(self, "certificate-authority", "certificate-authority-data")
        for name in ("certificate-authority", "certificate-authority-data"):
            _at_most_one(self, name, "insecure-skip-tls-verify")


class UserEntry(msgspec.Struct, rename="kebab"):
    client_certificate: str | None = None
    client_certificate_data: bytes | None = None
    client_key: str | None = None
    client_key_data: bytes | None = None
    token: str | None = None
    token_file: str | None = msgspec.field(name="tokenFile", default=None)
    username: str | None = None
    password: str | None = None
    as_user: str | None = msgspec.field(name="as", default=None)
    as_uid: str | None = None
    as_groups: list[str] | None = None
    as_user_extra: dict[str, list[str]] | None = None
    auth_provider: Any = None
    exec: ExecPlugin | None = None

    def __post_init__(self) -> None:
        _at_most_one(self, "client-certificate", "client-certificate-data")
        _at_most_one(self, "client-key", "client-key-data")
        _at_most_one(self, "token", "username")
        if self.auth_provider:
            raise ValueError("auth-provider is not supported; use an exec plugin")
        if not self.as_user and (self.as_uid or self.as_groups or self.as_user_extra):
            raise ValueError("as-uid, as-groups and as-user-extra need a user in `as`")
        if self.has_certificate and not (self.client_key or self.client_key_data):
            raise ValueError("a client certificate needs client-key or client-key-data")

    def __repr__(self) -> str:
        return "<a kubeconfig's user>"  # its fields are secrets

    @property
    def has_certificate(self) -> bool:
        return bool(self.client_certificate or self.client_certificate_data)


class _ContextEntry(msgspec.Struct):
    cluster: str
    user: str | None = None
    namespace: str | None = None


class _File(msgspec.Struct, rename="kebab"):
    """An entry is checked only if it is used, so that one for another cluster stops nothing."""

    current_context: str | None = None
    clusters: list[dict[str, Any]] | None = None
    users: list[dict[str, Any]] | None = None
    contexts: list[dict[str, Any]] | None = None


class Context(NamedTuple):
    """One cluster, and the user who calls it. Its paths are absolute."""

    origin: str
    cluster: ClusterEntry
    user: UserEntry
    namespace: str = "default"

    @classmethod
    def of_this_pod(cls) -> Self:
        host = os.environ.get("KUBERNETES_SERVICE_HOST", "")
        host, port = f"[{host}]" if ":" in host else host, os.environ.get("KUBERNETES_SERVICE_PORT")
        cluster = ClusterEntry(
            f"https://{host}:{port or 443}", certificate_authority=str(_SERVICE_ACCOUNT / "ca.crt")
        )
        user = UserEntry(token_file=str(_SERVICE_ACCOUNT / "token"))
        return cls("the pod's service account", cluster, user)


def load_context(file: Path | None, name: str | None = None) -> Context:
    """Loads a context: by default the current one, from KUBECONFIG or the user's own file."""
    files = {path: _read(path) for path in ([file] if file else _usual_files())}
    origin = os.pathsep.join(map(str, files))
    name = name or next(filter(None, (item.current_context for item in files.values())), None)
    if not name:
        raise MeshpassError(f"{origin} has no current-context", "Choose one with --context.")
    context, _ = _entry(files, "context", name, _ContextEntry)
    cluster, folder = _entry(files, "cluster", context.cluster, ClusterEntry)
    _anchor(folder, cluster, "certificate_authority")
    user = UserEntry()
    if context.user:
        user, folder = _entry(files, "user", context.user, UserEntry)
        _anchor(folder, user, "client_certificate", "client_key", "token_file")
        if user.exec and os.sep in user.exec.command:  # a bare name is looked up on PATH
            _anchor(folder, user.exec, "command")
    return Context(f"the context {name} of {origin}", cluster, user, context.namespace or "default")


class NoKubeconfigError(MeshpassError):
    """No kubeconfig was named, and the user has none."""


def _usual_files() -> list[Path]:
    if listed := os.environ.get("KUBECONFIG"):
        paths = [Path(name) for name in listed.split(os.pathsep) if name]
        if found := [path for path in paths if not is_absent(path)]:
            return found
        raise MeshpassError(f"no file of KUBECONFIG exists: {listed}", "Check KUBECONFIG.")
    with suppress(RuntimeError):  # a user with no home
        if not is_absent(default := Path.home() / ".kube/config"):
            return [default]
    raise NoKubeconfigError("there is no mesh to ask", "Give --kubeconfig FILE.")


def _read(path: Path) -> _File:
    text = _read_stream(path) if _STREAM.fullmatch(str(path)) else read_text(path, _LIMIT)
    return _converted(parse_mapping(text, path), _File, str(path))


def _read_stream(path: Path) -> str:
    """Reads a file such as /dev/stdin or a shell's `<(...)`, which keeps a token off the disk."""
    try:
        with path.open("rb") as stream:
            content = stream.read(_LIMIT + 1)
    except OSError as error:
        raise MeshpassError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > _LIMIT:
        raise MeshpassError(f"{path} is larger than the limit of {_LIMIT:,} bytes")
    return decode_text(content, path)


def _entry(files: dict[Path, _File], kind: str, name: str, model: type[T]) -> tuple[T, Path]:
    """The first file that has the name gives the whole entry, and the folder for its paths."""
    for path, file in files.items():
        entries: Iterable[dict[str, Any]] = getattr(file, f"{kind}s") or ()
        match [entry for entry in entries if entry.get("name") == name]:
            case [entry]:
                fields = _without_line_breaks(entry.get(kind) or {})
                found = _converted(fields, model, f"{path}: the {kind} {name}")
                return found, path.absolute().parent
            case [_, *_]:
                raise MeshpassError(f"{path} has the {kind} {name} twice", "Delete one.")
    raise MeshpassError(
        f"{os.pathsep.join(map(str, files))} has no {kind} named {name!r}",
        "'kubectl config get-contexts' lists the contexts.",
    )


def _without_line_breaks(fields: object) -> object:
    """`base64` wraps its output, and kubectl reads that."""
    if not isinstance(fields, dict):
        return fields
    encoded = {x: y for x, y in fields.items() if str(x).endswith("-data") and isinstance(y, str)}
    return fields | {name: "".join(text.split()) for name, text in encoded.items()}


def _converted(content: object, model: type[T], origin: str) -> T:
    try:
        return msgspec.convert(content, model)
    except msgspec.ValidationError as error:
        raise MeshpassError(f"{origin}: {error}") from None


def _anchor(folder: Path, entry: msgspec.Struct, *fields: str) -> None:
    for field in fields:
        if path := getattr(entry, field):
            setattr(entry, field, str(folder / path))


def _at_most_one(entry: msgspec.Struct, *names: str) -> None:
    values = dict(zip(entry.__struct_encode_fields__, msgspec.structs.astuple(entry), strict=True))
    if all(values[name] for name in names):
        raise ValueError(f"give {' or '.join(names)}, and not both")
