"""What istiod sends for each small mesh is what the file beside it says.

After a change that is meant, run `make golden` and read the diff.
"""

import os
from pathlib import Path

import pytest

from tests.golden.render import render

MESHES = Path(__file__).parent / "meshes"
INPUTS = sorted(MESHES.glob("*.in.yaml"))


def output_of(path):
    return path.with_name(path.name.replace(".in.", ".out."))


@pytest.mark.parametrize("path", INPUTS, ids=lambda path: path.name.removesuffix(".in.yaml"))
async def test_a_mesh_gives_its_golden_xds(path):
    rendered = await render(path)

    if os.environ.get("MESHPASS_RENEW_GOLDEN"):
        output_of(path).write_text(rendered)
    assert rendered.splitlines() == output_of(path).read_text().splitlines()


def test_every_output_has_an_input():
    assert sorted(MESHES.glob("*.out.yaml")) == sorted(map(output_of, INPUTS))
