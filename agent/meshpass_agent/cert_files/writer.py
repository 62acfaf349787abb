"""Keeps OUTPUT_CERTS current, whether or not anything subscribes."""

import asyncio
import os
import stat
from functools import partial
from pathlib import Path
from typing import NoReturn

from meshpass._internal.clock import Clock, format_time
from meshpass._internal.credential import CHAIN_FILE, KEY_FILE, ROOTS_FILE
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import has_content, make_directory
from meshpass._internal.followed_files import next_look
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.revoked import RevocationState
from meshpass._internal.tasks import first_of
from meshpass._internal.watched import Watched
from meshpass_agent.cert_files.contents import PUBLIC_MODE, file_contents
from meshpass_agent.cert_files.folder import AtomicFolder
from meshpass_agent.cert_files.revocations import RevocationsWriter
from meshpass_agent.identity.workload import ServedIdentity
from meshpass_agent.runtime import metrics
from meshpass_agent.settings.configuration import Configuration

log = get_logger("files")

_RETRY_SECONDS = 1


class CertFileWriter:
    """Writes the key, chain and trust bundle to a folder whenever they change."""

    def __init__(
        self,
        path: Path,
        config: Configuration,
        served: Watched[ServedIdentity],
        revocations: Watched[RevocationState],
        clock: Clock,
    ) -> None:
        _prepare(path)
        self.written = Watched(ServedIdentity())
        access = _mode(config), config.consumers.output_group
        self._folder = AtomicFolder(path, *access)
        self._revocations = RevocationsWriter(path, PUBLIC_MODE, access[1], revocations)
        self._contents = partial(
            file_contents,
            pkcs8=config.identity.pkcs8 is not False,
            pkcs12_password=config.consumers.pkcs12_password if config.consumers.pkcs12 else "",
        )
        self._served = served
        self._clock = clock
        self._outage = Outage(log, "the certificate files are stale", "the files are current again")

    async def run(self) -> NoReturn:
        await first_of(self._write_each_credential(), self._revocations.run())

    async def _write_each_credential(self) -> NoReturn:
        while True:
            served = await self._served.wait_for(lambda served: served.credential)
            assert served.credential is not None
            files = self._contents(served.credential, served.extra_roots)
            try:
                await asyncio.to_thread(self._folder.write, files)
            except MeshpassError as error:
                metrics.OUTPUT_FAILURES.add()
                self._outage.report(error)
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                self._outage.clear()
                self.written.set(served)
                await first_of(self._served.changed_from(served), self._until_deleted())

    async def _until_deleted(self) -> None:
        paths = [self._folder.path / name for name in (KEY_FILE, CHAIN_FILE, ROOTS_FILE)]
        while all(map(has_content, paths)):
            await next_look()
        await next_look()  # lets a recursive delete finish

    def why_unready(self) -> str | None:
        pair = self.written.value.pair
        if pair is None:
            fault = f"{self._folder.path} has no certificate yet"
        elif self._clock.now() >= pair.expiry:
            fault = f"the certificate in {self._folder.path} expired at {format_time(pair.expiry)}"
        else:
            return None
        return ": ".join(filter(None, [fault, self._outage.reason]))


def _mode(config: Configuration) -> int:
    if config.consumers.output_mode:
        return config.consumers.output_mode
    if config.consumers.output_group is not None:
        return 0o640
    return 0o644 if config.is_in_pod else 0o600


def _prepare(path: Path) -> None:
    make_directory(path, 0o755, "OUTPUT_CERTS")
    if not os.access(path, os.W_OK | os.X_OK):
        raise MeshpassError(
            f"cannot write to {path}", "Check OUTPUT_CERTS, and who owns the folder."
        )
    status = path.stat()
    if (
        status.st_mode & stat.S_ISVTX
        and status.st_mode & stat.S_IWOTH
        and status.st_uid != os.geteuid()
    ):
        log.warning(
            "Linux may not let other users follow links in %s, which is sticky and world-writable: "
            "point OUTPUT_CERTS at a folder inside it",
            path,
        )
