"""The ranges of user and group ids that OpenShift assigns to a namespace."""

import re
from collections.abc import Mapping
from typing import NamedTuple, Self

_USERS = "openshift.io/sa.scc.uid-range"
_GROUPS = "openshift.io/sa.scc.supplemental-groups"
_BLOCK = re.compile(r"([0-9]{1,10})([-/])([0-9]{1,10})")
_ID_LIMIT = 2**31


class IdRanges(NamedTuple):
    """OpenShift gives the first id of each to a container that names none."""

    users: range
    groups: range

    @classmethod
    def of(cls, annotations: Mapping[str, str]) -> Self | None:
        """Returns None without a valid range. OpenShift itself then refuses the pods."""
        if not (users := _first_block(annotations.get(_USERS, ""))):
            return None
        return cls(users, _first_block(annotations.get(_GROUPS, "")) or users)


def _first_block(text: str) -> range | None:
    """Parses FIRST/COUNT or FIRST-LAST. A block that holds only root's id is of no use."""
    if not (match := _BLOCK.fullmatch(text.partition(",")[0].strip())):
        return None
    first, number = int(match[1]), int(match[3])
    block = range(first, first + number if match[2] == "/" else number + 1)
    return block if 1 < block.stop <= _ID_LIMIT else None
