"""Every secret that exists now. A file's is followed for as long as some client wants it."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager
from typing import NoReturn

from meshpass._internal.errors import MeshpassError
from meshpass._internal.followed_files import FollowedFiles
from meshpass._internal.logs import get_logger
from meshpass._internal.tasks import first_of
from meshpass._internal.watched import Watched, at_each_change
from meshpass._internal.xds.resource import Resource
from meshpass._internal.xds.secret_names import (
    AS_PUBLISHED,
    FOR_ANY_PEER,
    FOR_NAMED_PEERS,
    IDENTITY,
    ROOTS,
)
from meshpass_agent.identity.workload import ServedIdentity
from meshpass_agent.sds.file_secrets import FileSecrets
from meshpass_agent.sds.resources import federated_forms, pair_secret, roots_secret

log = get_logger("sds")

MAX_NAMES = 1000  # on one stream
# The keys under which the catalog has each federated form of ROOTS.
_FORMS = {form: f"{ROOTS} {form}" for form in (FOR_NAMED_PEERS, FOR_ANY_PEER, AS_PUBLISHED)}


class SecretCatalog:
    """Holds the secrets that SDS can serve, and follows a file while a client wants it."""

    def __init__(self, served: Watched[ServedIdentity], files: FileSecrets, *, pkcs8: bool) -> None:
        self.secrets: Watched[Mapping[str, Resource]] = Watched({})
        self._served = served
        self._files = files
        self._pkcs8 = pkcs8
        self._wanted: Counter[str] = Counter()
        self._followers: dict[str, asyncio.Task[None]] = {}

    async def run(self) -> NoReturn:
        await at_each_change(self._publish_identity, self._served)

    def knows(self, name: str) -> bool:
        """Says whether a wanted secret exists, or may come to."""
        return name in (IDENTITY, ROOTS) or name in self._followers

    @contextmanager
    def for_client(self, *, serves_files: bool, form: str = "") -> Iterator["WantedSecrets"]:
        """`form` is the value of the client's FEDERATION_HEADER."""
        wanted = WantedSecrets(self, serves_files=serves_files, form=form)
        try:
            yield wanted
        finally:
            wanted.set(frozenset())

    def hold(self, name: str) -> None:
        self._wanted[name] += 1
        if not self.knows(name):
            try:
                files = self._files.open(name)
            except MeshpassError as error:
                log.warning("a client asked for the unknown secret %.300r: %s", name, error)
            else:
                self._followers[name] = asyncio.create_task(self._follow(name, files))

    def release(self, name: str) -> None:
        self._wanted[name] -= 1
        if not self._wanted[name]:
            del self._wanted[name]
            if follower := self._followers.pop(name, None):
                follower.cancel()
                self._publish(name, None)

    async def _follow(self, name: str, files: FollowedFiles[Resource]) -> None:
        def publish() -> None:
            if self._followers.get(name) is follower:
                self._publish(name, files.latest.value)

        follower = asyncio.current_task()
        await first_of(files.follow(), at_each_change(publish, files.latest))

    def _publish_identity(self) -> None:
        pair, roots, _, crls, federation = self._served.value
        pair = pair and pair.without_root()  # Envoy would keep a copy of it for each cluster
        self._publish(IDENTITY, pair_secret(IDENTITY, pair, pkcs8=self._pkcs8) if pair else None)
        self._publish(ROOTS, roots_secret(ROOTS, roots, crls) if roots else None)
        forms = federated_forms(roots, crls, federation) if roots and federation.roots else {}
        for form, key in _FORMS.items():
            self._publish(key, forms.get(form))

    def _publish(self, name: str, secret: Resource | None) -> None:
        others = {key: value for key, value in self.secrets.value.items() if key != name}
        self.secrets.set({**others, name: secret} if secret else others)


class WantedSecrets:
    """The names that one client wants, and the secrets that it may have."""

    def __init__(self, catalog: SecretCatalog, *, serves_files: bool, form: str) -> None:
        self._catalog = catalog
        self._roots_key = _FORMS.get(form, ROOTS)
        self._serves_files = serves_files
        self._names: Set[str] = frozenset()

    def secrets(self) -> Mapping[str, Resource]:
        """The catalog also has the files that other clients want."""
        known = self._catalog.secrets.value
        secrets = {name: secret for name, secret in known.items() if name not in _FORMS.values()}
        if self._roots_key in known:
            secrets[ROOTS] = known[self._roots_key]
        if self._serves_files:
            return secrets
        return {name: secrets[name] for name in (IDENTITY, ROOTS) if name in secrets}

    def coming(self) -> frozenset[str]:
        """Returns the wanted names that this client has, or may come to have."""
        return frozenset(filter(self._catalog.knows, filter(self._allows, self._names)))

    def set(self, names: Set[str]) -> None:
        if len(names) > MAX_NAMES:
            raise MeshpassError(f"a client may ask for at most {MAX_NAMES:,} secrets")
        for name in names - self._names:
            if self._allows(name):
                self._catalog.hold(name)
            else:
                log.warning(
                    "refused the secret %.300r: users other than the agent's get only %s and %s",
                    *(name, IDENTITY, ROOTS),
                )
        for name in filter(self._allows, self._names - names):
            self._catalog.release(name)
        self._names = names

    def _allows(self, name: str) -> bool:
        return self._serves_files or name in (IDENTITY, ROOTS)
