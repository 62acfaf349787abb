"""What iptables-save printed, which of it is ours, and the script that changes that part."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from meshpass_agent.capture.filter_rules import INBOUND_CHAIN, REPLY_CHAIN
from meshpass_agent.capture.rules import MARK, IptablesRule

# The kernel commits one table at a time. In this order, nat turns capture on after the tables that
# it needs, and before filter stops refusing. The reverse order turns it off with no opening.
TABLES = ("raw", "mangle", "nat", "filter")

_OUR_CHAINS = {
    INBOUND_CHAIN,
    REPLY_CHAIN,
    # Istio's names, so that either program can take over from the other.
    "ISTIO_DIVERT",
    "ISTIO_DROP",
    "ISTIO_INBOUND",
    "ISTIO_IN_REDIRECT",
    "ISTIO_OUTPUT",
    "ISTIO_OUTPUT_DNS",
    "ISTIO_REDIRECT",
    "ISTIO_TPROXY",
}
_ENTRY_CHAINS = ("PREROUTING", "INPUT", "FORWARD", "OUTPUT")
_BYPASS = re.compile(r"-[io] (\S+) -j RETURN")


class Tables:
    """The output of iptables-save, from which it builds the script that changes our rules."""

    def __init__(self, saved: str = "", interfaces: Collection[str] = ()) -> None:
        """`interfaces` are those of -c and -k: Istio's rules for them carry no mark."""
        self._chains: dict[str, dict[str, list[str]]] = defaultdict(dict)
        self._interfaces = interfaces
        self.unreadable = set(re.findall(r"^# Table `(\w+)' (?:is|contains) incomp", saved, re.M))
        table = ""
        for line in saved.split("\n"):
            if line.startswith("*"):
                table = line[1:]
            elif line.startswith(":"):
                self._chains[table][line[1:].split()[0]] = []
            elif line.startswith("-A "):
                chain, _, text = line[3:].partition(" ")
                self._chains[table].setdefault(chain, []).append(text)

    @property
    def has_rules(self) -> bool:
        return any(texts for chains in self._chains.values() for texts in chains.values())

    @property
    def has_our_chains(self) -> bool:
        return any(_OUR_CHAINS & self._chains[table].keys() for table in TABLES)

    @property
    def captures(self) -> bool:
        return any(rule.table == "nat" and rule.chain in _ENTRY_CHAINS for rule in self.ours())

    def ours(self) -> list[IptablesRule]:
        found = []
        for table in TABLES:
            for chain, texts in self._chains[table].items():
                leads = chain in _ENTRY_CHAINS
                for text in texts:
                    if self._is_ours(table, chain, text):
                        found.append(IptablesRule(table, chain, text, leads))
                    else:
                        leads = False
        return found

    def bypasses(self) -> Iterator[str]:
        """Other programs' rules that take a whole interface past ours."""
        for chain in ("PREROUTING", "OUTPUT"):
            for text in self._others_ahead("nat", chain):
                if _BYPASS.fullmatch(text):
                    yield f"-A {chain} {text}"

    def script(self, wanted: Sequence[IptablesRule], *, rewrite: bool = False) -> str:
        """Input for `iptables-restore --noflush`. Empty if our rules are already these."""
        ours = self.ours()
        lines = []
        for table in TABLES if captures(wanted) else TABLES[::-1]:
            old, new = _by_chain(ours, table), _by_chain(wanted, table)
            if changes := list(self._changes(table, old, new, rewrite)):
                lines += [f"*{table}", *changes, "COMMIT"]
        return "".join(f"{line}\n" for line in lines)

    def _changes(
        self,
        table: str,
        old: dict[str, list[IptablesRule]],
        new: dict[str, list[IptablesRule]],
        rewrite: bool,
    ) -> Iterator[str]:
        stale = sorted(_OUR_CHAINS & self._chains[table].keys() - new.keys())
        changed = [
            chain
            for chain in old | new
            if rewrite or not _is_in_place(old.get(chain, []), new.get(chain, []))
        ]
        # Declaring a chain makes it, or empties it.
        yield from (f":{chain} - [0:0]" for chain in sorted(_OUR_CHAINS & {*changed, *stale}))
        for chain in changed:
            if chain in _OUR_CHAINS:
                yield from (f"-A {chain} {text}" for text in _texts(new.get(chain, [])))
            else:
                yield from (f"-D {chain} {text}" for text in _texts(old.get(chain, [])))
                yield from self._insertions(table, chain, new.get(chain, []))
        yield from (f"-X {chain}" for chain in stale)

    def _insertions(self, table: str, chain: str, rules: list[IptablesRule]) -> Iterator[str]:
        """New rules take the place of the old among other programs' rules."""
        ahead = len(self._others_ahead(table, chain))
        texts = self._chains[table].get(chain, [])
        at_end = ahead == sum(not self._is_ours(table, chain, text) for text in texts)
        for number, rule in enumerate(rules, 1):
            if at_end and not rule.leads:
                yield f"-A {chain} {rule.text}"
            else:
                yield f"-I {chain} {number if rule.leads else ahead + number} {rule.text}"

    def _others_ahead(self, table: str, chain: str) -> list[str]:
        """Returns others' rules before the last of ours, or all if the chain has none of ours."""
        texts = self._chains[table].get(chain, [])
        ours = [self._is_ours(table, chain, text) for text in texts]
        end = max((index for index, is_ours in enumerate(ours) if is_ours), default=len(texts))
        return [texts[index] for index in range(end) if not ours[index]]

    def _is_ours(self, table: str, chain: str, text: str) -> bool:
        if chain not in _ENTRY_CHAINS:
            return chain in _OUR_CHAINS
        if text.rpartition("-j ")[2] in _OUR_CHAINS or text.endswith(f" {MARK} -j RETURN"):
            return True
        chains = self._chains[table]
        bypass = _BYPASS.fullmatch(text)
        return (
            bypass is not None
            and bypass[1] in self._interfaces
            and "ISTIO_OUTPUT" in chains
            and text.replace(" -j ", f" {MARK} -j ") not in chains[chain]
        )


def captures(rules: Iterable[IptablesRule]) -> bool:
    """Says whether these send traffic to the proxy, and do not merely refuse some."""
    return any(rule.table == "nat" for rule in rules)


def _is_in_place(found: list[IptablesRule], wanted: list[IptablesRule]) -> bool:
    return _texts(found) == _texts(wanted) and all(
        old.leads or not new.leads for old, new in zip(found, wanted, strict=True)
    )


def _by_chain(rules: Iterable[IptablesRule], table: str) -> dict[str, list[IptablesRule]]:
    chains: dict[str, list[IptablesRule]] = {}
    for rule in rules:
        if rule.table == table:
            chains.setdefault(rule.chain, []).append(rule)
    return chains


def _texts(rules: Iterable[IptablesRule]) -> list[str]:
    return [rule.text for rule in rules]
