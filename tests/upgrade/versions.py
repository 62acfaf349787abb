"""The two versions of an upgrade: the release, as `make release` installs it, and this checkout."""

import re
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple

import meshpass
from tests.docs.pages import ROOT

_RELEASE = ROOT / ".tools/release"


class Version(NamedTuple):
    number: str
    source: Path
    environment: Path  # a virtual one, in which it is installed
    vm_guide: str

    @property
    def libraries(self):
        return sysconfig.get_path("purelib", vars={"base": self.environment})

    def program(self, name):
        return self.environment / "bin" / name

    def vm_blocks(self, heading):
        """Returns the shell blocks of a section of its own guide to VMs."""
        return shell_blocks(self.source / self.vm_guide, f"## {heading}")


OLD = Version("0.1.0", _RELEASE / "source", _RELEASE / "venv", "docs/vms.md")
NEW = Version(meshpass.__version__, ROOT, Path(sys.prefix), "docs/guides/vms.md")


def shell_blocks(page, heading):
    section = re.split(r"\n##+ ", page.read_text().split(f"\n{heading}\n")[1])[0]
    return re.findall(r"^```sh\n(.*?)^```", section, re.MULTILINE | re.DOTALL)
