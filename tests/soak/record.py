"""When a sidecar could not have served. Nothing else excuses a failed request."""

import math
from dataclasses import dataclass


@dataclass
class Span:
    start: float
    end: float = math.inf

    def overlaps(self, other):
        return self.start <= other.end and other.start <= self.end


class Record:
    def __init__(self):
        self.expiry = None  # of the certificate that Envoy was last seen to hold
        self.lapses = []  # from each expiry until Envoy was seen with another certificate
        self.downtimes = []  # from each kill until the agent said that it was ready

    @property
    def is_down(self):
        return bool(self.downtimes) and self.downtimes[-1].end == math.inf

    def note_certificate(self, expiry, now):
        """`expiry` is None if Envoy has none, or did not answer."""
        if self.expiry and self.expiry <= now:
            if not self.lapses or self.lapses[-1].start != self.expiry:
                self.lapses.append(Span(self.expiry))
            if expiry and expiry != self.expiry:
                self.lapses[-1].end = now
        self.expiry = expiry or self.expiry
