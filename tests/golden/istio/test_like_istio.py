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
from tests.golden.render import sent_to_proxies
from tests.golden.test_golden import INPUTS
from tests.support.upstream import needs_upstream

MESHES = {
    path.name.removesuffix(".in.yaml"): path
    for path in (*INPUTS, *answers.FOLDER.glob("meshes/*.in.yaml"))
}
# To compare another mesh, add an empty file for it and renew the answers.
ANSWERS = {path.stem: path for path in sorted(answers.FOLDER.glob("answers/*.yaml"))}
MANUAL = answers.FOLDER.parents[2] / "docs/reference/istio-compatibility.md"


def reduced(mesh, sent):
    head, *objects = yaml.safe_load_all(MESHES[mesh].read_text())
    return {
        name: behaviour_of(sent[name], objects, (proxy or {}).get("address", "10.0.0.9"))
        for name, proxy in head["proxies"].items()
    }


@cache
def differences_in(mesh):
    ours = reduced(mesh, asyncio.run(sent_to_proxies(MESHES[mesh])))
    istios = answers.read(ANSWERS[mesh])
    assert ours.keys() == istios.keys()
    return [
        item
        for proxy in ours
        for item in answers.differences(f"{mesh} {proxy}", istios[proxy], ours[proxy])
    ]


@needs_upstream
def test_istio_still_gives_the_kept_answers(world):
    istio = world.keep(Istio(world.new_folder("istio")))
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


def test_each_choice_still_differs_and_is_in_the_manual():
    found = [item for mesh in ANSWERS for item in differences_in(mesh)]
    for case, chosen in answers.choices().items():
        assert f"\n| {case} |" in MANUAL.read_text()
        for choice in chosen:
            assert any(item.is_covered_by(choice) for item in found), (case, choice)
