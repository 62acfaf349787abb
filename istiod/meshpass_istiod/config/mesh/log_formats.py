"""The layout of an access log's lines."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

# Istio's fields, in the order of its text format, and under the names of its JSON format.
_FIELDS = {
    "start_time": "%START_TIME%",
    "method": "%REQ(:METHOD)%",
    "path": "%PATH(NQ)%",  # a query may hold a token
    "protocol": "%PROTOCOL%",
    "response_code": "%RESPONSE_CODE%",
    "response_flags": "%RESPONSE_FLAGS%",
    "response_code_details": "%RESPONSE_CODE_DETAILS%",
    "connection_termination_details": "%CONNECTION_TERMINATION_DETAILS%",
    "upstream_transport_failure_reason": "%UPSTREAM_TRANSPORT_FAILURE_REASON%",
    "bytes_received": "%BYTES_RECEIVED%",
    "bytes_sent": "%BYTES_SENT%",
    "duration": "%DURATION%",
    "upstream_service_time": "%RESP(X-ENVOY-UPSTREAM-SERVICE-TIME)%",
    "x_forwarded_for": "%REQ(X-FORWARDED-FOR)%",
    "user_agent": "%REQ(USER-AGENT)%",
    "request_id": "%REQ(X-REQUEST-ID)%",
    "authority": "%REQ(:AUTHORITY)%",
    "upstream_host": "%UPSTREAM_HOST%",
    "upstream_cluster": "%UPSTREAM_CLUSTER_RAW%",
    "upstream_local_address": "%UPSTREAM_LOCAL_ADDRESS%",
    "downstream_local_address": "%DOWNSTREAM_LOCAL_ADDRESS%",
    "downstream_remote_address": "%DOWNSTREAM_REMOTE_ADDRESS%",
    "requested_server_name": "%REQUESTED_SERVER_NAME%",
    "route_name": "%ROUTE_NAME%",
}
_LINE = '[{}] "{} {} {}" {} {} {} {} "{}" {} {} {} {} "{}" "{}" "{}" "{}" "{}" {} {} {} {} {} {}\n'
_DEEPEST = 16

# Which operators exist is for each proxy's Envoy to say.
_WELL_FORMED = re.compile(r"(?:[^%]|%%|%[A-Z0-9_]+(?:\(.*?\))?(?::[0-9]{1,9})?%)*+")


class LogFormat(NamedTuple):
    """The layout of an access log's lines, as text or as JSON."""

    template: str  # a line, or a JSON object
    is_json: bool

    @classmethod
    def standard(cls, *, is_json: bool) -> Self:
        return cls(json.dumps(_FIELDS) if is_json else _LINE.format(*_FIELDS.values()), is_json)

    @classmethod
    def of(cls, given: str | dict[str, Any], *, is_json: bool) -> Self:
        if not given:
            return cls.standard(is_json=is_json)
        if isinstance(given, dict):
            return cls(json.dumps(given, default=str), is_json)
        return cls(given.removesuffix("\n") + "\n", is_json)

    @property
    def stand_in(self) -> Self:
        """Returns what replaces this format if it cannot be used."""
        return self.standard(is_json=self.is_json)

    @property
    def is_custom(self) -> bool:
        return self != self.stand_in

    @property
    def fault(self) -> str | None:
        try:
            texts = list(_texts_in(self.fields() if self.is_json else self.template))
        except (ValueError, RecursionError):
            return f"expected a JSON object, at most {_DEEPEST} levels deep"
        for text in texts:
            if (found := _WELL_FORMED.match(text)) and found.end() < len(text):
                where = text[found.end() :][:20]
                return f"the % at {where!r} starts no operator; write %% for a percent sign"
        return None

    def fields(self) -> dict[str, Any]:
        # Protobuf has one kind of number, and takes no integer that is too large for it.
        if not isinstance(found := json.loads(self.template, parse_int=float), dict):
            raise ValueError("not an object")
        return found


def _texts_in(content: object, depth: int = 0) -> Iterator[str]:
    """Raises ValueError for what protobuf cannot carry, such as half a surrogate pair."""
    if depth > _DEEPEST:
        raise ValueError("too deep")
    if isinstance(content, str):
        yield content.encode().decode()
    elif isinstance(content, dict | list):
        if isinstance(content, dict):
            "".join(content).encode()
        for item in content.values() if isinstance(content, dict) else content:
            yield from _texts_in(item, depth + 1)
