"""The files that keep Istio's behaviour, and the differences that Meshpass has chosen."""

from collections import defaultdict
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import yaml

FOLDER = Path(__file__).parent
_HEADER = "# What Istio 1.29.6 does with this mesh. 'make istio-answers' writes it.\n"


class Difference(NamedTuple):
    subject: str  # the mesh, proxy, place and case
    fact: str
    values: str  # Istio's and ours

    def is_covered_by(self, choice):
        return all(
            any(fnmatchcase(text, pattern) for pattern in choice.get(name, ["*"]))
            for name, text in zip(("subjects", "facts", "values"), self, strict=True)
        )


def choices():
    return yaml.safe_load((FOLDER / "choices.yaml").read_text())


def differences(name, istios, ours):
    for place, case in sorted({*istios, *ours}):
        theirs, own = (side.get((place, case), {"absent": True}) for side in (istios, ours))
        for fact in sorted({*theirs, *own}):
            if theirs.get(fact) != own.get(fact):
                values = f"{theirs.get(fact)} -> {own.get(fact)}"
                yield Difference(f"{name} {place} {case}", fact, values)


def write(path, by_proxy):
    """Cases with the same facts are written once."""
    content = {}
    for proxy, behaviour in by_proxy.items():
        groups = defaultdict(lambda: defaultdict(list))
        for (place, case), facts in sorted(behaviour.items()):
            groups[tuple(sorted(facts.items()))][place].append(case)
        content[proxy] = [{"when": dict(when), "then": dict(then)} for then, when in groups.items()]
    path.write_text(
        _HEADER + yaml.dump(content, default_flow_style=None, sort_keys=False, width=110)
    )


def read(path):
    return {
        proxy: {
            (place, case): group["then"]
            for group in groups
            for place, cases in group["when"].items()
            for case in cases
        }
        for proxy, groups in yaml.load(path.read_text(), yaml.CSafeLoader).items()
    }
