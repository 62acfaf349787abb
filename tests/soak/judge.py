"""Holds each request, and each expiry, against the rules."""

from collections import Counter
from datetime import UTC, datetime

from tests.soak.traffic import DENIED


def clock(moment):
    """As the daemons' logs have it."""
    return f"{datetime.fromtimestamp(moment, UTC):%H:%M:%S.%f}"[:-3]


class Judge:
    def __init__(self, records, applications):
        self._records, self._applications = records, applications
        self._lapses_seen = set()
        self.counts, self.violations = Counter(), []

    def weigh(self, results, *, may_lapse):
        """Call it once the mesh has converged, so that every lapse and downtime is on record."""
        for result in results:
            self.counts[self._outcome(result)] += 1
        # The application's word counts too: a request may arrive, and its caller see an error.
        for application in self._applications:
            arrived = [application.requests.pop() for _ in range(len(application.requests))]
            for path in (seen["path"] for seen in arrived if seen["path"].startswith(DENIED)):
                self.violations.append(f"a denied request reached the application: {path}")
        for name, record in self._records.items():
            for lapse in record.lapses:
                self._weigh_lapse(name, lapse, may_lapse)

    def _outcome(self, result):
        said = f"{clock(result.span.start)} {result.call}: {result.status} {result.body!r}"
        if not result.call.is_allowed:
            if result.status != 200:
                return "denied, and refused"
            self.violations.append(f"a denied request passed: {said}")
            return "denied, and PASSED"
        if result.status == 200:
            return "allowed, and passed"
        own = [self._records[name] for name in (result.call.caller, "api")]
        if any(result.span.overlaps(span) for it in own for span in it.lapses):
            return "allowed, and excused by an expired certificate"
        if any(result.span.overlaps(span) for it in own for span in it.downtimes):
            return "allowed, and excused by a sidecar's restart"
        self.violations.append(f"an allowed request failed: {said}")
        return "allowed, and FAILED"

    def _weigh_lapse(self, name, lapse, may_lapse):
        if (name, lapse.start) in self._lapses_seen:
            return
        self._lapses_seen.add((name, lapse.start))
        if not (may_lapse or any(map(lapse.overlaps, self._records[name].downtimes))):
            self.violations.append(
                f"a certificate expired with an istiod in reach: {clock(lapse.start)} in {name}"
            )
