"""The rounds that a seed stands for."""

import itertools
import random
from typing import NamedTuple

from tests.soak.faults import FAULTS, Fault
from tests.soak.mesh import CERTIFICATE_SECONDS

_SHORT = (1, CERTIFICATE_SECONDS * 0.3)
_LONG = (CERTIFICATE_SECONDS * 1.1, CERTIFICATE_SECONDS * 2.5)
_SHARE_OF_LONG = 0.2
_COMPANIONS = (0, 0, 1, 1, 2, 2, 3)


class Step(NamedTuple):
    pause: float  # before it
    fault: Fault
    target: str

    def __str__(self):
        return f"{self.fault.name} ({self.target})" if self.target else self.fault.name


class Round(NamedTuple):
    number: int
    steps: list[Step]
    seconds: float  # for which all its faults last together

    @property
    def hinders_signing(self):
        return any(step.fault.hinders_signing for step in self.steps)

    def __str__(self):
        return f"round {self.number}, {self.seconds:.1f} s: {', '.join(map(str, self.steps))}"


def rounds(seed):
    """Without end. Each fault leads a round in turn, and up to three others join it."""
    rng = random.Random(seed)
    leaders = itertools.chain.from_iterable(
        rng.sample(FAULTS, len(FAULTS)) for _ in itertools.count()
    )
    for number, leader in enumerate(leaders, start=1):
        others = sorted({fault.part for fault in FAULTS} - {leader.part})
        chosen = [leader] + [
            rng.choice([fault for fault in FAULTS if fault.part == part])
            for part in rng.sample(others, rng.choice(_COMPANIONS))
        ]
        steps = [
            Step(rng.uniform(0, 0.7), fault, rng.choice(fault.targets))
            for fault in sorted(chosen, key=FAULTS.index)
        ]
        seconds = rng.uniform(*_LONG if rng.random() < _SHARE_OF_LONG else _SHORT)
        yield Round(number, steps, seconds)
