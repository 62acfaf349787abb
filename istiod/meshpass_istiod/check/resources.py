"""Has discovery judge each of Istio's resources by itself."""

from collections import defaultdict
from collections.abc import Iterator

from meshpass_istiod.check.problems import Item, Problem, Severity
from meshpass_istiod.config.conversion import Finding
from meshpass_istiod.config.fields import Model
from meshpass_istiod.config.resources import REVISION, ConfigResource, Key
from meshpass_istiod.config.validation import Manifest
from meshpass_istiod.registry.last_good import Submission, in_force
from meshpass_istiod.registry.revisions import submission_to
from meshpass_istiod.registry.submissions import submission_of


class Resources:
    def __init__(self, items: list[Item], revision: str) -> None:
        """`revision` is the one that would serve a cluster's resources."""
        self.problems: list[Problem] = []
        self.valid: list[ConfigResource[Model]] = []
        self.items: dict[Key, Item] = {}
        self.faulty: list[Item] = []  # reported once, and not again by all that refer to them
        versions: defaultdict[Key, list[tuple[Item, Submission]]] = defaultdict(list)
        for item in items:
            versions[item.key].append((item, _submission(item, revision)))
        for key, ((first, chosen), *others) in versions.items():
            self.items[key] = first
            for item, submission in versions[key]:
                self.problems += _problems_of(item, submission)
            for item, submission in others:
                self.problems += _clash(item, chosen, submission)
            if chosen.error or any(other.resource != chosen.resource for _, other in others):
                self.faulty += (item for item, _ in versions[key])
            elif chosen.resource:
                self.valid.append(chosen.resource)


def _submission(item: Item, revision: str) -> Submission:
    if not item.file:
        return submission_to(revision, item.content)
    return submission_of(Manifest(item.content), item.key, f"{item.file}:{item.line_of()}", str)


def _problems_of(item: Item, submission: Submission) -> Iterator[Problem]:
    subject = f"{submission.origin}: {item.key}: "
    if submission.error:
        effect = in_force([submission], None)[2].removeprefix(f"{submission.error}; ")
        plain = Finding((), submission.error.removeprefix(subject))
        (fault,) = submission.findings or (plain,)
        yield item.problem(Severity.ERROR, *fault)._replace(effect=effect)
    else:
        yield from (item.problem(Severity.WARNING, *found) for found in submission.findings)
    for warning in submission.warnings:
        if "is labelled for the revision" in warning:
            yield item.problem(
                Severity.WARNING,
                ("metadata", "labels", REVISION),
                warning.removeprefix(subject),
                "with no such label, every revision serves it",
            )


def _clash(item: Item, first: Submission, other: Submission) -> Iterator[Problem]:
    if first.resource and other.resource and first.resource != other.resource:
        text = in_force([first, other], None)[2].removeprefix(f"{other.origin}: {item.key}: ")
        message, _, effect = text.partition("; ")
        problem = item.problem(Severity.ERROR, (), message, "rename or remove one of them")
        yield problem._replace(effect=effect)
