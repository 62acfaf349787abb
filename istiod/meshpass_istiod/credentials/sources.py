"""Where credentials are kept, and the folder that keeps them for a mesh with no cluster."""

from collections.abc import Set
from pathlib import Path
from typing import Protocol

from meshpass._internal import pem
from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import is_absent, read_file, stamp_of
from meshpass._internal.spiffe_id import SpiffeId
from meshpass_istiod.credentials.contents import FIELD_NAMES, Fields, GoneError
from meshpass_istiod.ir.credential_names import NO_CREDENTIAL, CredentialPlace

Needs = Set[tuple[SpiffeId, str]]  # each reader, with each name that it may ask for


class NotYetError(Exception):
    """The source is finding out, and wakes its reader when it knows."""


class CredentialSource(Protocol):
    """A place from which gateways' credentials are read."""

    def origin(self, reader: SpiffeId, name: str) -> str:
        """Returns its name for messages."""

    def place_of(self, reader: SpiffeId, name: str) -> str:
        """Returns its name for stored state, which no replica or moved folder changes."""

    def read(self, reader: SpiffeId, name: str) -> Fields | None:
        """Returns a credential's fields, or None if it does not exist.

        Raises MeshpassError, GoneError or NotYetError.
        """

    def keep_only(self, needs: Needs) -> None:
        """Forgets every credential but these."""


class Folder:
    """Reads credentials from `<namespace>/<account>/<name>/`, which also says who may have each."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._read: dict[tuple[SpiffeId, str], tuple[list[tuple[int, ...]], Fields]] = {}

    def origin(self, reader: SpiffeId, name: str) -> str:
        return str(self._path / self.place_of(reader, name))

    def place_of(self, reader: SpiffeId, name: str) -> str:
        """What a Gateway has from another namespace is one level deeper, under that one's name."""
        place = CredentialPlace.named(name, reader.namespace)
        inner = "" if place.namespace == reader.namespace else f"{place.namespace}/"
        return f"{reader.namespace}/{reader.service_account}/{inner}{place.name}"

    def read(self, reader: SpiffeId, name: str) -> Fields | None:
        if name == NO_CREDENTIAL or is_absent(folder := Path(self.origin(reader, name))):
            return None
        paths = [folder / field for field in FIELD_NAMES]
        stamps = list(map(stamp_of, paths))
        if self._read.get((reader, name), [None])[0] != stamps:
            present = (path for path in paths if not is_absent(path))
            fields = {path.name: _read_field(path) for path in present}
            self._read[reader, name] = stamps, fields
        return self._read[reader, name][1]

    def keep_only(self, needs: Needs) -> None:
        self._read = {key: found for key, found in self._read.items() if key in needs}


def _read_field(path: Path) -> bytes:
    try:
        return read_file(path, pem.MAX_PEM_BYTES)
    except MeshpassError as error:
        if isinstance(error.__cause__, PermissionError):
            raise GoneError(error.cause) from None
        raise
