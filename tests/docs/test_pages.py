"""The manual keeps up with the code."""

import re

import pytest

from scripts import compatibility_page
from tests.docs.pages import ROOT

PAGES = {path: path.read_text() for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]}


def test_the_compatibility_page_is_current():
    assert PAGES[compatibility_page.PAGE] == compatibility_page.page(), "Run 'make settings'."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, _, heading in (
        link.partition("#") for link in re.findall(r"\]\(([^):]+)\)", PAGES[page])
    ):
        path = (page.parent / target).resolve() if target else page
        assert path.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert heading in [
                re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles
            ]


def test_the_readme_or_the_reference_index_lists_every_page():
    listed = {
        (index.parent / target).resolve()
        for index in (ROOT / "README.md", ROOT / "docs/reference/README.md")
        for target in re.findall(r"\]\(([\w/.-]+\.md)\)", PAGES[index])
    }

    assert set(ROOT.glob("docs/**/*.md")) - listed == set()
