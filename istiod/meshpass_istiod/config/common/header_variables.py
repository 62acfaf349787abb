"""The variables that Envoy expands in a header's value.

Envoy rejects every route of a port over one variable that it does not know, so a value is sent
only if the oldest supported Envoy knows all of its variables.
"""

import re
from collections.abc import Iterator
from itertools import product

from meshpass_istiod.config.fields import require


def _names(*parts: str) -> tuple[str, ...]:
    """Joins one word of each part, in every way."""
    return tuple(map("_".join, product(*map(str.split, parts))))


_TIMES = (
    *("START_TIME", "START_TIME_LOCAL", "EMIT_TIME", "EMIT_TIME_LOCAL"),
    *_names("DOWNSTREAM UPSTREAM", "PEER_CERT_V", "START END"),
)
# Those that need no argument.
VARIABLES = (
    *_TIMES,
    *_names(
        "DOWNSTREAM DOWNSTREAM_DIRECT UPSTREAM", "LOCAL REMOTE", "ADDRESS ADDRESS_WITHOUT_PORT PORT"
    ),
    *_names("DOWNSTREAM UPSTREAM", "PEER LOCAL", "URI_SAN DNS_SAN IP_SAN"),
    *_names("DOWNSTREAM", "PEER LOCAL", "EMAIL_SAN OTHERNAME_SAN SUBJECT"),
    *_names("DOWNSTREAM_PEER", "ISSUER SERIAL CERT FINGERPRINT_256 FINGERPRINT_1"),
    *_names("DOWNSTREAM_PEER_CHAIN", "SERIALS FINGERPRINTS_256 FINGERPRINTS_1"),
    *_names("UPSTREAM_PEER", "ISSUER SUBJECT CERT"),
    *_names("DOWNSTREAM UPSTREAM", "TLS_VERSION TLS_CIPHER TLS_SESSION_ID"),
    *_names("DOWNSTREAM UPSTREAM", "TRANSPORT_FAILURE_REASON"),
    *_names("DOWNSTREAM UPSTREAM", "WIRE HEADER DECOMPRESSED_HEADER", "BYTES", "SENT RECEIVED"),
    *_names("REQUEST RESPONSE", "DURATION TX_DURATION HEADERS_BYTES"),
    *_names("RESPONSE", "CODE CODE_DETAILS FLAGS FLAGS_LONG TRAILERS_BYTES"),
    *_names("UPSTREAM", "HOST HOST_NAME HOST_NAME_WITHOUT_PORT CLUSTER CLUSTER_RAW PROTOCOL"),
    *_names("UPSTREAM", "REQUEST_ATTEMPT_COUNT CONNECTION_ID CONNECTION_POOL_READY_DURATION"),
    *_names("BYTES", "RECEIVED SENT RETRANSMITTED"),
    *_names("CONNECTION STREAM TRACE UNIQUE", "ID"),
    *_names("ROUTE FILTER_CHAIN VIRTUAL_CLUSTER REQUESTED_SERVER", "NAME"),
    *("DURATION", "ROUNDTRIP_DURATION", "DOWNSTREAM_HANDSHAKE_DURATION", "PACKETS_RETRANSMITTED"),
    *("TLS_JA3_FINGERPRINT", "TLS_JA4_FINGERPRINT", "GRPC_STATUS", "GRPC_STATUS_NUMBER"),
    *("HOSTNAME", "PROTOCOL", "PATH", "CONNECTION_TERMINATION_DETAILS", "CUSTOM_FLAGS"),
    *("ACCESS_LOG_TYPE", "LOCAL_REPLY_BODY"),
)
# A route must not export these from another namespace's proxy. CEL reads the node's metadata,
# which comes from the environment, and COALESCE holds other variables.
_PRIVATE = ("ENVIRONMENT", "FILE_CONTENT", "SECRET", "CEL", "TYPED_CEL", "COALESCE")

_HEADER = r":?[\w.-]+"
_KEY = r"[\w./@-]+"
_KEYS = rf'(?:{_KEY}(?::{_KEY})*|\[ *"{_KEY}"(?: *, *"{_KEY}")+ *\])'  # the list is an older form
_TIME_FORMAT = r"(?:%[1-9]?[A-DF-NP-Za-mo-z]|%E[1-9*]?[zSf]|[\w :./,+-])+"  # no %n, a line break
_MOMENT = r"\w+"
_THAT_TAKE_A_LENGTH = (
    rf"(?:REQ|RESP|TRAILER)\({_HEADER}(?:\?{_HEADER})?\)",
    rf"METADATA\((?:DYNAMIC|CLUSTER|ROUTE|UPSTREAM_HOST|LISTENER|VIRTUAL_HOST)(?::{_KEY})+\)",
    rf"(?:UPSTREAM_)?FILTER_STATE\({_KEY}(?::PLAIN|:TYPED|:FIELD:{_KEY})?\)",
    rf"QUERY_PARAM\({_KEY}\)",
    r"PATH\([WN]Q(?::ORIG|:PATH|:ORIG_OR_PATH)?\)",
)
_KNOWN = "|".join(
    (
        *VARIABLES,
        rf"(?:{'|'.join(_TIMES)})\({_TIME_FORMAT}\)",
        rf"(?:{'|'.join(_THAT_TAKE_A_LENGTH)})(?::[0-9]{{1,9}})?",
        rf"(?:DYNAMIC|CLUSTER|UPSTREAM)_METADATA\({_KEYS}\)",
        rf"PER_REQUEST_STATE\({_KEY}\)",
        rf"COMMON_DURATION\({_MOMENT}:{_MOMENT}(?::[mun]s)?\)",
        r"GRPC_STATUS\((?:CAMEL_STRING|SNAKE_STRING|NUMBER)\)",
    )
)
_SENDABLE = re.compile(f"%(?:{_KNOWN})?%", re.ASCII)
_WELL_FORMED = re.compile(r"%(?:([A-Z0-9_]+)(?:\(.*?\))?(?::[0-9]+)?)?%")
# Before it parses a value, Envoy decodes the JSON in these, even after a % that ends something
# else. An escape in the JSON can then spell a percent sign, and so any variable.
_DECODED_FIRST = re.compile(r"(?:DYNAMIC|UPSTREAM)_METADATA\(")


def unknown_variables(value: str, field: str = "", subject: str = "") -> Iterator[str]:
    """Yields the names of those that Envoy may not know, or not with these arguments.

    Raises ValueError for a stray percent sign, and for a variable that is private to the proxy.
    """
    position = 0
    while (position := value.find("%", position)) >= 0:
        if not (found := _WELL_FORMED.match(value, position)):
            raise ValueError(
                f"{field}: in {subject}, the % at character {position + 1} starts no "
                "variable; write %% for a percent sign"
            )
        problem = f"in {subject}, the variable {found[1]} could reveal the proxy's own secrets"
        require(found[1] not in _PRIVATE, field, problem)
        if not _SENDABLE.fullmatch(found[0]):
            yield found[1]
        position = found.end()
        problem = f"in {subject}, the text at character {position + 1} could hide a variable"
        require(not _DECODED_FIRST.match(value, position), field, problem)


def require_known_variables(value: str, field: str, subject: str) -> None:
    for name in unknown_variables(value, field, subject):
        raise ValueError(f"{field}: in {subject}, {name} is no supported variable")
