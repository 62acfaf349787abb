"""When a certificate is renewed. Times count from its receipt, as certificates are backdated."""

import random

# Whatever the settings and the CA's dates, renewals never spin.
SHORTEST_WAIT = 0.5
_NEAR_EXPIRY = 60
# Shares of the lifetime that has passed. The latest leaves room before the expiry alert, at 0.8.
_EARLIEST, _USUAL, _LATEST, _LEAST_SPREAD = 0.1, 0.5, 0.75, 0.3


def renew_at(
    received: float, expiry: float, ratio: float, jitter: float, rng: random.Random
) -> float:
    share_left = min(max(ratio + rng.uniform(-jitter, jitter), 0), 1)
    return max(expiry - share_left * (expiry - received), received + SHORTEST_WAIT)


def spread_renewal(received: float, expiry: float, now: float, rng: random.Random) -> float:
    """Picks a time from a wide range, for a certificate that a whole fleet may have got at once.

    The range starts no earlier than `now`, or agents that reload an old one would renew together.
    """
    lifetime = max(expiry - received, SHORTEST_WAIT)
    first = min(max((now - received) / lifetime, _EARLIEST), _LATEST)
    last = min(max(first + _LEAST_SPREAD, _USUAL), _LATEST)
    return received + max(rng.uniform(first, last) * lifetime, SHORTEST_WAIT)


def is_on_schedule(due: float | None, received: float, expiry: float) -> bool:
    """It is not after a start, an outage or a root rotation, each of which lines a fleet up."""
    return due is not None and abs(received - due) <= max((expiry - received) / 100, 1)


def urgent_at(received: float, expiry: float) -> float:
    """Returns the time from which retries stop backing off."""
    return expiry - max((expiry - received) / 10, _NEAR_EXPIRY)
