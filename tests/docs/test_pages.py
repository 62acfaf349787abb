"""The manual keeps up with the code."""

import re

import pytest

from meshpass_agent.settings.configuration import VARIABLES
from meshpass_agent.settings.proxy_config import ProxyConfig
from meshpass_agent.settings.unsupported import FIELDS_FOR_OTHERS, GAPS
from tests.docs.pages import ROOT

PAGES = {path: path.read_text() for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]}


def test_each_of_the_agents_settings_is_documented():
    names = {setting.name for group in (*VARIABLES, ProxyConfig) for setting in group.declared()}
    names.update(FIELDS_FOR_OTHERS, *(gap.names for gap in GAPS))
    own = {name for name in names if name.startswith("MESHPASS_")}

    compatibility = PAGES[ROOT / "docs/reference/istio-compatibility.md"]

    assert {name for name in names - own if f"`{name}`" not in compatibility} == set()
    assert {name for name in own if name not in "".join(PAGES.values())} == set()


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
