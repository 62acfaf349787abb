"""The certificates of the mesh's CA whose ends istiod announces."""

from collections.abc import Iterator

from meshpass._internal.expiry import LARGEST_BUNDLE, LAST_SHARE_OF_LIFE, Expiry, expiries_of
from meshpass_istiod.ca.keys.keys import Keys

# After an abort, a rotation begins at half of its share. It then has half of the rest to finish.
_OVERDUE = 1 / 4


def ca_expiries(keys: Keys, renewal_share: float) -> Iterator[Expiry]:
    """A root that istiod replaces at `renewal_share` of its life is near only once that is late."""
    issuer, keyring, place = keys.issuer.value, keys.keyring.value, f"of {keys.source.origin}"
    share = LAST_SHARE_OF_LIFE
    if keyring and renewal_share and not keyring.signer.is_supplied:
        share = min(share, renewal_share * _OVERDUE)
    yield from expiries_of("root", keys.roots.value, place, share)
    if issuer:
        yield from expiries_of("issuer", issuer.intermediates, place)
        if len(keys.roots.value) > LARGEST_BUNDLE:
            yield from expiries_of("root", (issuer.anchor,), place, share)
