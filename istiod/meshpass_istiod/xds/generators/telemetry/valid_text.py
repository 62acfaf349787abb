"""Keeps a peer's bytes that are not UTF-8 out of what goes to a collector.

For one bad byte, a strict collector would refuse a batch of everyone's spans or log entries.
"""

import re

STAND_IN = "not-utf-8"

_IS_UTF8 = r"matches(r'^[\x00-\x{D7FF}\x{E000}-\x{10FFFF}]*$')"  # RE2's dot takes surrogates
_IS_ASCII = r"matches(r'^[\x00-\x7F]*$')"
_OPERATOR = re.compile(r"%%|%([A-Z0-9_]+)(?:\((.*?)\))?(?::([0-9]+))?%")
_HEADERS = re.compile(r":?[\w-]+(\?:?[\w-]+)?")
_HEADER_MAPS = {
    **dict.fromkeys(("REQ", "REQUEST_HEADER"), "request.headers"),
    **dict.fromkeys(("RESP", "RESPONSE_HEADER"), "response.headers"),
    **dict.fromkeys(("TRAILER", "RESPONSE_TRAILER"), "response.trailers"),
}
_CHECKED_BY_ENVOY = (":method", ":authority")
_PATH_OPTIONS = re.compile(r"(WQ|NQ)?(?::(ORIG|PATH|ORIG_OR_PATH))?")
_ORIGINAL_PATH = "x-envoy-original-path"  # where a route that rewrites the path keeps the caller's
_ATTRIBUTES = {
    "REQ_WITHOUT_QUERY(:PATH)": "request.url_path",
    "REQUESTED_SERVER_NAME()": "connection.requested_server_name",
}


def checked_format(template: str, absent: str = "-") -> str:
    """Rewrites the operators that copy a header, the path or the SNI."""

    def rewritten(operator: re.Match[str]) -> str:
        name, argument, length = (item or "" for item in operator.groups())
        if value := _ATTRIBUTES.get(f"{name}({argument})"):
            text = _unless_empty(value, length, absent)
        elif name == "PATH" and (options := _PATH_OPTIONS.fullmatch(argument)):
            text = _path(options[2], length, absent, has_query=options[1] != "NQ")
        elif name in _HEADER_MAPS and _HEADERS.fullmatch(argument):
            if argument.lower() in _CHECKED_BY_ENVOY:
                return operator[0]
            headers, text = _HEADER_MAPS[name], f"'{absent}'"
            for header in reversed(argument.lower().split("?")):
                found = checked(f"{headers}['{header}']", length)
                text = f"'{header}' in {headers} ? {found} : {text}"
        else:
            return operator[0]
        return f"%CEL({text}){':' * bool(length)}{length}%"

    return _OPERATOR.sub(rewritten, template)


def _unless_empty(value: str, length: str, absent: str) -> str:
    return f"{value} == '' ? '{absent}' : {checked(value, length)}"


def _path(source: str | None, length: str, absent: str, *, has_query: bool) -> str:
    """By default Envoy's operator gives the path from before any rewrite."""
    current = _unless_empty("request.path" if has_query else "request.url_path", length, absent)
    if source == "PATH":
        return current
    header = f"request.headers['{_ORIGINAL_PATH}']"
    part = "" if has_query else f"re.capture({header}, '([^?]*).*')"
    otherwise = f"'{absent}'" if source == "ORIG" else current
    return f"'{_ORIGINAL_PATH}' in request.headers ? {checked(header, length, part)} : {otherwise}"


def checked_header(name: str, default: str) -> str:
    """Returns a format for a request's header, or nothing if an operator cannot name it."""
    if "?" in name or not _HEADERS.fullmatch(name):
        return ""
    escaped = "".join(f"\\U{ord(letter):08x}" for letter in default)
    return checked_format(f"%REQ({name})%", absent=escaped)


def if_invalid(header: str, *maps: str) -> str:
    """Returns a format that is empty unless the header is in one of these maps and is not UTF-8."""
    tests = (f"('{header}' in {x} && !{x}['{header}'].{_IS_UTF8})" for x in maps)
    return f"%CEL(({' || '.join(tests)}) ? '{STAND_IN}' : '')%"


def only_if_valid(header: str) -> str:
    """Returns a format that gives a request's header, or nothing if that is not UTF-8."""
    value = f"request.headers['{header}']"
    return f"%CEL({value}.{_IS_UTF8} ? {value} : '')%"


def checked(value: str, length: str = "", part: str = "") -> str:
    """Returns CEL that gives the value, or that part of it, or else the stand-in.

    A cut at `length` bytes could split a character.
    """
    test = f"{value}.{_IS_UTF8}"
    if length:
        test = f"{value}.{_IS_ASCII} || (size(bytes({value})) <= {length} && {test})"
    return f"({test} ? {part or value} : '{STAND_IN}')"
