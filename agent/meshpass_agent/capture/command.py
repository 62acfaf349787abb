"""The commands `istio-iptables` and `istio-clean-iptables`."""

import argparse
import os

from meshpass._internal.errors import MeshpassError
from meshpass._internal.logs import configure_logging, get_logger
from meshpass_agent.capture import filter_rules, host
from meshpass_agent.capture.apply import apply_rules, is_captured
from meshpass_agent.capture.back_ends import program_for
from meshpass_agent.capture.options import CaptureOptions
from meshpass_agent.capture.rules import IptablesRule, rules_for
from meshpass_agent.capture.tables import Tables
from meshpass_agent.capture.validation import verify_captured, verify_no_ipv6

_VALIDATION_FAILED = 126  # Istio's CNI repairs the pods that exit so
log = get_logger("capture")


def run_install(arguments: list[str]) -> int:
    description = "Redirect a Pod's or a VM's traffic to the sidecar. Separate lists with commas."
    return _run("istio-iptables", description, arguments)


def run_clean(arguments: list[str]) -> int:
    description = (
        "Remove the rules that istio-iptables wrote. Its flags are accepted, but not needed."
    )
    return _run("istio-clean-iptables", description, ["--cleanup-only", *arguments])


def _run(name: str, description: str, arguments: list[str]) -> int:
    options = CaptureOptions(arguments, os.environ)
    if options.wants_help:
        print(
            f"usage: meshpass-agent {name} [FLAGS]\n\n{description}\n\n{CaptureOptions.describe()}"
        )
        return 0
    as_json = str(options.log_as_json).lower()
    configure_logging(argparse.Namespace(log_output_level=options.log_levels, log_as_json=as_json))
    if options.other_log_flag:
        log.warning("of the log flags, only --log_output_level and --log_as_json have an effect")
    if options.cleanup_only:
        _remove(options)
        return 0
    if options.close_inbound:
        _close_inbound(options)
        return 0
    versions = host.captured_versions(options.dual_stack)
    if not options.skip_rule_apply:
        _install(options, sorted({4, *versions}))  # every pod has IPv4 on its loopback
    elif not options.run_validation:
        log.warning("--skip-rule-apply without --run-validation does nothing")
    return _validate(options, versions) if options.run_validation else 0


def _remove(options: CaptureOptions) -> None:
    if options.dry_run or options.skip_rule_apply:
        log.info("not removing the rules, as this run is to change nothing")
    else:
        apply_rules({}, options)


def _close_inbound(options: CaptureOptions) -> None:
    if options.inbound_ports == ():
        raise MeshpassError("--close-inbound has no port to close", "Add --vm, or -b '*'.")
    if options.skip_rule_apply or (not options.dry_run and is_captured(options)):
        log.info("leaving the rules as they are")
    else:
        _write({}, options)


def _install(options: CaptureOptions, versions: list[int]) -> None:
    by_server = options.redirect_dns and not options.capture_all_dns
    name_servers = host.name_servers(versions) if by_server else []
    captured = {
        version: [
            *rules_for(options, version, name_servers),
            *filter_rules.for_captured(options, version),
        ]
        for version in versions
    }
    _write(captured, options)
    if options.is_vm and options.listed_inbound_ports:
        log.warning(
            "-b (ISTIO_INBOUND_PORTS) has no effect with --vm, which captures every inbound port: "
            "name those to leave out in -d (ISTIO_LOCAL_EXCLUDE_PORTS)"
        )
    if options.inbound_ports == ():
        log.warning("no inbound traffic is captured: -b (ISTIO_INBOUND_PORTS) is empty")
    if options.outbound_ranges == () and not options.outbound_ports:
        log.warning("no outbound traffic is captured: -i (ISTIO_SERVICE_CIDR) is empty")


def _write(captured: dict[int, list[IptablesRule]], options: CaptureOptions) -> None:
    """Each IP version that is not captured gets the rules that close it."""
    closed = list(filter_rules.for_uncaptured(options))
    wanted = {version: rules for version in (4, 6) if (rules := captured.get(version, closed))}
    if options.dry_run:
        for version, rules in wanted.items():
            print(f"# {program_for(version)}-restore --noflush\n{Tables().script(rules)}", end="")
        return
    try:
        apply_rules(wanted, options)
    except MeshpassError as error:
        if 6 in captured or 6 not in wanted or not host.is_ipv6_off():
            raise
        apply_rules({4: wanted[4]}, options)
        log.info("IPv6 is off, and gets no rules: %s", error.cause)


def _validate(options: CaptureOptions, versions: list[int]) -> int:
    try:
        for version in versions:
            verify_captured(version, options)
    except MeshpassError as error:
        log.critical("validation failed: %s", error)
        return _VALIDATION_FAILED
    if options.skip_rule_apply and 6 not in versions:
        verify_no_ipv6(options)  # with another exit status, as no repair would help
    log.info("validation passed")
    return 0
