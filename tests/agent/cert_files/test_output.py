"""OUTPUT_CERTS, and telling the application about it."""

import itertools
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from meshpass._internal.credential import KeyPair
from meshpass._internal.errors import MeshpassError
from meshpass_agent.cert_files.folder import AtomicFolder
from tests.support import needs, pki
from tests.support.programs import ALWAYS_RENEWING, Program, save

ROTATING = {**ALWAYS_RENEWING, "OUTPUT_CERTS": "certs"}
NAMES = ("key.pem", "cert-chain.pem", "root-cert.pem")

# For each N that it reads, a child dies as by SIGKILL before its Nth operation on the file system.
DYING_WRITER = """
import os, pathlib, sys
from meshpass_agent.cert_files.folder import AtomicFolder

def count(event, _):
    global left
    if event == "open" or event.startswith("os."):
        left -= 1
        if left < 0:
            os._exit(9)

for left in map(int, sys.stdin):
    if not os.fork():
        folder = AtomicFolder(pathlib.Path(sys.argv[1], str(left)), 0o600, None)
        sys.addaudithook(count)
        folder.write(dict.fromkeys(sys.argv[2:], b"new"))
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def contents(folder):
    return {(folder / name).read_bytes() if (folder / name).exists() else None for name in NAMES}


@pytest.fixture
def write_and_die(tmp_path):
    """Takes a step, writes to the folder with that name, and returns the writer's exit status."""
    command = [sys.executable, "-c", DYING_WRITER, tmp_path, *NAMES]
    with subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as it:

        def write(step):
            it.stdin.write(b"%d\n" % step)
            return int(it.stdout.readline())

        yield write


@pytest.mark.loopback
@pytest.mark.parametrize("before", ["nothing", "plain files", "our files"])
def test_death_at_any_step_leaves_all_old_or_all_new(tmp_path, write_and_die, before):
    for step in itertools.count():
        folder = tmp_path / str(step)
        folder.mkdir()
        if before == "our files":
            AtomicFolder(folder, 0o600, None).write(dict.fromkeys(NAMES, b"old"))
        elif before == "plain files":
            for name in NAMES:
                (folder / name).write_bytes(b"old")

        status = write_and_die(step)

        assert contents(folder) in ({None if before == "nothing" else b"old"}, {b"new"})
        AtomicFolder(folder, 0o600, None).write(dict.fromkeys(NAMES, b"next"))
        assert contents(folder) == {b"next"}
        if status == 0:
            break
        assert status == 9
    assert step > 10


@pytest.mark.system
def test_a_full_disk_keeps_the_old_files_whole(tmp_path):
    needs.root("mount a small file system")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32k", "full", tmp_path], check=True)
    try:
        folder = AtomicFolder(tmp_path, 0o600, None)
        folder.write(dict.fromkeys(NAMES, b"old"))

        with pytest.raises(MeshpassError, match=f"cannot write to {tmp_path}: No space left"):
            folder.write(dict.fromkeys(NAMES, b"new" * 4000))

        assert contents(tmp_path) == {b"old"}
        folder.write(dict.fromkeys(NAMES, b"fits"))
    finally:
        subprocess.run(["umount", tmp_path], check=True)


def test_a_reader_never_finds_a_file_missing_and_old_keys_do_not_pile_up(tmp_path):
    folder, read = AtomicFolder(tmp_path, 0o600, None), threading.Semaphore(0)
    folder.write(dict.fromkeys(NAMES, b"0"))

    def rotate():
        for number in range(1, 101):
            read.acquire(timeout=5)  # a real reader is not several rotations slow
            folder.write(dict.fromkeys(NAMES, b"%d" % number))

    writer, seen = threading.Thread(target=rotate), set()
    writer.start()
    while writer.is_alive():
        seen.update((tmp_path / name).read_bytes() for name in NAMES)
        read.acquire(blocking=False)
        read.release()

    assert len(seen) > 20
    assert b"" not in seen
    assert len(list(tmp_path.glob("..meshpass-*"))) == 4


def test_a_folder_that_was_copied_with_its_links_followed_is_taken_over(tmp_path):
    AtomicFolder(tmp_path / "a", 0o600, None).write(dict.fromkeys(NAMES, b"old"))
    shutil.copytree(tmp_path / "a", tmp_path / "b", ignore=shutil.ignore_patterns(".link"))

    AtomicFolder(tmp_path / "b", 0o600, None).write(dict.fromkeys(NAMES, b"new"))

    assert contents(tmp_path / "b") == {b"new"}


