"""Files that other users may read or replace. These are warnings: the agent works all the same."""

import shlex
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from meshpass._internal.credential import COMBINED_FILE
from meshpass._internal.sidecar import paths
from meshpass_agent.doctor.findings import PERMISSIONS, DoctorFinding
from meshpass_agent.doctor.keys import key_files
from meshpass_agent.doctor.sidecar import ExaminedSidecar


def check_permissions(sidecar: ExaminedSidecar) -> Iterator[DoctorFinding]:
    found = list(_loose_files(sidecar))
    yield from found or [PERMISSIONS.ok("no key, token or root is open to other users")]


def _loose_files(sidecar: ExaminedSidecar) -> Iterator[DoctorFinding]:
    plan, config, pairs = sidecar.plan, sidecar.config, key_files(sidecar)
    keys = [path for files in pairs for path in (files.key, files.key.with_name(COMBINED_FILE))]
    secrets = [paths.TOKEN, *keys]
    trusted = [*plan.root_files, *(path for files in pairs for path in (files.chain, files.roots))]
    for path in dict.fromkeys([*secrets, *trusted, config.flags.meshConfig or paths.MESH_CONFIG]):
        mode = _mode_of(path)
        if path in secrets and mode & stat.S_IROTH and not config.is_in_pod:
            is_output = config.is_output(path.parent)
            fix = "Narrow MESHPASS_OUTPUT_CERTS_MODE." if is_output else _chmod("o-rw", path)
            yield PERMISSIONS.warn(f"every user may read {path}, whose mode is {mode:04o}", fix)
        elif mode & stat.S_IWOTH:
            fault = f"every user may write to {path}, whose mode is {mode:04o}"
            yield PERMISSIONS.warn(fault, _chmod("o-w", path))
    if (mode := _mode_of(store := config.store_path)) & 0o077:
        fault = f"other users may enter {store}, whose mode is {mode:04o}"
        yield PERMISSIONS.warn(fault, _chmod("700", store))
    socket = config.workload_socket
    if not (config.is_in_pod or plan.external_sds) and _is_open_to_all(socket):
        yield PERMISSIONS.warn(
            f"every user may take the workload's key from {socket}",
            "Unset MESHPASS_SOCKET_MODE, and set MESHPASS_SOCKET_GROUP to the application's group.",
        )


def _is_open_to_all(socket: Path) -> bool:
    is_in_reach = all(_mode_of(folder) & stat.S_IXOTH for folder in socket.resolve().parents)
    return is_in_reach and bool(_mode_of(socket) & stat.S_IWOTH)


def _mode_of(path: Path) -> int:
    with suppress(OSError):
        return stat.S_IMODE(path.stat().st_mode)
    return 0


def _chmod(mode: str, path: Path) -> str:
    return f"chmod {mode} {shlex.quote(str(path.absolute()))}"
