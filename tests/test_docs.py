"""The manual keeps up with the code."""

import os
import re
import tempfile
from pathlib import Path

import pytest

from meshpass_agent.settings.configuration import VARIABLES
from meshpass_agent.settings.proxy_config import ProxyConfig
from meshpass_agent.settings.unsupported import FIELDS_FOR_OTHERS, GAPS
from tests.support import needs
from tests.support.namespaces import Network
from tests.support.programs import BIN

ROOT = Path(__file__).parents[1]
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


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\((docs/[\w/-]+\.md)\)", PAGES[ROOT / "README.md"]))

    assert listed == {str(path.relative_to(ROOT)) for path in ROOT.glob("docs/**/*.md")}


def output_of(text):
    """Runs its shell blocks where their ports are free, and where no process outlives them."""
    needs.programs("curl", package="curl")
    script = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    alone = ("unshare", "--pid", "--kill-child", "--mount-proc")
    with Network() as network, tempfile.TemporaryDirectory() as folder:
        variables = {"PATH": f"{BIN}:{os.environ['PATH']}", "TMPDIR": folder}
        command = (*alone, "env", "-C", ROOT, "bash", "-ec", script)
        return network.pod().run(*command, variables=variables).stdout


def test_the_readme_gets_a_certificate():
    section = PAGES[ROOT / "README.md"].partition("## Get a certificate")[2]

    assert "spiffe://cluster.local/ns/shop/sa/web" in output_of(section)


def test_a_mesh_starts_by_hand():
    lines = output_of(PAGES[ROOT / "docs/tutorials/one-machine.md"]).splitlines()

    web = "spiffe://cluster.local/ns/shop/sa/web"
    assert lines[0] == "Hello through two Envoys"
    assert lines[-3:] == [f"Hello, {web}", f"Hello, {web}", web]
