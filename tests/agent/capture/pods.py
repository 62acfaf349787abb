"""Running the commands in a pod, and reading what they did."""

import shlex
import socket

from tests.support.programs import BIN

AGENT = BIN / "meshpass-agent"
# As Istio's injector passes them.
INJECTED = (
    "-p 15001 -z 15006 -u 1337 -m REDIRECT -i '*' -x '' -b '*' -d 15090,15021,15020 "
    "--log_output_level=default:info"
)
EVERYTHING = (
    f"{INJECTED} -g 1338 -x 10.9.0.0/16,fd09::/64 -q 81 -o 82,90:95 -c eth7,br+ -k virt0,virt1 "
    "--redirect-dns --drop-invalid --dual-stack"
)


def capture(pod, flags, back_end=None, program=AGENT, **options):
    forced = [f"--force-iptables-binary={back_end}"] if back_end else []
    return pod.run(program, "istio-iptables", *shlex.split(flags), *forced, **options)


def clean(pod, flags=""):
    return pod.run(AGENT, "istio-clean-iptables", *shlex.split(flags))


def saved(pod, back_end, *flags):
    """Each rule, and each chain that is not built in, as `program table line`."""
    script = 'for p in iptables ip6tables; do echo "=$p"; "$p-$0-save" "$@" || exit; done'
    found = []
    for line in pod.run("sh", "-c", script, back_end, *flags).stdout.splitlines():
        if line.startswith("="):
            program = line[1:]
        elif line.startswith("*"):
            table = line[1:]
        elif line.startswith(("-A", "[")) or " - [" in line:
            found.append((f"{program} {table}", line))
    return [f"{place} {line}" for place, line in sorted(found, key=lambda item: item[0])]


def dial(caller, host, port, **owner):
    """Takes a link-local address too."""
    if not host.startswith("fe80:"):
        return caller.connect(host, port, **owner)
    client = caller.open_socket(socket.AF_INET6, **owner)
    client.connect((host, port, 0, caller.call(socket.if_nametoindex, "eth0")))
    return client


def refusal(result, status=255):
    assert result.returncode == status, result.stderr
    (line,) = result.stderr.splitlines()
    return line
