"""Joins the files and the cluster into one model."""

import asyncio

from meshpass._internal.tasks import first_of
from meshpass._internal.watched import Watched, at_each_change
from meshpass_istiod.assembly import Assembly
from meshpass_istiod.config.mesh_config import MeshConfig
from meshpass_istiod.config.resources import Config
from meshpass_istiod.model.catalog import Catalog, Changes
from meshpass_istiod.registry.files import FileRegistry


class Registry:
    def __init__(self, parts: Assembly, mesh: Watched[MeshConfig]) -> None:
        # These two change only in `refresh`.
        self.catalog = Catalog(mesh.value.trust_domain)
        self.rules: Config | None = (
            None  # all but services and workloads; None until all has synced
        )
        self.changed = asyncio.Event()  # `refresh` has something to do
        self._files = FileRegistry(parts.flags.configDir)
        self._files.load()

    async def run(self) -> None:
        await first_of(self._files.follow(), at_each_change(self.changed.set, self._files.config))

    def why_unready(self) -> str | None:
        return self._files.why_unready()

    def refresh(self) -> Changes:
        """Take in what the sources have gathered. `rules` stays the same object if it is equal."""
        if (config := self._files.config.value) is None or config is self.rules:
            return Changes()
        self.rules = config
        return self.catalog.update(config)
