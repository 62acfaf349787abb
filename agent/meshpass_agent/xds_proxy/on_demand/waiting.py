"""Works out, with no I/O, whether Envoy holds a call for a name that nobody has answered."""

from meshpass._internal.xds import type_urls
from meshpass._internal.xds.subscription import Request
from meshpass._internal.xds.variants import DELTA

PATIENCE_SECONDS = 1
LONGEST_SECONDS = 3  # even if Envoy is still warming a cluster, which is not discovery's delay
# Callers choose Host headers, so names are kept only as hashes, and only this many.
MOST_NAMES = 20_000
_FORGOTTEN_SECONDS = 10

_ASKED_FOR = (type_urls.CLUSTER, type_urls.VIRTUAL_HOST)


class WaitingNames:
    """Follows all the streams of one Envoy, which lists every old name again on each."""

    def __init__(self) -> None:
        self._seen = {hash("*")}
        self._since: dict[int, float] = {}  # oldest first
        self._started: set[str] = set()
        self._unanswered: str | None = None  # the nonce of the last clusters
        self._is_envoys_turn = False
        self._turn_began = 0.0

    @property
    def deadline(self) -> float | None:
        """When discovery is late, if any name is waiting."""
        if (oldest := next(iter(self._since.values()), None)) is None:
            return None
        began = float("inf") if self._is_envoys_turn else max(oldest, self._turn_began)
        return min(began + PATIENCE_SECONDS, oldest + LONGEST_SECONDS)

    def begin_stream(self) -> None:
        self._started, self._unanswered, self._is_envoys_turn = set(), None, False

    def request(self, request: Request, now: float) -> None:
        type_url = request.type_url
        is_first = type_url not in self._started
        self._started.add(type_url)
        if is_warm := type_url == type_urls.CLUSTER and request.response_nonce == self._unanswered:
            self._unanswered = None
        if is_warm or (type_url == type_urls.ENDPOINTS and request.resource_names_subscribe):
            self._is_envoys_turn, self._turn_began = False, now
        if type_url == type_urls.VIRTUAL_HOST:  # Envoy may ask for these again
            self._seen.difference_update(map(hash, request.resource_names_unsubscribe))
        for name in map(hash, request.resource_names_subscribe) if type_url in _ASKED_FOR else ():
            if is_first and (name in self._seen or len(self._seen) >= MOST_NAMES):
                continue
            if len(self._seen) < MOST_NAMES:
                self._seen.add(name)
            if len(self._since) < MOST_NAMES:
                self._since.setdefault(name, now)

    def response(self, type_url: str, nonce: str, payload: bytes) -> None:
        if type_url == type_urls.CLUSTER:
            self._unanswered = nonce
        if type_url in (type_urls.CLUSTER, type_urls.ENDPOINTS):
            self._is_envoys_turn = self._unanswered is not None
        if self._since and type_url in _ASKED_FOR:
            response = DELTA.parse_response(payload)
            answered = (name for x in response.resources for name in (x.name, *x.aliases))
            for name in (*answered, *response.removed_resources):
                self._since.pop(hash(name), None)

    def forget_old(self, now: float) -> None:
        """A name that not even the copy answered must not end every stream from now on."""
        self._since = {x: at for x, at in self._since.items() if now - at < _FORGOTTEN_SECONDS}
