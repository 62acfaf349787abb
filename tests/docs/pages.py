"""The manual's pages and their code blocks, for the tests that follow them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def blocks(page, heading=None, language="sh"):
    """Returns the code blocks of a page under docs/, or of one of its sections."""
    text = (ROOT / "docs" / page).read_text()
    if heading:
        text = text.split(f"\n## {heading}\n")[1].partition("\n## ")[0]
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
