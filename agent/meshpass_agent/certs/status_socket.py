"""How `wait` and `doctor` ask the agent that writes a folder: by a socket in its private folder."""

import json
import os
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import MIB, is_absent
from meshpass_agent.certs.state_folder import state_folder_of

_NAME, _VERSION = "status.sock", 1


class CertsStatus(NamedTuple):
    """What a running agent says of itself."""

    unready: list[str]  # why the files are not ready, if they are not
    reload_fault: str
    outages: list[str]


class NotRunningError(MeshpassError):
    """No agent is writing the folder."""


@asynccontextmanager
async def serving_status(output: Path, status: Callable[[], CertsStatus]) -> AsyncIterator[None]:
    """The caller must hold the folder's lock."""
    import asyncio  # `wait` starts faster without it

    def answer(_: object, writer: asyncio.StreamWriter) -> None:
        writer.write(json.dumps({"version": _VERSION, **status()._asdict()}).encode())
        writer.close()

    with ExitStack() as held:
        try:
            path = held.enter_context(_short_name_in(output))
            path.unlink(missing_ok=True)
            server = await asyncio.start_unix_server(answer, path)
        except OSError as error:
            raise MeshpassError(
                f"cannot listen in {state_folder_of(output)}: {error.strerror}",
                "Choose an --output on a local file system.",
            ) from None
        try:
            yield
        finally:
            server.close()
            with suppress(OSError):
                path.unlink()


def is_served(output: Path) -> bool:
    """Whether the socket is still there."""
    return not is_absent(state_folder_of(output) / _NAME)


def ask_status(output: Path, seconds: float) -> CertsStatus:
    agent = f"the agent of {output}"
    try:
        with _short_name_in(output) as path, socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(seconds)
            connection.connect(str(path))
            with connection.makefile("rb") as reply:
                fields = json.loads(reply.read(MIB))
        if fields.pop("version") == _VERSION:
            return CertsStatus(*(fields[name] for name in CertsStatus._fields))
    except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
        raise NotRunningError(f"no 'meshpass-agent certs' is running for {output}") from None
    except PermissionError:
        raise MeshpassError(f"only its own user and root may ask {agent}") from None
    except OSError as error:
        raise MeshpassError(f"{agent} does not answer: {error.strerror or error}") from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise MeshpassError(f"the answer of {agent} cannot be read") from None
    raise MeshpassError(f"{agent} is of another release")


@contextmanager
def _short_name_in(output: Path) -> Iterator[Path]:
    """A socket's path may have only 107 bytes, and the output folder's may be longer."""
    descriptor = os.open(state_folder_of(output), os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        yield Path(f"/proc/self/fd/{descriptor}/{_NAME}")
    finally:
        os.close(descriptor)
