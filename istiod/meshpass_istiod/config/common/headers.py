"""Headers that a route sets, adds or removes."""

import re
from typing import Annotated

import msgspec

from meshpass_istiod.config.fields import Model, require

AUTHORITY_HEADERS = ("host", ":authority")

# Envoy's own limits.
_LONGEST = 16384
_Values = Annotated[dict[str, str], msgspec.Meta(max_length=250)]  # four maps make up its 1,000

_TOKEN = re.compile(r"[0-9A-Za-z!#$%&'*+.^_`|~-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")

# Envoy rejects every route of a port over one variable that it does not know. Those that read a
# proxy's environment or files are left out: a route must not export them from another namespace.
_ENDS = ("DOWNSTREAM_REMOTE", "DOWNSTREAM_DIRECT_REMOTE", "DOWNSTREAM_LOCAL")
VARIABLES = (
    *(
        f"{end}_{part}"
        for end in (*_ENDS, "UPSTREAM_REMOTE", "UPSTREAM_LOCAL")
        for part in ("ADDRESS", "ADDRESS_WITHOUT_PORT", "PORT")
    ),
    *(
        f"DOWNSTREAM_{owner}_{part}"
        for owner in ("PEER", "LOCAL")
        for part in ("URI_SAN", "DNS_SAN", "SUBJECT")
    ),
    *(f"DOWNSTREAM_PEER_{part}" for part in ("ISSUER", "SERIAL", "CERT", "FINGERPRINT_256")),
    *(f"DOWNSTREAM_PEER_{part}" for part in ("FINGERPRINT_1", "CERT_V_START", "CERT_V_END")),
    *(f"DOWNSTREAM_TLS_{part}" for part in ("VERSION", "CIPHER", "SESSION_ID")),
    *(f"RESPONSE_{part}" for part in ("CODE", "CODE_DETAILS", "FLAGS", "DURATION")),
    *("UPSTREAM_HOST", "UPSTREAM_CLUSTER", "UPSTREAM_REQUEST_ATTEMPT_COUNT", "ROUTE_NAME"),
    *("HOSTNAME", "PROTOCOL", "REQUESTED_SERVER_NAME", "START_TIME", "DURATION"),
    *("BYTES_RECEIVED", "BYTES_SENT", "CONNECTION_ID", "STREAM_ID", "TRACE_ID"),
)
_HEADER = r":?[\w.-]+"
_TIME_FORMAT = r"(?:%[1-9]?[A-DF-NP-Za-mo-z]|%E[1-9*]?[zSf]|[\w :./,+-])+"  # no %n, a line break
_SUBSTITUTION = re.compile(
    rf"%%|%(?:{'|'.join(VARIABLES)}|START_TIME\({_TIME_FORMAT}\)"
    rf"|(?:REQ|RESP)\({_HEADER}(?:\?{_HEADER})?\))%",
    re.ASCII,
)


def require_token(text: str, field: str, kind: str = "a header's name") -> None:
    require(_TOKEN.fullmatch(text), field, f"{text!r} is not {kind}")
    require(len(text) <= _LONGEST, field, f"{kind} is over {_LONGEST} bytes")


def require_writable(header: str, field: str) -> None:
    require_token(header, field)
    require(header.lower() != "host", field, "the Host header cannot be set")


def require_header_text(text: str, field: str, subject: str = "this") -> None:
    """The message leaves the text out, as it may be a credential."""
    require(not _CONTROL.search(text), field, f"{subject} has a line break or a control character")
    require(len(text.encode()) <= _LONGEST, field, f"{subject} is over {_LONGEST} bytes")


def require_known_variables(value: str, field: str, subject: str) -> None:
    position = 0
    while (position := value.find("%", position)) >= 0:
        if not (found := _SUBSTITUTION.match(value, position)):
            raise ValueError(
                f"{field}: in {subject}, the % at character {position + 1} starts no supported "
                "variable; write %% for a percent sign"
            )
        position = found.end()


class HeaderOperations(Model, frozen=True):
    set: _Values = {}
    add: _Values = {}
    remove: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for field, values in (("set", self.set), ("add", self.add)):
            for name, value in values.items():
                require_header_text(value, field, f"the value of {name!r}")
                if name.lower() not in AUTHORITY_HEADERS:
                    require_token(name, field)
                    require_known_variables(value, field, f"the value of {name!r}")
        for name in self.remove:
            require(name.lower() not in AUTHORITY_HEADERS, "remove", f"{name!r} cannot be removed")
            require_token(name, "remove")

    @property
    def authority(self) -> str:
        """Returns the Host that this sets, if any."""
        values = (*self.set.items(), *self.add.items())
        return next((value for name, value in values if name.lower() in AUTHORITY_HEADERS), "")


class Headers(Model, frozen=True):
    request: HeaderOperations = HeaderOperations()
    response: HeaderOperations = HeaderOperations()

    def __post_init__(self) -> None:
        require(not self.response.authority, "response", "only a request has a Host to set")
