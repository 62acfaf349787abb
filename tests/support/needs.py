"""What some tests need of the machine. Lacking it, they are skipped, and in CI they fail."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support import tiers

TOOLS = Path(__file__).parents[2] / ".tools/bin"


def unavailable(reason):
    if os.environ.get("MESHPASS_TEST_NO_SKIPS"):
        pytest.fail(reason)
    pytest.skip(reason)


def root(purpose):
    tiers.require("system", f"needs root to {purpose}")
    if os.geteuid() != 0:
        unavailable(f"run the tests as root, so that they can {purpose}")


def programs(*names, package):
    for name in names:
        if not shutil.which(name):
            unavailable(f"{name} is not on PATH: install {package}")


def tool(name):
    """The path of one that `make tools` installs."""
    tiers.require("system", f"needs {name}")
    found = shutil.which(name, path=f"{TOOLS}{os.pathsep}{os.environ['PATH']}")
    return found or unavailable(
        f"there is no {name}: put micromamba, mamba or conda on PATH, and run 'make tools'"
    )
