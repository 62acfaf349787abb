"""When each JWT key is published, signs and goes."""

from meshpass_istiod.ca.keys.jwt_keyring import Epochs, JwtKeyring, KeyPolicy, new_key

HOUR, DAY = 3600, 86400
POLICY, FIRST_EPOCHS = KeyPolicy("ES256", 300, DAY, HOUR), Epochs()


def maintained(ring, now, epochs=FIRST_EPOCHS, policy=POLICY):
    spare = new_key(policy.algorithm) if ring.needs_key(now, epochs, policy) else ""
    return JwtKeyring.parse(ring.maintained(now, epochs, policy, spare).encode(), "the keys")


def test_each_key_is_published_before_it_signs_and_until_its_tokens_end():
    ring, published, signed = JwtKeyring.of(), {}, {}
    for now in range(0, 3 * DAY + HOUR, 60):
        ring = maintained(ring, now)
        signed.setdefault(ring.signer(now).key, []).append(now)
        for key in ring.keys:
            published.setdefault(key.key, []).append(now)

    assert [times[0] for times in signed.values()] == [0, DAY, 2 * DAY, 3 * DAY]
    assert [signed[key][0] - published[key][0] for key in signed] == [0, HOUR, HOUR, HOUR]
    assert [published[key][-1] - signed[key][-1] for key in signed] == [360, 360, 360, 0]


def test_a_long_stop_or_a_new_algorithm_still_gives_notice():
    first = maintained(JwtKeyring.of(), 0)
    for now, policy in ((30 * DAY, POLICY), (10, POLICY._replace(algorithm="RS256"))):
        ring = maintained(first, now, policy=policy)

        assert ring.signer(now + HOUR - 1) == first.keys[0]
        assert ring.signer(now + HOUR) == ring.keys[1]
        assert ring.keys[1].loaded.algorithm == policy.algorithm
        assert maintained(ring, now + 1) == ring  # a replica with the earlier settings agrees


def test_a_compromise_voids_the_pending_key_too():
    ring = maintained(maintained(JwtKeyring.of(), 0), 1, Epochs(7, 0))

    assert len(ring.keys) == 2
    assert ring.in_force(2, Epochs(8, 8)).signer(2) is None
    (key,) = maintained(ring, 2, Epochs(8, 8)).keys
    assert (key.signs_from, key.key in (old.key for old in ring.keys)) == (2, False)


def test_a_clock_that_was_ahead_does_not_put_off_rotation():
    ring = maintained(maintained(JwtKeyring.of(), 400 * DAY), 0)

    assert len(maintained(ring, DAY).keys) == 2


def test_a_key_stays_for_the_longest_lifetime_of_any_replica():
    ring = maintained(maintained(JwtKeyring.of(), 0), 1, policy=POLICY._replace(token_lifetime=900))
    ring = maintained(ring, 2, Epochs(7, 0))

    assert len(maintained(ring, HOUR + 900, Epochs(7, 0)).keys) == 2
