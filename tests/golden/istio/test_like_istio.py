"""Each proxy of the golden meshes behaves as under Istio's istiod, unless the manual says why not.

Istio's answers are kept in `answers/`. `make istio-answers` asks it again.
"""

import asyncio
import os
from functools import cache

import pytest
import yaml

from tests.golden.istio import answers
from tests.golden.istio.behaviour import behaviour_of
from tests.golden.istio.istiod import Istio
from tests.golden.istio.probes import is_grpc
from tests.golden.istio.proxyless import calls_of
from tests.golden.render import sent_to_proxies
from tests.golden.test_golden import INPUTS
from tests.support.upstream import needs_upstream

MESHES = {
    path.name.removesuffix(".in.yaml"): path
    for path in (*INPUTS, *answers.FOLDER.glob("meshes/*.in.yaml"))
}
ANSWERS = {mesh: answers.FOLDER / f"answers/{mesh}.yaml" for mesh in sorted(MESHES)}
MANUAL = answers.FOLDER.parents[2] / "docs/reference/istio-compatibility.md"


def reduced(mesh, sent):
    head, *objects = yaml.safe_load_all(MESHES[mesh].read_text())
    return {
        name: calls_of(sent[name], proxy["listeners"])
        if is_grpc(proxy or {})
        else behaviour_of(sent[name], objects, (proxy or {}).get("address", "10.0.0.9"))
        for name, proxy in head["proxies"].items()
    }


@cache
def differences_in(mesh):
    ours = reduced(mesh, asyncio.run(sent_to_proxies(MESHES[mesh])))
    istios = answers.read(ANSWERS[mesh])
    assert ours.keys() == istios.keys()
    found = []
    for name, proxy in next(yaml.safe_load_all(MESHES[mesh].read_text()))["proxies"].items():
        assert istios[name], f"nothing of {name} is compared"
        is_captured = (proxy or {}).get("metadata", {}).get("INTERCEPTION_MODE") != "NONE"
        subject = f"{mesh} {name}" if is_captured else f"{mesh} {name} (uncaptured)"
        found += answers.differences(subject, istios[name], ours[name])
    return found


@needs_upstream
@pytest.mark.timeout(600)
def test_istio_still_gives_the_kept_answers(world):
    istio = world.keep(Istio(world))
    istio.start().ready()
    for mesh, path in ANSWERS.items():
        found = reduced(mesh, istio.sent_to_proxies(MESHES[mesh]))
        if os.environ.get("MESHPASS_RENEW_GOLDEN"):
            answers.write(path, found)
        assert found == answers.read(path), mesh


@pytest.mark.parametrize("mesh", ANSWERS)
def test_each_difference_from_istio_is_a_choice(mesh):
    chosen = [item for items in answers.choices().values() for item in items]

    unlisted = [x for x in differences_in(mesh) if not any(map(x.is_covered_by, chosen))]

    assert not unlisted, "\n".join(" | ".join(item) for item in unlisted)


def test_the_manual_lists_the_choices_and_no_others():
    section = MANUAL.read_text().partition("### What proxies are sent")[2].partition("\n#")[0]
    _, *rows = (line[2:].split(" | ") for line in section.splitlines() if line.startswith("| "))

    assert [row[0] for row in rows] == list(answers.choices())
    assert all(len(row) == 4 for row in rows)


def test_every_answer_has_a_mesh():
    assert set(answers.FOLDER.glob("answers/*")) == set(ANSWERS.values())


def test_each_choice_still_differs():
    found = [item for mesh in ANSWERS for item in differences_in(mesh)]
    for case, chosen in answers.choices().items():
        for choice in chosen:
            assert "values" in choice, f"{case} would allow any change"
            assert any(item.is_covered_by(choice) for item in found), (case, choice)
