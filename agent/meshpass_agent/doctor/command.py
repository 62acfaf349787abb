"""`meshpass-agent doctor`."""

import argparse
import json
import os
import pwd
import re
import sys
import warnings
from collections import Counter
from pathlib import Path
from typing import NoReturn

from meshpass._internal.errors import MeshpassError
from meshpass._internal.program import CommandLine, folder_or_file
from meshpass_agent.certs.state_folder import state_folder_of
from meshpass_agent.doctor import output
from meshpass_agent.doctor.findings import CheckVerdict, DoctorFinding
from meshpass_agent.doctor.invocation import DoctorOptions
from meshpass_agent.doctor.unit import Unit
from meshpass_agent.runtime.grpc_environment import prepare_for_grpc

_DESCRIPTION = """\
Check the sidecar's settings, token, trust bundle, control plane, clock, keys,
sockets, Envoy and store, and say how to fix each problem. Run it as the
sidecar's user, in its directory and environment, whether or not the agent is
running. It changes nothing, and prints no key or token."""

_EPILOG = """\
exit status:
  0  no check failed, but there may be warnings
  2  an option is invalid
  3  a check failed

examples:
  kubectl exec POD -c istio-proxy -- meshpass-agent doctor
  sudo meshpass-agent doctor --unit
  sudo meshpass-agent doctor --output /var/lib/db-certs
  sudo meshpass-agent doctor --unit /etc/systemd/system/meshpass-certs@postgres.service
  meshpass-agent doctor router --meshConfig mesh.yaml
  meshpass-agent doctor --json | jq '.checks[] | select(.verdict == "fail")'"""


def run(arguments: list[str]) -> NoReturn:
    parser = DoctorOptions("doctor", _DESCRIPTION, _EPILOG)
    parser.add_argument(
        "--timeoutSeconds",
        type=_seconds,
        default=15,
        metavar="N",
        help="how many seconds to wait before an unfinished check fails (default: %(default)s)",
    )
    certs = parser.add_argument_group("for 'meshpass-agent certs'")
    certs.add_argument(
        "--output",
        type=folder_or_file,
        metavar="DIR",
        help="examine this directory instead of a sidecar",
    )
    certs.add_argument(
        "--token-file", type=folder_or_file, metavar="FILE", help="also check this token"
    )
    options = parser.parse_args(arguments)
    if options.token_file and not options.output:
        parser.error("--token-file needs --output")
    if options.unit and options.output:
        parser.error("--output cannot go with --unit")
    try:
        if options.unit and (unit := Unit.read(options.unit)).is_certs:
            _enter_certs_unit(unit, options)
    except MeshpassError as error:
        parser.error(str(error))
    warnings.simplefilter("ignore")
    findings = _of_certs(parser, options) if options.output else _of_sidecar(parser, arguments)
    fails = any(finding.verdict is CheckVerdict.FAIL for finding in findings)
    output.show(_as_json(findings, fails) if options.json else _as_text(findings))
    sys.stderr.flush()
    os._exit(output.HAS_PROBLEM if fails else 0)  # an orderly exit would wait for what hangs


def _of_sidecar(parser: DoctorOptions, arguments: list[str]) -> list[DoctorFinding]:
    invocation = parser.invocation(arguments)
    prepare_for_grpc()
    from meshpass_agent.doctor.examination import examine  # gRPC reads the unit's variables

    return examine(invocation, invocation.options.timeoutSeconds)


def _enter_certs_unit(unit: Unit, options: argparse.Namespace) -> None:
    """Takes on the unit's user and variables, and copies its two paths into `options`."""
    flags = CommandLine(prog="meshpass-agent certs", allow_abbrev=False, add_help=False)
    flags.add_argument("--output", type=folder_or_file, required=True)
    flags.add_argument("--token-file", type=folder_or_file)
    flags.parse_known_args(unit.arguments, options)
    unit.enter()


def _of_certs(parser: DoctorOptions, options: argparse.Namespace) -> list[DoctorFinding]:
    if options.type or options.meshConfig or options.domain:
        parser.error("'meshpass-agent certs' has none of a sidecar's flags")
    prepare_for_grpc()
    from meshpass_agent.certs.certs_plan import CertsOptions
    from meshpass_agent.doctor.examination import examine_certs

    _become_owner_of(state_folder_of(options.output))
    return examine_certs(CertsOptions(options.output, options.token_file), options.timeoutSeconds)


def _become_owner_of(folder: Path) -> None:
    """Root must see what the agent's user sees, and not follow that user's links as root."""
    if os.geteuid() == 0 and os.path.lexists(folder) and (owner := folder.lstat()).st_uid:
        try:
            user = pwd.getpwuid(owner.st_uid)
        except KeyError:
            os.setgroups([])
            os.setgid(owner.st_gid)
        else:
            os.initgroups(user.pw_name, user.pw_gid)
            os.setgid(user.pw_gid)
        os.setuid(owner.st_uid)


def _as_json(findings: list[DoctorFinding], fails: bool) -> str:
    checks = [
        {name: output.without_secrets(text) for name, text in finding._asdict().items()}
        for finding in findings
    ]
    return json.dumps({"ok": not fails, "checks": checks}, indent=2)


def _as_text(findings: list[DoctorFinding]) -> str:
    lines = []
    for check, verdict, message, fix in findings:
        label = f"{verdict.upper() if verdict is CheckVerdict.FAIL else verdict:<5} {check:<11} "
        lines.append(output.row(label, message))
        if fix:
            lines.append(output.row("fix: ".rjust(len(label)), fix))
    counts = Counter(finding.verdict for finding in findings)
    failed = dict.fromkeys(item.check for item in findings if item.verdict is CheckVerdict.FAIL)
    summary = f"Failed: {', '.join(failed)}." if failed else "Nothing fails."
    if warned := counts[CheckVerdict.WARN]:
        summary += f" {warned} warning{'s' * (warned > 1)}."
    return "\n".join([*lines, "", output.row("", summary)])


def _seconds(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,3}", text):
        raise argparse.ArgumentTypeError("expected a whole number from 1 to 9999")
    return int(text)
