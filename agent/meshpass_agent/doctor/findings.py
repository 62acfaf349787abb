"""What a check reports."""

from enum import StrEnum
from typing import NamedTuple

from meshpass._internal.errors import MeshpassError


class CheckVerdict(StrEnum):
    OK = "ok"
    SKIP = "skip"
    WARN = "warn"
    FAIL = "fail"


class DoctorFinding(NamedTuple):
    check: str
    verdict: CheckVerdict
    message: str
    fix: str = ""


class Check(NamedTuple):
    name: str

    def ok(self, message: str) -> DoctorFinding:
        return DoctorFinding(self.name, CheckVerdict.OK, message)

    def skip(self, reason: str) -> DoctorFinding:
        return DoctorFinding(self.name, CheckVerdict.SKIP, reason)

    def warn(self, fault: object, fix: str) -> DoctorFinding:
        return self.fail(fault, fix)._replace(verdict=CheckVerdict.WARN)

    def fail(self, fault: object, fix: str) -> DoctorFinding:
        """The agent's own remedy, if it has one, outranks `fix`."""
        if isinstance(fault, MeshpassError):
            return DoctorFinding(self.name, CheckVerdict.FAIL, fault.cause, fault.remedy or fix)
        return DoctorFinding(self.name, CheckVerdict.FAIL, str(fault), fix)


# In the order of the report, where causes come before their effects.
CHECKS = (
    SETTINGS := Check("settings"),
    CLOCK := Check("clock"),
    TOKEN := Check("token"),
    REACH := Check("reach"),
    ROOT := Check("root"),
    ACCEPTED := Check("accepted"),
    KEY := Check("key"),
    SOCKETS := Check("sockets"),
    AGENT := Check("agent"),
    SERVED := Check("served"),
    EXPIRY := Check("expiry"),
    ENVOY := Check("envoy"),
    REJECTION := Check("rejection"),
    STORE := Check("store"),
    PERMISSIONS := Check("permissions"),
)
