"""Runs installed units as systemd would, less its system call filters and most of its sandbox."""

import ctypes
import functools
import os
import shlex
import subprocess
from collections import defaultdict
from itertools import count, takewhile
from pathlib import Path

from tests.support import needs
from tests.support.programs import Program

# This folder has a file for each active unit, so that a unit's own command can ask about another.
_ACTIVE = "/run/active-units"
_SYSTEMCTL = f"""#!/bin/sh
[ "$1 $2" = "--quiet is-active" ] && [ -e "{_ACTIVE}/$3" ]
"""


@functools.cache
def _library():
    needs.programs("systemd-analyze", "systemd-sysusers", package="systemd")
    found = [
        path
        for pattern in ("lib*/systemd", "lib/*/systemd")
        for path in Path("/usr").glob(f"{pattern}/libsystemd-shared-*.so")
    ]
    return ctypes.CDLL(found[0]) if found else needs.unavailable("systemd's library is missing")


def read_environment_file(path):
    """By the function that systemd itself uses for EnvironmentFile."""
    lines = ctypes.POINTER(ctypes.c_char_p)()
    status = _library().load_env_file(None, os.fsencode(path), ctypes.byref(lines))
    assert status >= 0, f"{path}: {os.strerror(-status)}"
    found = takewhile(bool, (lines[index] for index in count())) if lines else ()
    return dict(line.decode().split("=", 1) for line in found)


class Unit:
    def __init__(self, world, vm, name):
        self._world, self._vm, self.name = world, vm, name
        self._vm.path(_ACTIVE).mkdir(exist_ok=True)
        self.main, self.log = None, ""  # the log is that of every command but the main one
        self.settings = defaultdict(list)
        text = vm.path(f"/etc/systemd/system/{name}.service").read_text()
        for line in text.replace("\\\n", " ").splitlines():
            if "=" in line and not line.startswith("#"):
                key, value = line.split("=", 1)
                assert not set(value) & set("$%\\"), "the stand-in expands nothing"
                self.settings[key].append(value)

    @property
    def is_active(self):
        return self._vm.path(f"{_ACTIVE}/{self.name}").exists()

    @is_active.setter
    def is_active(self, value):
        mark = self._vm.path(f"{_ACTIVE}/{self.name}")
        mark.touch() if value else mark.unlink(missing_ok=True)

    def units_in(self, key):
        names = " ".join(self.settings[key]).split()
        return [name.removesuffix(".service") for name in names if name.startswith("meshpass-")]

    @property
    def precedes_network(self):
        ties = [self.settings[key] for key in ("Wants", "Before", "DefaultDependencies")]
        return ties == [["network-pre.target"], ["network-pre.target"], ["no"]]

    @property
    def state(self):
        return [f"/var/lib/{name}" for name in self.settings["StateDirectory"]]

    def start(self):
        for folder in self.state:
            (user,), (mode,) = self.settings["User"], self.settings["StateDirectoryMode"]
            self._vm.shell(f"install -d -o {user} -g {user} -m {mode} {folder}")
        self.run("ExecStartPre")
        if self.settings["Type"] == ["oneshot"]:
            self.run("ExecStart")
        else:
            (line,) = self.settings["ExecStart"]
            folder = self._world.new_folder(f"{self._vm.name}-{self.name}")
            self.main = self._world.keep(Program(folder, self._command(line))).start()
        self.run("ExecStartPost")
        self.is_active = True

    def stop(self):
        self.run("ExecStop")
        if self.main:
            self.main.stop()
        self.is_active = False

    def run(self, key):
        """A line whose failure systemd would pass over must succeed here too."""
        for line in self.settings[key]:
            done = subprocess.run(self._command(line), capture_output=True, text=True, timeout=60)
            self.log += done.stdout + done.stderr
            assert done.returncode == 0, f"{line}\n{done.stderr}{self.main and self.main.log}"

    def _command(self, line):
        words = shlex.split(line.lstrip("-+"))
        sandbox = [] if line.startswith("+") else [*self._read_only(), *self._privileges()]
        (folder,) = self.settings["WorkingDirectory"] or ["/"]
        return [*self._vm.prefix(self._variables()), *sandbox, "env", "-C", folder, *words]

    def _variables(self):
        words = (word for line in self.settings["Environment"] for word in shlex.split(line))
        variables = dict(word.split("=", 1) for word in words)
        for name in self.settings["EnvironmentFile"]:
            path = self._vm.path(name.removeprefix("-"))
            if path.exists() or not name.startswith("-"):
                variables |= read_environment_file(path)
        return variables

    def _read_only(self):
        """PrivateTmp is the one of the two folders that does not hold the checkout."""
        private = "/tmp" if Path(__file__).resolve().is_relative_to("/var/tmp") else "/var/tmp"
        assert self.settings["ProtectSystem"] == ["strict"]
        writable = [*self.state, *(path.lstrip("-") for path in self.settings["ReadWritePaths"])]
        script = f"""
            for path in {" ".join(writable)}; do mount --bind $path $path; done
            mount -t tmpfs tmpfs {private}
            for path in / /etc /opt /run /usr/local /var/lib; do
                mount -o remount,bind,ro $path
            done
            umask {self.settings["UMask"][0]}
            exec "$@"
        """
        return ["unshare", "--mount", "sh", "-ec", script, "sandbox"]

    def _privileges(self):
        (names,) = self.settings["CapabilityBoundingSet"]
        kept = "".join(f",+{name.removeprefix('CAP_').lower()}" for name in names.split())
        words = ["setpriv", "--no-new-privs", "--pdeathsig=keep", "--inh-caps=-all"]
        for user in self.settings["User"]:
            words += [f"--reuid={user}", f"--regid={user}", "--clear-groups"]
        return [*words, f"--bounding-set=-all{kept}"]


