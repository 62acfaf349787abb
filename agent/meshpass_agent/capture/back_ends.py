"""The iptables programs: legacy and nft keep separate tables, and the kernel obeys both."""

import shutil
import subprocess
from collections.abc import Collection

from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass_agent.capture.tables import Tables

_LOCK_SECONDS = 30
log = get_logger("capture")


class NoPrivilegeError(MeshpassError):
    def __init__(self, program: str) -> None:
        super().__init__(
            f"{program} lacks the privilege to use the rules",
            "Run this as root, with the NET_ADMIN and NET_RAW capabilities.",
        )


class BackEnd:
    def __init__(self, name: str, interfaces: Collection[str]) -> None:
        self.name = name
        self._interfaces = interfaces
        self.found = self.read()

    def read(self) -> Tables:
        return Tables(_run(f"{self.name}-save"), self._interfaces)

    def write(self, script: str) -> None:
        log.debug("input for %s-restore: %s", self.name, script)
        _run(f"{self.name}-restore", "--noflush", f"--wait={_LOCK_SECONDS}", script=script)


def program_for(version: int) -> str:
    return "iptables" if version == 4 else "ip6tables"


def find_back_ends(
    version: int, forced: str | None, interfaces: Collection[str], *, required: bool
) -> list[BackEnd]:
    """Returns the iptables back ends that work here, with the one to use first."""
    program = program_for(version)
    names = [name for name in (f"{program}-nft", f"{program}-legacy") if _is_installed(name)]
    chosen = f"{program}-{forced}" if forced else None
    working, faults = [], {}
    for name in names or filter(_is_installed, [program]):
        try:
            working.append(BackEnd(name, interfaces))
        except MeshpassError as error:
            # Tables that cannot be read may hold rules. One that the kernel lacks holds none.
            if isinstance(error, NoPrivilegeError) and chosen in (name, None):
                raise
            faults[name] = error
    working.sort(key=lambda back_end: _merit(back_end, chosen), reverse=True)
    if required and not (working and chosen in (working[0].name, None)):
        raise faults.get(chosen or next(iter(faults), "")) or MeshpassError(
            f"{chosen or program}-save and {chosen or program}-restore are not on PATH",
            "Install iptables." if version == 4 else "Install them, or turn IPv6 off.",
        )
    return working


def _merit(back_end: BackEnd, chosen: str | None) -> tuple[bool, ...]:
    is_legacy_in_use = back_end.name.endswith("-legacy") and back_end.found.has_rules
    return back_end.name == chosen, back_end.found.has_our_chains, is_legacy_in_use


def _is_installed(name: str) -> bool:
    return all(shutil.which(f"{name}-{verb}") for verb in ("save", "restore"))


def _run(program: str, *arguments: str, script: str = "") -> str:
    try:
        result = subprocess.run(
            [program, *arguments],
            input=script,
            capture_output=True,
            errors="surrogateescape",
            timeout=2 * _LOCK_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise MeshpassError(f"cannot run {program}: {error}") from None
    if result.returncode == 0:
        return result.stdout
    if lacks_privilege(result.stderr):
        raise NoPrivilegeError(program)
    raise MeshpassError(
        f"{program} failed: {' '.join(result.stderr.split())}",
        "Check for the NET_ADMIN and NET_RAW capabilities and the kernel's netfilter modules, "
        "or choose another back end with --force-iptables-binary.",
    )


def lacks_privilege(stderr: str) -> bool:
    """iptables has no exit status of its own for this, so its text is all there is to go by."""
    return "Permission denied" in stderr or "not permitted" in stderr
