"""Follows a directory of YAML files."""

import asyncio
import os
import time
from pathlib import Path
from typing import NamedTuple, NoReturn

import watchfiles

from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import stamp_of
from meshpass._internal.logs import get_logger
from meshpass._internal.outage import Outage
from meshpass._internal.tasks import forever
from meshpass._internal.watched import Watched
from meshpass_istiod.config.diagnostics import Code, Diagnostic
from meshpass_istiod.config.resources import Config
from meshpass_istiod.config.workload_entry import WorkloadEntry
from meshpass_istiod.sources.config_file import ConfigFile, read_config_file
from meshpass_istiod.sources.config_folder import files_in, is_config_file, warnings_about_skipped
from meshpass_istiod.sources.last_good import LastGood

log = get_logger("config")

# File events miss a link's far end and a directory that is replaced, so it is also rescanned.
_RESCAN_SECONDS = 1
_REST_SECONDS, _MOST_LOOKS = 0.2, 25


class _Reading(NamedTuple):
    stamp: tuple[int, ...]
    last_good: ConfigFile | None
    error: str = ""


def verify_directory(directory: Path | None) -> None:
    if directory and not os.access(f"{directory}/.", os.R_OK):
        raise MeshpassError(
            f"{directory} is not a directory that can be read", "Create it, or fix --configDir."
        )


class FileRegistry:
    """Publishes the resources in a directory as `config`, and again whenever they change."""

    def __init__(self, directory: Path | None) -> None:
        self.config: Watched[Config | None] = Watched(None)
        self._directory = directory
        self._readings: dict[Path, _Reading] = {}
        self._last_good = LastGood()
        self.diagnostics: set[Diagnostic] = set()  # what is wrong with the files now
        self._listing = Outage(log, "cannot list --configDir", "--configDir can be listed again")

    def why_unready(self) -> str | None:
        if self.config.value is not None:
            return None
        errors = [reading.error for reading in self._readings.values() if reading.error]
        return self._listing.reason or "\n".join(errors) or "the configuration is not loaded yet"

    def load(self) -> None:
        self._publish(self._scan())

    async def load_in_thread(self) -> None:
        self._publish(await asyncio.to_thread(self._scan) if self._directory else self._scan())

    async def follow(self) -> NoReturn:
        if not self._directory:
            await forever()
        watching = Outage(
            log, "file events are off, so edits apply more slowly", "file events work"
        )
        while True:
            try:
                async for _ in watchfiles.awatch(
                    self._directory,
                    watch_filter=None,
                    debounce=300,
                    rust_timeout=_RESCAN_SECONDS * 1000,
                    yield_on_timeout=True,
                ):
                    watching.clear()
                    await self.load_in_thread()
            except (OSError, RuntimeError) as error:
                watching.report(error)
            await asyncio.sleep(_RESCAN_SECONDS)
            await self.load_in_thread()

    def _scan(self) -> Config | None:
        """The new configuration, if the files have changed and can be served."""
        try:
            readings = self._read_at_rest()
        except OSError as error:
            self._listing.report(f"{error.filename}: {error.strerror}")
            return None
        self._listing.clear()
        started = self.config.value is not None
        if started and readings == self._readings:
            return None
        self._readings = readings
        errors = [reading.error for reading in readings.values() if reading.error]
        if errors and not started:
            # An unread file may hold a policy, and there is no earlier version to go by.
            self._report(_unreadable(errors, "no configuration is served until this is fixed"))
            return None
        files = [reading.last_good for reading in readings.values() if reading.last_good]
        config, problems = self._last_good.settle(
            (item for file in files for item in file.parse_results), complete=not errors
        )
        problems += _unreadable(errors, "what the file last held stays in force")
        self._report(problems + [warning for file in files for warning in file.warnings])
        return config

    def _read_at_rest(self) -> dict[Path, _Reading]:
        """An editor may take a file away, or write it in parts, before its new version is whole.

        So a change to the policies counts only when a second look finds the same.
        """
        earlier = self._readings
        for _ in range(_MOST_LOOKS):
            readings = {path: self._read(path, earlier) for path in files_in(self._directory)}
            if self.config.value is None or _policies_in(readings) == _policies_in(earlier):
                break
            earlier = readings
            time.sleep(_REST_SECONDS)
        return readings

    def _publish(self, config: Config | None) -> None:
        if config is not None and config != self.config.value:
            log.info("serving %d resources", len(config))
            self.config.set(config)

    def _read(self, path: Path, earlier: dict[Path, _Reading]) -> _Reading:
        stamp = stamp_of(path)
        if stamp and path in earlier and earlier[path].stamp == stamp:
            return earlier[path]
        if not is_config_file(path):
            return _Reading(stamp, ConfigFile([], warnings_about_skipped(path)))
        previous = self._readings.get(path)
        try:
            return _Reading(stamp, read_config_file(path))
        except MeshpassError as error:
            return _Reading(stamp, previous.last_good if previous else None, str(error))

    def _report(self, problems: list[Diagnostic]) -> None:
        for problem in problems:
            if problem not in self.diagnostics:
                log.warning("%s", problem)
        self.diagnostics = set(problems)


def _unreadable(errors: list[str], effect: str) -> list[Diagnostic]:
    return [Code.UNREADABLE_FILE.at(None, (), error, effect=effect) for error in errors]


def _policies_in(readings: dict[Path, _Reading]) -> list[object]:
    """Returns what restricts traffic, and the workloads' labels by which it selects."""
    found: list[object] = []
    files = (reading.last_good for reading in readings.values() if reading.last_good)
    for item in (item for file in files for item in file.parse_results):
        if item.deny_placeholder:
            found.append(item.resource or item.deny_placeholder)
        elif item.resource and isinstance(entry := item.resource.spec, WorkloadEntry):
            found.append((item.key, item.resource.labels, entry.labels, entry.service_account))
    return found