class Systemd:
    def __init__(self, world, vm):
        _library()
        self._world, self._vm = world, vm
        self.units, self._enabled, self._to_restart = {}, [], set()
        vm.path("/usr/local/bin/systemctl").write_text(_SYSTEMCTL)
        vm.path("/usr/local/bin/systemctl").chmod(0o755)

    def control(self, *words):
        """Takes the arguments of `systemctl`."""
        match words:
            case ["daemon-reload"]:
                self._read_units_again()
            case ["enable", "--now", *names]:
                self._enable(names)
            case ["disable", "--now", *names]:
                for name in names:
                    self._enabled = [other for other in self._enabled if other != name]
                    self._stop(name)
            case ["clean", "--what=state", name]:
                assert not self._unit(name).is_active
                self._vm.shell(shlex.join(["rm", "-r", *self._unit(name).state]))
            case ["reload", name]:
                self._unit(name).run("ExecReload")
            case ["start", name]:
                self._start(name)
            case ["restart", *names]:
                self._restart(names)
            case ["stop", name]:
                self._stop(name)
            case _:
                raise NotImplementedError(words)

    def after_other_firewall(self, name, key):
        """Runs what our drop-in adds to that unit's `key`."""
        drop_in = self._vm.path(f"/etc/systemd/system/{name}.service.d/meshpass.conf")
        for line in drop_in.read_text().splitlines():
            if line.startswith(f"{key}="):
                names = line.removeprefix(f"{key}=-+systemctl --no-block try-reload-or-restart ")
                for unit in map(self._unit, names.split()):
                    if unit.is_active:
                        unit.run("ExecReload")

    def restart_failed_units(self):
        """Does what systemd would do once their RestartSec has passed."""
        for name in sorted(self._to_restart):
            self._start(name)

    def lose_power(self):
        self._to_restart.clear()
        for unit in self.units.values():
            if unit.main:
                unit.main.kill()
            unit.is_active = False

    def boot(self, before_network):
        for name in self._enabled:
            if self._unit(name).precedes_network:
                self._start(name)
        before_network()
        for name in self._enabled:
            self._start(name)

    def _start(self, name):
        """Raises if any unit fails. A unit whose requirement has failed is never tried again."""
        if (unit := self._unit(name)).is_active:
            return
        for other in unit.units_in("Requires"):
            self._start(other)
        if unit.settings["Restart"] == ["always"]:
            self._to_restart.add(name)
        try:
            for other in unit.units_in("Wants"):
                self._start(other)
        finally:
            unit.start()
        self._to_restart.discard(name)

    def _stop(self, name):
        self._to_restart.discard(name)
        self._unit(name).stop()
        for other in map(self._unit, self._unit(name).units_in("Requires")):
            if other.settings["StopWhenUnneeded"] == ["yes"]:
                other.stop()

    def _enable(self, names):
        for name in names:
            assert self._unit(name).settings["WantedBy"] == ["multi-user.target"]
            self._enabled.append(name)
            self._start(name)

    def _restart(self, names):
        """A unit that is about to start again still needs those that it requires."""
        for name in reversed(names):
            self._unit(name).stop()
        for name in names:
            self._start(name)

    def _read_units_again(self):
        for name, unit in self.units.items():
            if unit.is_active or self._vm.path(f"/etc/systemd/system/{name}.service").exists():
                unit.settings = Unit(self._world, self._vm, name).settings

    def _unit(self, name):
        if name not in self.units:
            self.units[name] = Unit(self._world, self._vm, name)
        return self.units[name]
