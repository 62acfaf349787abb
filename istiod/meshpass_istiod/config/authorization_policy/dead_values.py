"""Finds the values of an authorization rule that no request or connection can match."""

import re
from collections.abc import Iterator

from meshpass_istiod.config.authorization_policy.attributes import Attribute, AttributeCondition

_CURLY_QUOTES = "\u2018\u2019\u201a\u201c\u201d\u201e"
_INVISIBLE = "\u00a0\u200b\u202f\u2060\ufeff"  # the spaces that come with copied text
_PSEUDO_HEADERS = (":authority", ":method", ":path", ":protocol", ":scheme")
_ONE_EACH = "has a comma or a space; give each value an item of its own"

# These may be credentials, so no message quotes them. They may also hold any character.
_FREE_TEXT = frozenset(
    {
        Attribute.HEADER,
        Attribute.CLAIM,
        Attribute.AUDIENCES,
        Attribute.PRESENTER,
        Attribute.METADATA,
    }
)
_INNER_STAR = (r"^\*.*\*|.\*.", "has a * that is no wildcard; give one, at the start or the end")
_TWO_STARS = (r"^\*.*\w\*$", _INNER_STAR[1])  # free text may hold a star, as */* does
# For each attribute: a pattern to search a value for, and why such a value never matches.
_FAULTS: dict[Attribute, tuple[tuple[str, str], ...]] = {
    Attribute.METHOD: (
        (r"[, ]", _ONE_EACH),
        _INNER_STAR,
        (r"[a-z]", "is not in capitals, as methods are"),
        (r"[^A-Z0-9*_-]", "is not a method's name"),
    ),
    Attribute.PATH: (
        (r"^[^/*]", "does not start with /"),
        (r",/", "has a comma between paths; give each an item of its own"),
        (r"[?#]", "has a query or a fragment, and paths are matched without those"),
        (r"[^!-~]", "has a space or a character outside ASCII; percent-encode it"),
        (r"^\*.*\*|[^{*]\*(?!\*?}).", "has a * that is no wildcard; write {*} for one segment"),
    ),
    Attribute.HOST: (
        (r"[, ]", _ONE_EACH),
        _INNER_STAR,
        (r"[^A-Za-z0-9.:*%~_\[\]-]", "is not a host in ASCII, with or without a port"),
    ),
    Attribute.SERVER_NAME: (
        (r"[, ]", _ONE_EACH),
        _INNER_STAR,
        (r"[^a-z0-9.*_-]", "is not a server name in lower case, with no port"),
    ),
    Attribute.PRINCIPAL: (
        (r"[, ]", _ONE_EACH),
        # A star may also end the trust domain.
        (r"^\*.*\*|/.*\*.|.\*[^/]", _INNER_STAR[1]),
        (
            r"[^A-Za-z0-9./*@_-]|//|^/|/$|^[^/*]+$|^(?!\*)[^/]*[A-Z]"
            r"|^cluster\.local/(?!ns/[^/]+/sa/[^/]+$|.*\*$)",
            "is not <trust domain>/ns/<namespace>/sa/<account>",
        ),
    ),
    Attribute.NAMESPACE: (
        (r"[, ]", _ONE_EACH),
        (r"[^A-Za-z0-9./*_-]|^[^*]*/[^*]*$", "is not a namespace's name"),
    ),
    Attribute.ACCOUNT: (
        (r"[, ]", _ONE_EACH),
        (r"[^A-Za-z0-9./@_-]", "is not <account> or <namespace>/<account>"),
    ),
    Attribute.REQUEST_PRINCIPAL: (_INNER_STAR, (r"^[^/*]+$", "is not <issuer>/<subject>")),
    Attribute.HEADER: (
        (r"^[ \t]|[ \t]$", "starts or ends with a space, which HTTP removes"),
        _TWO_STARS,
    ),
    **dict.fromkeys((Attribute.CLAIM, Attribute.AUDIENCES, Attribute.PRESENTER), (_TWO_STARS,)),
    Attribute.PORT: ((r"^0+$", "is no connection's port"),),
    **dict.fromkeys(
        (Attribute.SOURCE_IP, Attribute.REMOTE_IP, Attribute.DESTINATION_IP),
        ((r"^(0\.0\.0\.0|::)$", "is no host's address; add /0 to match every address"),),
    ),
}


def dead_values(condition: AttributeCondition, *, negated: bool) -> Iterator[tuple[int, str]]:
    """Returns the position of each such value, in `not_values` if `negated`, and what is wrong with
    it.
    """
    values = condition.not_values if negated else condition.values
    is_excluded = not negated and set(values) <= set(condition.not_values)
    for index, value in enumerate(values):
        # Beside DELETE, `delete` is no mistake: it is for an application that ignores case.
        is_spare = condition.attribute is Attribute.METHOD and value.upper() in values
        meant = value.upper() if is_spare else value
        fault = _fault_in_names(condition) or _fault_in(condition, meant)
        if fault or is_excluded:
            subject = "this value" if condition.attribute in _FREE_TEXT else repr(value)
            yield index, f"{subject} can never match: {fault or 'the same rule excludes it'}"


def _fault_in_names(condition: AttributeCondition) -> str | None:
    for name in condition.names:
        if name != name.strip(f"'\" {_CURLY_QUOTES}{_INVISIBLE}"):
            return "the name in its key has quotes or spaces around it"
        is_unknown = name.startswith(":") and name not in _PSEUDO_HEADERS
        if condition.attribute is Attribute.HEADER and (is_unknown or "*" in name):
            return f"no request has the header {name}"
    return None


def _fault_in(condition: AttributeCondition, value: str) -> str | None:
    if value[0] in _CURLY_QUOTES:
        return "it has curly quotes, which YAML takes for part of the value"
    if value != value.strip(_INVISIBLE):
        return "it starts or ends with a no-break or zero-width space"
    is_method = condition.attribute is Attribute.HEADER and condition.names == (":method",)
    faults = _FAULTS.get(Attribute.METHOD if is_method else condition.attribute, ())
    return next((f"it {text}" for pattern, text in faults if re.search(pattern, value)), None)
