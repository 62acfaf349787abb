"""Decides when the API server's refusal shows that istiod lacks a permission."""

import time
from http import HTTPStatus

from meshpass_istiod.kube.api import ApiError

_STARTING_SECONDS = 7


class Refusal:
    """Tells istiod's own lost permission from an API server that refuses all while it starts."""

    def __init__(self) -> None:
        self._since: float | None = None

    def lasts(self, failure: ApiError | None) -> bool:
        if not failure or failure.status not in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            self._since = None
            return False
        self._since = self._since or time.monotonic()
        return time.monotonic() >= self._since + _STARTING_SECONDS
