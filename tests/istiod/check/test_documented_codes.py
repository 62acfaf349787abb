"""The manual's table of finding codes keeps up with their declarations."""

import re
from pathlib import Path

from meshpass_istiod.config.diagnostics import Code

PAGE = Path(__file__).parents[3] / "docs/reference/meshpass-check.md"


def test_each_code_is_listed_once_with_its_usual_severity():
    rows = re.findall(r"^\| `([a-z-]+)` \| (error|warning|note) \| \S", PAGE.read_text(), re.M)

    assert sorted(rows) == sorted((code.identifier, code.severity.value) for code in Code)
