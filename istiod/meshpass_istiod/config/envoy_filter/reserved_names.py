"""Refuses a value that names one of the filters by which istiod enforces policies.

By that name a route could switch the filter off, and another filter could pass for it.
"""

import re
from typing import Any

from meshpass_istiod.config.conversion import InvalidError, as_list, mappings_in
from meshpass_istiod.config.diagnostics import FieldPath

_RESERVED = re.compile(
    r"(http|tcp)-(reserved-headers|custom(-match)?|jwt|audit|(next-)?(deny|allow)"
    r"|handshake|trust-domains)"
)


def refuse_reserved_names(value: Any, path: FieldPath, *, is_filter: bool) -> None:
    filters = [value] if is_filter else []
    names: list[object] = []
    for field, content in (pair for item in mappings_in(value) for pair in item.items()):
        spelled = str(field).replace("_", "").lower()
        if spelled in ("filters", "httpfilters"):
            filters += as_list(content)
        elif spelled == "typedperfilterconfig" and isinstance(content, dict):
            names += content
    names += (item.get("name") for item in filters if isinstance(item, dict))
    if name := next((x for x in names if _RESERVED.fullmatch(str(x))), None):
        text = f"the filter {name} enforces policies, so no patch may name it"
        raise InvalidError(path, text, "give your own filter another name")
