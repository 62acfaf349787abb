"""Bringing the kernel's tables to the wanted rules, or leaving them as they were."""

from collections.abc import Mapping, Sequence

from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import get_logger
from meshpass_agent.capture import host
from meshpass_agent.capture.back_ends import BackEnd, find_back_ends
from meshpass_agent.capture.options import CaptureOptions
from meshpass_agent.capture.rules import IptablesRule
from meshpass_agent.capture.tables import captures

log = get_logger("capture")


def apply_rules(wanted: Mapping[int, Sequence[IptablesRule]], options: CaptureOptions) -> None:
    """Write each IP version's rules to one back end, and remove ours from everywhere else."""
    interfaces = options.excluded_interfaces + options.virtual_interfaces
    back_ends = {
        version: find_back_ends(
            version, options.back_end, interfaces, required=version == 4 or version in wanted
        )
        for version in (4, 6)
    }
    targets = {back_ends[version][0]: rules for version, rules in wanted.items()}
    for back_end, rules in targets.items():
        _verify_readable(back_end, rules)
    # Removal comes last, so that traffic is captured throughout.
    others = [item for items in back_ends.values() for item in items if item not in targets]
    _write(targets | dict.fromkeys(others, ()), rewrite=options.force_apply)
    captures_ipv6 = captures(wanted.get(6, ()))
    if captures_ipv6 or any(back_end.found.captures for back_end in back_ends[6]):
        host.set_ipv6_passthrough(present=captures_ipv6)
    for back_end in (back_end for back_end, rules in targets.items() if captures(rules)):
        for rule in (back_end.read() if options.is_vm else back_end.found).bypasses():
            log.warning(
                "%s has another program's rule, which bypasses the proxy: %s", back_end.name, rule
            )


def is_captured(options: CaptureOptions) -> bool:
    back_ends = find_back_ends(4, options.back_end, (), required=True)
    return any(back_end.found.captures for back_end in back_ends)


def _verify_readable(back_end: BackEnd, rules: Sequence[IptablesRule]) -> None:
    if tables := back_end.found.unreadable & {rule.table for rule in rules}:
        raise MeshpassError(
            f"{back_end.name} cannot read the table {min(tables)}, which has native nftables rules",
            "Move them to a table of another name, or pass --force-iptables-binary=legacy.",
        )


def _write(targets: Mapping[BackEnd, Sequence[IptablesRule]], *, rewrite: bool) -> None:
    touched = []
    try:
        for back_end, rules in targets.items():
            if script := back_end.found.script(rules, rewrite=rewrite):
                touched.append(back_end)
                back_end.write(script)
    except MeshpassError:
        # The kernel commits one table at a time.
        for back_end in touched:
            _put_back(back_end)
        raise
    for back_end in touched:
        if count := len(targets[back_end]):
            log.info("%s now has our %d rules", back_end.name, count)
        else:
            log.info("removed our rules from %s", back_end.name)
    if not touched:
        log.info("nothing to change")


def _put_back(back_end: BackEnd) -> None:
    try:
        if script := back_end.read().script(back_end.found.ours()):
            back_end.write(script)
    except MeshpassError as error:
        log.error("cannot put the earlier rules back: %s", error)
