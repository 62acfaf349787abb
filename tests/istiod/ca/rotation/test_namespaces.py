"""When the namespaces' root ConfigMaps hold up a rotation's step."""

import time

import pytest

from meshpass_istiod.ca.keys.keyring import Keyring
from meshpass_istiod.ca.rotation.progress import FORCED_GRACE_SECONDS, Progress, advanced
from tests.istiod.ca.rotation.test_state_machine import NEW, OLD

NOW = time.time()
SPREADING = Keyring(OLD).begin(NEW, NOW).advance(NOW)
RETIRING = SPREADING.advance(NOW).advance(NOW).advance(NOW)
COMPROMISED = Keyring(OLD).begin_compromised(NEW, NOW)
QUEUED, REFUSED, LATER = {"a": "", "b": ""}, {"a": "403"}, FORCED_GRACE_SECONDS + 1


@pytest.mark.parametrize(
    ("keyring", "lagging", "seconds", "left_behind"),
    [
        (SPREADING, {}, 0, ()),
        (SPREADING, QUEUED, LATER, None),
        (SPREADING, REFUSED, LATER, None),
        (RETIRING, QUEUED, LATER, None),
        (SPREADING.forced(), QUEUED, 0, None),
        (SPREADING.forced(), QUEUED, LATER, ("the root ConfigMap in 2 namespaces",)),
        (SPREADING.forced(), REFUSED, 0, ("the root ConfigMap in the namespace a",)),
        (COMPROMISED, QUEUED, LATER, None),
        (COMPROMISED, REFUSED, 0, ("the root ConfigMap in the namespace a",)),
    ],
    ids=range(9),
)
def test_a_step_waits_or_says_which_it_left_behind(keyring, lagging, seconds, left_behind):
    progress = Progress.of(keyring, {}, is_settled=True).with_namespaces(lambda: lagging)

    after = advanced(keyring, [progress], NOW + seconds)

    assert (None if after is keyring else after.rotation.left_behind) == left_behind
