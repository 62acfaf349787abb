"""A VM's settings are in the agent's systemd unit, its drop-ins and its environment files."""

import os
import pwd
import re
import shlex
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple, Self

from meshpass._internal.errors import MeshpassError
from meshpass._internal.files import MIB, is_absent, read_text
from meshpass_agent.doctor.processes import agent_arguments, proxy_arguments

USUAL_UNIT = Path("/etc/systemd/system/meshpass-agent.service")

_SYSTEMDS_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# In an environment file, quotes count only at a value's start, and may span lines.
_QUOTED = r"""'([^']*)'|"((?:[^"\\]|\\.)*)\""""
_ASSIGNMENT = re.compile(
    rf"^[ \t]*(?P<name>\w+)[ \t]*=[ \t]*(?P<quoted>(?:(?:{_QUOTED})[ \t]*)*)"
    r"(?P<bare>(?:[^\\\n]|\\.)*)",
    re.MULTILINE | re.DOTALL,
)


class Unit(NamedTuple):
    """The user, directory, variables and arguments that a systemd unit gives the agent."""

    user: str
    folder: Path
    arguments: list[str]
    variables: dict[str, str]
    origins: dict[str, str]  # the file that sets each variable
    is_certs: bool  # whether it runs `meshpass-agent certs`, and not the sidecar

    @classmethod
    def read(cls, path: Path) -> Self:
        lines = _lines_of(_files_of(path), instance=path.stem.partition("@")[2])
        variables, origins = {}, {}
        for text, file in lines["Environment"]:
            for name, _, value in (word.partition("=") for word in _words(text, file)):
                variables[name], origins[name] = value, str(file)
        for text, _ in lines["EnvironmentFile"]:
            file = Path(text.removeprefix("-"))
            if not (text.startswith("-") and is_absent(file)):
                found = read_environment_file(file)
                variables |= found
                origins |= dict.fromkeys(found, str(file))
        command = _words(*lines["ExecStart"][-1]) if lines["ExecStart"] else []
        of_certs = agent_arguments(command, "certs")
        if (arguments := of_certs or proxy_arguments(command)) is None:
            raise MeshpassError(f"ExecStart in {path} is not 'meshpass-agent proxy' or 'certs'")
        user, folder = (
            lines[key][-1][0] if lines[key] else default
            for key, default in (("User", "root"), ("WorkingDirectory", "/"))
        )
        return cls(user, Path(folder), arguments, variables, origins, bool(of_certs))

    def enter(self) -> None:
        """Becomes the unit's user, as another would see other files and have its calls captured."""
        try:
            user = (
                pwd.getpwuid(int(self.user)) if self.user.isdecimal() else pwd.getpwnam(self.user)
            )
            if user.pw_uid != os.geteuid():
                os.initgroups(user.pw_name, user.pw_gid)
                os.setgid(user.pw_gid)
                os.setuid(user.pw_uid)
        except KeyError:
            raise MeshpassError(f"the unit's user {self.user} does not exist") from None
        except OSError:
            raise MeshpassError(
                f"cannot become the user {self.user}", "Run this as root."
            ) from None
        try:
            os.chdir(self.folder)
        except OSError as error:
            raise MeshpassError(
                f"cannot enter {self.folder}: {error.strerror}", "The unit's first start makes it."
            ) from None
        os.environ.clear()
        os.environ.update({"PATH": _SYSTEMDS_PATH} | self.variables)


def read_environment_file(path: Path) -> dict[str, str]:
    variables = {}
    for match in _ASSIGNMENT.finditer(_text_of(path)):
        quoted = (
            single or _unescaped(double, r'["\\`$]')
            for single, double in re.findall(_QUOTED, match["quoted"], re.DOTALL)
        )
        variables[match["name"]] = "".join(quoted) + _unescaped(match["bare"].rstrip(" \t"), ".")
    return variables


def _unescaped(text: str, escapable: str) -> str:
    return re.sub(rf"\\(?:\n|({escapable}))", lambda match: match[1] or "", text)


def _files_of(path: Path) -> list[Path]:
    """An instance with no file of its own has its template's. It has the drop-ins of both."""
    name, at, instance = path.stem.partition("@")
    if at and not instance:
        raise MeshpassError(
            f"{path} is a template", f"Name an instance, as in {name}@USER.service."
        )
    template = path.with_stem(f"{name}@") if at else path
    drop_ins = {
        file.name: file for unit in (template, path) for file in Path(f"{unit}.d").glob("*.conf")
    }
    return [template if is_absent(path) else path, *(drop_ins[key] for key in sorted(drop_ins))]


def _lines_of(files: list[Path], instance: str) -> defaultdict[str, list[tuple[str, Path]]]:
    """Returns each key's values, with their files. An empty value takes back those before it."""
    lines: defaultdict[str, list[tuple[str, Path]]] = defaultdict(list)
    for file in files:
        text = re.sub(r"(?m)^[ \t]*[#;].*\n?", "", _text_of(file)).replace("\\\n", " ")
        text = text.replace("%i", instance) if instance else text
        for key, value in re.findall(r"(?m)^[ \t]*(\w+)[ \t]*=(.*)", text):
            lines[key] = [*lines[key], (value.strip(), file)] if value.strip() else []
    return lines


def _text_of(path: Path) -> str:
    if "\0" in (text := read_text(path, MIB)):
        raise MeshpassError(f"{path} is not text")
    return re.sub(r"\r\n?", "\n", text)


def _words(text: str, file: Path) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise MeshpassError(f"a line of {file} cannot be read: {error}") from None
