"""Removes a caller's own copies of the headers that a token check or an authorizer writes.

It is a Lua filter because that also makes Envoy choose the route again. Envoy picks one before
any filter runs, and its JWT filter discards that choice only after a good token.
"""

from collections.abc import Iterable
from typing import Any

from envoy.extensions.filters.http.lua.v3.lua_pb2 import Lua

from meshpass_istiod.config.mesh.providers import HttpAuthorizer
from meshpass_istiod.ir.authz import EffectivePolicy

# An authorizer may replace these, but they are the caller's or the proxy's to send.
_NEVER_RESERVED = (
    *(":*", "authorization", "cookie", "content-*", "transfer-encoding", "connection", "upgrade"),
    *("x-request-id", "x-forwarded-for", "x-forwarded-proto", "x-forwarded-client-cert"),
    "x-envoy-*",
)
_SCRIPT = """
local function matches(name, patterns)
  for _, pattern in ipairs(patterns) do
    if name:find(pattern) then return true end
  end
end

function envoy_on_request(handle)
  local headers, forged = handle:headers(), {}
  for name in pairs(headers) do
    if matches(name, of_tokens) or (matches(name, of_authorizer) and not matches(name, kept)) then
      forged[#forged + 1] = name
    end
  end
  for _, name in ipairs(forged) do headers:remove(name) end
end
"""


def reserved_headers_filter(effective_policy: EffectivePolicy) -> Any | None:
    """Builds the filter, or returns None if no header is reserved."""
    rules = [issuer.rule for issuer in effective_policy.issuers]
    of_tokens = {f"^{_literal(name)}$" for rule in rules for name in rule.output_headers}
    written: Iterable[str] = ()
    kept = [*_NEVER_RESERVED, *(place.name for rule in rules for place in rule.from_headers)]
    if isinstance(authorizer := effective_policy.authorizer, HttpAuthorizer):
        written = reserved_by(authorizer)
        kept += _sent_to(authorizer)
    if not (of_tokens or written):
        return None
    tables = [
        _table("of_tokens", of_tokens),
        _table("of_authorizer", map(_pattern, written)),
        _table("kept", map(_pattern, kept if written else ())),
    ]
    return Lua(default_source_code={"inline_string": "".join([*tables, _SCRIPT])})


def reserved_by(authorizer: HttpAuthorizer) -> list[str]:
    """Returns the header names and patterns that the authorizer may write and does not read."""
    kept = {name.lower() for name in (*_NEVER_RESERVED, *_sent_to(authorizer))}
    return [name for name in authorizer.headers_to_upstream_on_allow if name.lower() not in kept]


def _sent_to(authorizer: HttpAuthorizer) -> tuple[str, ...]:
    return authorizer.include_request_headers_in_check or authorizer.include_headers_in_check


def _table(name: str, patterns: Iterable[str]) -> str:
    listed = ", ".join(f'"{pattern}"' for pattern in sorted(set(patterns)))
    return f"local {name} = {{{listed}}}\n"


def _pattern(name: str) -> str:
    """A star counts at the start, or else at the end, as it does for the authorizer."""
    if name.startswith("*"):
        return f"{_literal(name[1:])}$"
    return f"^{_literal(name[:-1])}" if name.endswith("*") else f"^{_literal(name)}$"


def _literal(text: str) -> str:
    """Escapes for a Lua pattern and for a Lua string, so that no name can become code."""
    return "".join(
        chr(byte) if bytes([byte]).isalnum() else f"%\\{byte:03}" for byte in text.lower().encode()
    )
