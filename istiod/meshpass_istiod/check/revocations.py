"""Revoked workloads that take calls under Meshpass 0.1.0, and will not after the upgrade."""

from collections.abc import Iterator

from meshpass._internal.errors import MeshpassError
from meshpass_istiod.ca.revocation_list import PLACE, RevocationList
from meshpass_istiod.check.inventory import Inventory
from meshpass_istiod.check.problems import Problem, Severity, texts_at
from meshpass_istiod.check.subject import Subject
from meshpass_istiod.check.upgrade import EARLIER_VERSION
from meshpass_istiod.config.resources import Key


def revocations_map(subject: Subject) -> Key:
    return Key("ConfigMap", subject.namespace, PLACE.name)


def revocation_problems(inventory: Inventory, subject: Subject) -> Iterator[Problem]:
    for item in inventory.of("ConfigMap"):
        text = texts_at(item.content, "data").get(PLACE.key)
        if item.key != revocations_map(subject) or text is None:
            continue
        try:
            listed = RevocationList.parse(text.encode(), PLACE.key)
        except MeshpassError as error:
            yield item.problem(Severity.ERROR, ("data",), error.cause)
            continue
        for identity in sorted(listed.revoked):
            yield item.problem(
                Severity.NOTE,
                ("data",),
                f"{identity} is revoked, so it gets no calls"
                f" after the upgrade from {EARLIER_VERSION}",
                "if it should, run 'meshpass ca revoke --undo'",
            )