@pytest.mark.parametrize("link", ["key.pem", "..data"])
def test_a_link_that_leads_out_of_the_folder_gets_nothing_copied_into_it(tmp_path, link):
    private, shared = tmp_path / "private", tmp_path / "shared"
    save(private / "key.pem", "only the agent may read this")
    folder = AtomicFolder(shared, 0o644, None)
    folder.write(dict.fromkeys(NAMES, b"old"))
    (shared / link).unlink()
    (shared / link).symlink_to(private if link == "..data" else private / link)
    save(shared / "root-cert.pem", "plain")

    folder.write(dict.fromkeys(NAMES, b"new"))

    assert contents(shared) == {b"new"}
    copies = {path.read_bytes() for path in shared.glob("..meshpass-*/*.pem")}
    assert copies == {b"old", b"plain", b"new"}


def test_a_new_generation_that_has_become_a_link_is_not_written_through(tmp_path, monkeypatch):
    private, shared = tmp_path / "private", tmp_path / "shared"
    private.mkdir(0o700)
    folder = AtomicFolder(shared, 0o644, None)
    folder.write(dict.fromkeys(NAMES, b"old"))
    monkeypatch.setattr(Path, "mkdir", lambda path, **_: path.exists() or path.symlink_to(private))

    with pytest.raises(MeshpassError, match="cannot write to"):
        folder.write(dict.fromkeys(NAMES, b"new"))

    assert (stat.S_IMODE(private.stat().st_mode), list(private.iterdir())) == (0o700, [])
    assert contents(shared) == {b"old"}


def test_the_files_rotate_with_no_subscriber_and_one_holds_key_and_chain(world, fake):
    agent = world.agent(fake, **ROTATING).start().ready()
    combined, leaves = agent.folder / "certs/key-and-chain.pem", set()

    agent.until(lambda: leaves.add(KeyPair.read(combined, combined).leaf) or len(leaves) == 3)

    assert {pki.uri_of(leaf) for leaf in leaves} == {pki.WEB}


def test_files_that_were_deleted_are_written_again(world, fake):
    agent = world.agent(fake, OUTPUT_CERTS="certs").start().ready()

    shutil.rmtree(agent.folder / "certs")

    agent.until(lambda: None not in contents(agent.folder / "certs"))


@pytest.mark.parametrize(
    ("variables", "mode"),
    [
        ({}, 0o600),
        ({"KUBERNETES_SERVICE_HOST": "127.0.0.1"}, 0o644),
        ({"MESHPASS_OUTPUT_CERTS_GROUP": os.getegid() or 4242}, 0o640),
        ({"KUBERNETES_SERVICE_HOST": "127.0.0.1", "MESHPASS_OUTPUT_CERTS_MODE": "600"}, 0o600),
    ],
)
def test_mode_and_group_are_settings(world, fake, variables, mode):
    agent = world.agent(fake, OUTPUT_CERTS="certs", **variables).start().ready()

    status = (agent.folder / "certs/key.pem").stat()

    assert stat.S_IMODE(status.st_mode) == mode
    assert status.st_gid == variables.get("MESHPASS_OUTPUT_CERTS_GROUP", os.getegid())


def test_a_command_runs_after_each_rotation_with_no_shell(world, fake):
    script = "import sys; print('reloaded', sys.argv[1], len(open('certs/key.pem').read()) > 0)"
    command = json.dumps([sys.executable, "-c", script, "$(touch gotcha); x"])
    agent = world.agent(fake, MESHPASS_RELOAD_COMMAND=command, **ROTATING).start()

    assert agent.wait_for_log("^reloaded", 2) == "reloaded $(touch gotcha); x True"


def test_a_command_that_hangs_is_killed_and_delays_no_rotation(world, fake):
    hook = {"MESHPASS_RELOAD_COMMAND": "sleep 600", "MESHPASS_RELOAD_TIMEOUT": "3s"}
    agent = world.agent(fake, **hook, **ROTATING).start()

    agent.wait_for_log("was killed at the MESHPASS_RELOAD_TIMEOUT of 3s")

    assert agent.log.partition("was killed")[0].count("got a certificate") > 1


def test_a_process_is_signalled(world, fake):
    application = world.keep(Program(world.folder / "application", ["sleep", "600"])).start()
    hook = {"MESHPASS_RELOAD_PID_FILE": "app.pid", "MESHPASS_RELOAD_SIGNAL": "usr1"}
    agent = world.agent(fake, **hook, **ROTATING)
    save(agent.folder / "app.pid", "not yet\n")
    agent.start().wait_for_log("app.pid does not start with a process id")

    save(agent.folder / "app.pid", f"{application.pid}\r\n")

    assert application.exit_status() == -signal.SIGUSR1
