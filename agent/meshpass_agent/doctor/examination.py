"""Runs the checks side by side, so that one which hangs costs only its own findings."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from functools import partial

from meshpass._internal import pem
from meshpass._internal.errors import MeshpassError
from meshpass_agent.certs.certs_plan import CertsOptions
from meshpass_agent.doctor import certs_checks
from meshpass_agent.doctor import findings as checks
from meshpass_agent.doctor.control_plane import check_control_plane
from meshpass_agent.doctor.envoy import check_envoy
from meshpass_agent.doctor.expiry import check_expiry
from meshpass_agent.doctor.findings import CHECKS, SETTINGS, Check, DoctorFinding
from meshpass_agent.doctor.invocation import Invocation
from meshpass_agent.doctor.keys import check_key_files, check_served
from meshpass_agent.doctor.permissions import check_permissions
from meshpass_agent.doctor.running import check_agent, check_sockets
from meshpass_agent.doctor.sidecar import ExaminedSidecar, check_settings
from meshpass_agent.doctor.store import check_store

_PATIENT_SHARE = 2 / 3  # of the time: a check that gives up by itself has more to say

_EXAMINERS: dict[Callable[[ExaminedSidecar], Iterable[DoctorFinding]], tuple[Check, ...]] = {
    check_settings: (SETTINGS,),
    check_control_plane: (checks.REACH, checks.CLOCK, checks.TOKEN, checks.ROOT, checks.ACCEPTED),
    check_key_files: (checks.KEY,),
    check_sockets: (checks.SOCKETS,),
    check_agent: (checks.AGENT,),
    check_served: (checks.SERVED,),
    check_expiry: (checks.EXPIRY,),
    check_envoy: (checks.ENVOY, checks.REJECTION),
    check_store: (checks.STORE,),
    check_permissions: (checks.PERMISSIONS,),
}


def examine(invocation: Invocation, seconds: float) -> list[DoctorFinding]:
    logging.getLogger().addHandler(logging.NullHandler())
    deadline = time.monotonic() + seconds
    sidecars: list[ExaminedSidecar] = []

    def read_settings() -> Iterable[DoctorFinding]:
        sidecars.append(ExaminedSidecar.of(invocation, seconds * _PATIENT_SHARE))
        return ()

    if found := _Work(read_settings, (SETTINGS,)).findings_at(deadline):
        if not (invocation.process or invocation.options.unit):
            found.append(
                SETTINGS.warn(
                    "no agent runs here as this user, so these may not be the sidecar's settings",
                    "Run this in its directory and environment, or on a VM with --unit.",
                )
            )
        return found + [check.skip("the settings must be fixed first") for check in CHECKS[1:]]
    works = [
        _Work(partial(examiner, sidecars[0]), covered) for examiner, covered in _EXAMINERS.items()
    ]
    found = [finding for work in works for finding in work.findings_at(deadline)]
    found += (checks.KEY.warn(x, "Repair that block, or remove it.") for x in pem.skipped_so_far())
    return sorted(dict.fromkeys(found), key=lambda finding: CHECKS.index(Check(finding.check)))


def examine_certs(options: CertsOptions, seconds: float) -> list[DoctorFinding]:
    """Examines a folder of `meshpass-agent certs`."""
    logging.getLogger().addHandler(logging.NullHandler())
    deadline, patience = time.monotonic() + seconds, seconds * _PATIENT_SHARE
    works = [
        _Work(partial(examiner, options, patience), covered)
        for examiner, covered in certs_checks.EXAMINERS.items()
    ]
    found = [finding for work in works for finding in work.findings_at(deadline)]
    return sorted(found, key=lambda finding: CHECKS.index(Check(finding.check)))


class _Work:
    def __init__(
        self, examine: Callable[[], Iterable[DoctorFinding]], covers: tuple[Check, ...]
    ) -> None:
        self._covers = covers
        self._found: list[DoctorFinding] = []
        self._thread = threading.Thread(target=self._run, args=[examine], daemon=True)
        self._thread.start()

    def findings_at(self, deadline: float) -> list[DoctorFinding]:
        self._thread.join(max(deadline - time.monotonic(), 0))
        if not self._thread.is_alive():
            return self._found
        return self._cut_short(
            "the check did not end in time",
            "Look for a stopped process or a hung file system, or raise --timeoutSeconds.",
        )

    def _run(self, examine: Callable[[], Iterable[DoctorFinding]]) -> None:
        try:
            for finding in examine():
                self._found.append(finding)
        except MeshpassError as error:
            self._found = self._cut_short(error, "Correct it, and run this again.")
        except Exception as error:  # a check that breaks has not passed, and spoils no other
            self._found = self._cut_short(
                f"the check broke: {type(error).__name__}: {error}", "Report this as a bug."
            )

    def _cut_short(self, fault: object, fix: str) -> list[DoctorFinding]:
        found = list(self._found)
        answered = {finding.check for finding in found}
        first, *rest = [item for item in self._covers if item.name not in answered] or self._covers
        skipped = (check.skip(f"the check '{first.name}' did not end") for check in rest)
        return [*found, first.fail(fault, fix), *skipped]
