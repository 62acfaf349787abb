"""What is wrong with a configuration, as data.

Loaders, validators and translation return diagnostics. The log, the validating webhook,
`meshpass status` and `meshpass check` only render them. Code decides by a diagnostic's code,
severity, resource and path, and never by its message, which may be reworded at any time.
"""

from enum import Enum, StrEnum
from typing import NamedTuple

from meshpass_istiod.config.resources import Key

FieldPath = tuple[str | int, ...]

NO_EFFECT = "not supported, and has no effect"

_LONGEST_TEXT = 600


class Severity(StrEnum):
    ERROR = "error"  # it is refused, or traffic fails
    WARNING = "warning"  # it has no effect
    NOTE = "note"  # it may be fine: what it needs may be somewhere that was not read


_ERROR, _WARNING, _NOTE = Severity


class Origin(NamedTuple):
    """Where a resource was read: a file and a line in it, or the cluster."""

    source: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.source}:{self.line}" if self.line else self.source


CLUSTER = Origin("the cluster")


class Code(Enum):
    """Each kind of finding, with its stable identifier and its usual severity.

    Scripts rely on the identifiers, so none is ever changed or given another meaning.
    """

    # Reading one file or one resource.
    UNREADABLE_FILE = "unreadable-file", _ERROR
    INVALID_FIELD = "invalid-field", _ERROR
    CONFLICTING_COPIES = "conflicting-copies", _ERROR
    REMOVAL_DEFERRED = "removal-deferred", _ERROR
    SKIPPED_OBJECT = "skipped-object", _WARNING
    UNSUPPORTED_FIELD = "unsupported-field", _WARNING
    WAIVED_EXTENSION = "waived-extension", _WARNING
    NEVER_MATCHES = "never-matches", _WARNING
    OTHER_REVISION = "other-revision", _WARNING
    GATEWAY_API = "gateway-api", _WARNING

    # Reading the mesh's settings.
    INVALID_AUTHORIZER = "invalid-authorizer", _ERROR
    INVALID_SETTING = "invalid-setting", _WARNING

    # Putting resources together.
    OVERRULED = "overruled", _WARNING
    INEFFECTIVE = "ineffective", _WARNING
    HOST_NOT_OWNED = "host-not-owned", _WARNING
    CREDENTIAL_UNUSABLE = "credential-unusable", _WARNING
    DELEGATE_UNUSABLE = "delegate-unusable", _ERROR
    DELEGATE_ROUTE_TOO_WIDE = "delegate-route-too-wide", _WARNING
    PROVIDER_MISSING = "provider-missing", _WARNING
    AUTHORIZER_UNUSABLE = "authorizer-unusable", _ERROR
    SERVER_CONFLICT = "server-conflict", _WARNING
    SERVER_WITHOUT_ROUTE = "server-without-route", _WARNING
    NOT_ACCEPTED = "not-accepted", _ERROR
    UNRESOLVED_REFERENCE = "unresolved-reference", _ERROR
    PARTIALLY_INVALID = "partially-invalid", _ERROR

    # Comparing labels with the cluster's webhooks.
    INJECTOR_MISSING = "injector-missing", _ERROR

    # Building one proxy's configuration.
    PORT_UNUSABLE = "port-unusable", _WARNING
    COLLECTOR_UNUSABLE = "collector-unusable", _WARNING
    POLICY_CAUTION = "policy-caution", _WARNING
    INVALID_PROXY_SETTING = "invalid-proxy-setting", _WARNING
    PATCH_UNMATCHED = "patch-unmatched", _WARNING
    PATCH_UNANCHORED = "patch-unanchored", _ERROR
    PATCH_REJECTED = "patch-rejected", _ERROR
    PATCH_CLUSTER_MISSING = "patch-cluster-missing", _WARNING
    PATCH_REMOVES_POLICIES = "patch-removes-policies", _WARNING

    # What only `meshpass check` looks for.
    MISSING_REFERENCE = "missing-reference", _ERROR
    UNKNOWN_PORT = "unknown-port", _ERROR
    AMBIGUOUS_PORT = "ambiguous-port", _ERROR
    UNKNOWN_SUBSET = "unknown-subset", _ERROR
    HOST_NOT_SERVED = "host-not-served", _WARNING
    NOT_EXPORTED = "not-exported", _WARNING
    NOT_CHECKED = "not-checked", _WARNING
    UNSUPPORTED_FEATURE = "unsupported-feature", _ERROR
    NOT_CARRIED_OVER = "not-carried-over", _WARNING
    STARTUP_REFUSED = "startup-refused", _ERROR
    INJECTION_REFUSED = "injection-refused", _ERROR
    INJECTION_WARNING = "injection-warning", _WARNING
    CAPTURE_GAP = "capture-gap", _WARNING
    CA_SECRET_EXPOSED = "ca-secret-exposed", _ERROR
    UPGRADE_CHANGE = "upgrade-change", _WARNING
    UPGRADE_NOTE = "upgrade-note", _NOTE

    def __init__(self, identifier: str, severity: Severity) -> None:
        self.identifier, self.severity = identifier, severity

    def at(
        self,
        resource: Key | None,
        path: FieldPath,
        message: str,
        suggestion: str = "",
        *,
        effect: str = "",
        related: Key | None = None,
        is_predicate: bool = False,
    ) -> "Diagnostic":
        """A diagnostic with this code and its usual severity."""
        return Diagnostic(
            self, self.severity, resource, path, message, suggestion, effect, related, is_predicate
        )


class Diagnostic(NamedTuple):
    """One finding about a resource, the mesh's settings or a proxy. `Code.at` makes one.

    As text it reads `origin: resource: field: message (suggestion); effect`, without the parts
    that it lacks.
    """

    code: Code
    severity: Severity
    resource: Key | None
    path: FieldPath
    message: str
    suggestion: str = ""
    effect: str = ""  # what istiod does about it
    related: Key | None = None  # another resource that it is about, such as a delegate
    is_predicate: bool = False  # its subject is the field, or else the resource: "is left out"
    origin: Origin | None = None

    @property
    def field(self) -> str:
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path)
        return shortened("".join(steps).removeprefix("."))

    @property
    def file(self) -> str:
        """The file that it was found in. It is empty for the cluster."""
        return self.origin.source if self.origin and self.origin != CLUSTER else ""

    @property
    def line(self) -> int:
        return self.origin.line if self.origin else 0

    @property
    def detail(self) -> str:
        """The text without the origin and the resource."""
        text = f"{self.message} ({self.suggestion})" if self.suggestion else self.message
        if self.path:
            text = f"{self.field}{' ' if self.is_predicate else ': '}{text}"
        return f"{text}; {self.effect}" if self.effect else text

    def recoded(self, code: Code, effect: str = "") -> "Diagnostic":
        """The same finding under another code, for a caller that knows what follows from it."""
        return self._replace(code=code, severity=code.severity, effect=effect)

    def __str__(self) -> str:
        subject = ": ".join(filter(None, (str(self.origin or ""), str(self.resource or ""))))
        separator = " " if self.is_predicate and not self.path else ": "
        return separator.join(filter(None, (subject, self.detail)))


def shortened(text: str) -> str:
    """A quoted value may have megabytes. The middle goes, as the reason stands at either end."""
    half = _LONGEST_TEXT // 2
    return text if len(text) <= _LONGEST_TEXT else f"{text[:half]}...{text[-half:]}"
