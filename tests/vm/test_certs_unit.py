"""The template unit, as its page installs it, for two applications' users on one host."""

import pytest

from tests.docs.pages import blocks
from tests.support.programs import Program
from tests.support.waiting import until
from tests.vm import guide

pytestmark = pytest.mark.system

USERS = ("daemon", "bin")  # every system has them
TEMPLATE = "/etc/systemd/system/meshpass-certs@.service"
APPLICATION = (
    'trap "touch /run/$0/reloaded" HUP; echo $$ > /run/$0/pid; while :; do sleep 0.1; done'
)


def as_user(user):
    return ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]


def test_each_application_owns_its_key_and_gets_its_signal_across_a_reboot(world):
    site = guide.Site(world)
    ca, vm = site.control_plane, site.vm("db")
    site.run(ca, guide.START_CONTROL_PLANE.partition("for group in")[0])
    (block,) = blocks("reference/agent-certs.md", "Several workloads on a host")
    vm.shell(f"echo {guide.CONTROL_PLANE_IP} istiod.example.com >> /etc/hosts")

    for user in USERS:
        made = ca.shell(
            f"/opt/meshpass/bin/meshpass token create --namespace shop --service-account {user} "
            "--join istiod.example.com:15012 --state-dir /var/lib/meshpass-istiod"
        )
        vm.path("token").write_text(made.stdout)
        # systemd expands the instance's name, and the stand-in does not.
        text = vm.path(TEMPLATE).read_text().replace("%i", user).replace(" $OPTIONS", "")
        vm.path(TEMPLATE.replace("@", f"@{user}")).write_text(text)
        vm.shell(f"install -d -o {user} /run/{user}")
        command = [*vm.prefix(), *as_user(user), "sh", "-c", APPLICATION, user]
        world.keep(Program(world.new_folder(user), command)).start()
        pid_file = "/var/lib/postgresql/15/main/postmaster.pid"
        site.run(vm, block.replace(pid_file, f"/run/{user}/pid").replace("postgres", user))

    for user, other in (USERS, USERS[::-1]):
        key = f"/var/lib/meshpass-certs/{user}/key.pem"
        assert vm.shell(f"stat -L -c '%U %a' {key}").stdout == f"{user} 600\n"
        assert vm.shell(" ".join([*as_user(other), "cat", key]), check=False).returncode
        until(vm.path(f"/run/{user}/reloaded").exists, "the reload signal")

    vm.shell("rm /etc/meshpass-certs/*.token /run/*/reloaded")
    vm.reboot()
    until(vm.path("/run/daemon/reloaded").exists, "the reload signal")
    doctor = "/opt/meshpass/bin/meshpass-agent doctor --output /var/lib/meshpass-certs/daemon"
    report = vm.shell(doctor).stdout
    assert "the CA accepts the certificate" in report
    assert "it runs, and is ready" in report
