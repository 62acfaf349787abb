"""Takes revoked identities out of those that a client accepts from a server."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import groupby

from meshpass_istiod.ca.revocation.revocation_list import Account
from meshpass_istiod.xds.generators.fragments import Fields

# An empty list would accept anyone in the mesh. No certificate has this name.
NOBODY = "revoked://nobody"

# RE2 and Go limit an expression's size and depth.
_MOST_NODES = 200


def spiffe_ids(service_accounts: Iterable[Account], trust_domains: Iterable[str]) -> frozenset[str]:
    return frozenset(
        f"spiffe://{domain}/ns/{namespace}/sa/{name}"
        for domain in trust_domains
        for namespace, name in service_accounts
    )


def without_revoked(names: Sequence[str], revoked: frozenset[str]) -> tuple[str, ...]:
    if not names:
        return ()
    return tuple(name for name in names if name not in revoked) or (NOBODY,)


def mesh_matchers(
    trust_domains: Iterable[str], revoked: frozenset[str] = frozenset()
) -> list[Fields]:
    """String matchers for every id of the mesh that is not revoked."""
    prefixes = tuple(f"spiffe://{domain}/" for domain in trust_domains)
    if not revoked:
        return [{"prefix": prefix} for prefix in prefixes]
    return [{"safe_regex": {"regex": regex}} for regex in _all_but(revoked, prefixes)]


@lru_cache(maxsize=4)
def _all_but(revoked: frozenset[str], prefixes: tuple[str, ...]) -> tuple[str, ...]:
    """Regexes that together match each id that has one of the prefixes and is not revoked.

    Neither a SAN matcher nor RE2 can negate, so these follow the trie of the revoked ids, and
    match where an id leaves it. A revocation covers every alias, so those share one trie.
    """
    paths = {x.removeprefix(item) for item in prefixes for x in revoked if x.startswith(item)}
    any_domain = f"(?:{'|'.join(map(re.escape, prefixes))})"
    pending = [("", sorted(paths))]
    regexes, nodes = [], 0

    def leaving(prefix: str, names: list[str]) -> str:
        nonlocal nodes
        nodes += 1
        longer = (name for name in names if name != prefix)
        branches = {key: [*group] for key, group in groupby(longer, lambda name: name[len(prefix)])}
        alternatives = [] if prefix in names else ["$"]
        alternatives.append(f"[^{re.escape(''.join(branches))}]" if branches else ".")
        for letter, group in branches.items():
            if nodes < _MOST_NODES:
                alternatives.append(re.escape(letter) + leaving(prefix + letter, group))
            else:
                pending.append((prefix + letter, group))
        return f"(?:{'|'.join(alternatives)})"

    while pending:
        prefix, names = pending.pop()
        nodes = 0
        regexes.append(f"{any_domain}{re.escape(prefix)}{leaving(prefix, names)}.*")
    return tuple(regexes)
