"""A small document that all replicas share: a file in the state directory, or an API object."""

import asyncio
import gzip
import io
import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable
from typing import NamedTuple, NoReturn, Protocol

from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import MIB, read_file, replace_file, stamp_of
from meshpass._internal.tasks import first_of, forever
from meshpass_istiod.kube import kinds
from meshpass_istiod.kube.api import Api, Json
from meshpass_istiod.kube.informer import Informer
from meshpass_istiod.storage.state_directory import StateDirectory

Content = bytes | None  # None while there is no document
Change = Callable[[Content], Content]

_LOOK_SECONDS = 0.2
_MAX_FILE_BYTES = 32 * MIB
_MAX_OBJECT_BYTES = MIB  # Kubernetes' limit for all the values of a ConfigMap or a Secret


class TooLargeError(MeshpassError):
    """Nothing was written, as it could not be stored, or not be read again."""


def _verify_size(size: int, limit: int, origin: str) -> None:
    if size > limit:
        raise TooLargeError(f"{origin} would be larger than the limit of {limit:,} bytes")


class SharedDocument(Protocol):
    """A small document that any replica can update atomically and follow."""

    origin: str  # as messages call it

    async def update(self, change: Change) -> None:
        """No other writer comes between. `change` may be asked twice; None leaves all as it is."""

    async def follow(self, take: Callable[[Content | MeshpassError], None]) -> NoReturn:
        """Call `take` at first, and after each change."""


async def read_document(document: SharedDocument) -> Content:
    """Reads what it holds now. A watch may be behind."""
    seen: list[Content] = []
    await document.update(seen.append)
    return seen[-1]


class FileDocument:
    """A shared document in a file of the state directory."""

    def __init__(self, state: StateDirectory, name: str) -> None:
        self.origin = str(state.path / name)
        self._state, self._name = state, name

    async def update(self, change: Change) -> None:
        def under_lock() -> None:
            with self._state.writing():
                if (content := change(self.read_now())) is not None:
                    _verify_size(len(content), _MAX_FILE_BYTES, self.origin)
                    replace_file(self._state.path / self._name, content, 0o600)

        await asyncio.to_thread(under_lock)

    async def follow(self, take: Callable[[Content | MeshpassError], None]) -> NoReturn:
        seen = None
        while True:
            if (stamp := stamp_of(self._state.path / self._name)) != seen:
                try:
                    content, seen = self.read_now(), stamp
                except MeshpassError as error:
                    take(error)
                else:
                    take(content)
            await asyncio.sleep(_LOOK_SECONDS)

    def read_now(self) -> Content:
        path = self._state.path / self._name
        return read_file(path, _MAX_FILE_BYTES) if self._state.holds(self._name) else None


class DocumentLocation(NamedTuple):
    """Where a document is in a cluster. With no cluster, `key` is its file's name."""

    kind: kinds.Kind
    name: str
    key: str
    is_large: bool = False  # then a cluster has it gzipped
    drains: bool = True  # whether a replica that cannot follow it stands aside for another


class ClusterDocument:
    """A shared document under one key of a ConfigMap or a Secret."""

    def __init__(self, api: Api, namespace: str, place: DocumentLocation) -> None:
        is_secret = place.kind == kinds.SECRETS
        self.origin = f"the {'Secret' if is_secret else 'ConfigMap'} {namespace}/{place.name}"
        self._api, self._namespace, self._place = api, namespace, place
        self._path = place.kind.path(namespace, place.name)
        self._is_text = not (is_secret or place.is_large)
        self._field = "data" if is_secret or self._is_text else "binaryData"

    async def update(self, change: Change) -> None:
        def changed(item: Json) -> Json | None:
            if (content := change(self.content_of(item))) is None:
                return None
            _verify_size(len(content), _MAX_FILE_BYTES, self.origin)
            if self._place.is_large:
                content = gzip.compress(content, compresslevel=3)
            text = (content if self._is_text else b64encode(content)).decode()
            fields = item.get(self._field, {}) | {self._place.key: text}
            size = sum(map(len, fields.values()))
            _verify_size(size if self._is_text else size * 3 // 4, _MAX_OBJECT_BYTES, self.origin)
            return item | {self._field: fields}

        await self._api.update(self._path, changed)

    async def follow(self, take: Callable[[Content | MeshpassError], None]) -> NoReturn:
        kind, name, *_ = self._place
        drains = self._place.drains
        watch = Informer(
            self._api, kind, self.content_of, namespace=self._namespace, name=name, drains=drains
        )

        def deliver(_: object = None) -> None:
            take(watch.items.get((self._namespace, name)))

        async def report_until_synced() -> NoReturn:
            while not watch.synced.is_set():
                if failure := watch.failure():
                    take(failure)
                await asyncio.sleep(_LOOK_SECONDS)
            await forever()

        watch.on_change(deliver)
        watch.on_sync(deliver)
        await first_of(watch.run(), report_until_synced())

    def content_of(self, item: Json) -> Content:
        if (text := item.get(self._field, {}).get(self._place.key)) is None:
            return None
        content = str(text).encode() if self._is_text else b64decode(text)
        return self._unpacked(content) if self._place.is_large else content

    def _unpacked(self, packed: bytes) -> bytes:
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(packed)).read(_MAX_FILE_BYTES + 1)
        except (OSError, EOFError, zlib.error):
            raise MeshpassError(f"{self.origin} is damaged: it is not gzip") from None
        if len(content) > _MAX_FILE_BYTES:
            raise MeshpassError(
                f"{self.origin} is larger than the limit of {_MAX_FILE_BYTES:,} bytes, unpacked"
            )
        return content
