"""When a certificate is renewed. Times count from its receipt, as certificates are backdated."""

import random

# Whatever the settings and the CA's dates, renewals never spin.
SHORTEST_WAIT = 0.5
_NEAR_EXPIRY = 60


def renew_at(
    received: float, expiry: float, ratio: float, jitter: float, rng: random.Random
) -> float:
    share_left = min(max(ratio + rng.uniform(-jitter, jitter), 0), 1)
    return max(expiry - share_left * (expiry - received), received + SHORTEST_WAIT)


def urgent_at(received: float, expiry: float) -> float:
    """Returns the time from which retries stop backing off."""
    return expiry - max((expiry - received) / 10, _NEAR_EXPIRY)
