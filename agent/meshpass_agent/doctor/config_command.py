"""`meshpass-agent config`."""

import json
import sys

from meshpass._internal.errors import MeshpassError
from meshpass_agent.doctor import output
from meshpass_agent.doctor.effective import EffectiveSetting, effective_settings
from meshpass_agent.doctor.invocation import DoctorOptions

_DESCRIPTION = """\
Print each of the sidecar's settings, and where it came from. Run it in the
sidecar's directory and environment. A value that may hold a secret is hidden."""

_EPILOG = """\
exit status:
  0  the settings are valid
  2  an option is invalid
  3  a setting is invalid

examples:
  kubectl exec POD -c istio-proxy -- meshpass-agent config --changed
  sudo meshpass-agent config --unit
  meshpass-agent config --json | jq .settings.discoveryAddress"""


def run(arguments: list[str]) -> int:
    parser = DoctorOptions("config", _DESCRIPTION, _EPILOG)
    parser.add_argument(
        "--changed",
        action="store_true",
        help="print only the settings that are not at their default",
    )
    invocation = parser.invocation(arguments)
    options = invocation.options
    try:
        entries = effective_settings(invocation)
    except MeshpassError as error:
        if options.json:
            output.show(json.dumps({"error": output.without_secrets(str(error))}, indent=2))
        else:
            print(output.row("", f"{parser.prog}: {error}"), file=sys.stderr)
        return output.HAS_PROBLEM
    entries = [entry for entry in entries if not (options.changed and entry.is_default)]
    output.show(_as_json(entries) if options.json else _as_text(entries))
    return 0


def _as_json(entries: list[EffectiveSetting]) -> str:
    settings = {
        name: {
            "value": value and output.without_secrets(value),
            "hidden": value is None,
            "origin": origin,
        }
        for name, value, origin in entries
    }
    return json.dumps({"settings": settings}, indent=2)


def _as_text(entries: list[EffectiveSetting]) -> str:
    rows = [
        (name, "<hidden>" if value is None else value or "<unset>", origin)
        for name, value, origin in entries
    ]
    if not sys.stdout.isatty():
        return "\n".join("\t".join(map(output.as_text, row)) for row in rows)
    # Three columns do not fit in 80, so each origin is a heading, and the defaults come last.
    origins = dict.fromkeys(entry.origin for entry in sorted(entries, key=lambda e: e.is_default))
    lines = []
    for heading in origins:
        lines += ["", output.row("", f"From {heading}:")]
        lines += [
            output.row(f"  {output.as_text(name):<34} ", value)
            for name, value, origin in rows
            if origin == heading
        ]
    return "\n".join(lines[1:])
