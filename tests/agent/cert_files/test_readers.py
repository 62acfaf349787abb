"""How long a rotation waits for the readers of OUTPUT_CERTS, and for the reload hook."""

import asyncio
import errno
import os
import signal
import time
from argparse import Namespace
from contextlib import asynccontextmanager

import pytest

from meshpass._internal.credential import KeyPair
from meshpass._internal.errors import MeshpassError
from meshpass._internal.watched import Watched
from meshpass_agent.cert_files.readers import FileReaders, reload_seconds
from meshpass_agent.cert_files.reload import _PidFile
from meshpass_agent.identity.bundle_propagation import BundlePropagation
from meshpass_agent.identity.workload import ServedIdentity
from meshpass_agent.pki.trust import Bundle
from meshpass_agent.runtime.store import Store
from meshpass_agent.settings.configuration import Configuration
from tests.support import pki
from tests.support.clock import FakeClock
from tests.support.programs import save

OLD, NEW = pki.Authority(), pki.Authority()
WAIT = 3900


@pytest.mark.parametrize(
    ("variables", "seconds"),
    [
        ({}, WAIT),
        ({"MESHPASS_RELOAD_TIME": "2s"}, 2),
        ({"MESHPASS_RELOAD_COMMAND": "true"}, 5),
        ({"MESHPASS_RELOAD_PID_FILE": "pid"}, 5),
        ({"PROV_CERT": "./certs/"}, 5),
        ({"PROV_CERT": "other"}, WAIT),
        ({"PROV_CERT": "certs", "MESHPASS_OUTPUT_CERTS_GROUP": "0"}, WAIT),
        ({"PROV_CERT": "certs", "MESHPASS_OUTPUT_CERTS_MODE": "644"}, WAIT),
    ],
)
def test_the_wait_is_long_only_for_unknown_readers(tmp_path, variables, seconds):
    (tmp_path / "mesh").write_text("{}")
    flags = Namespace(meshConfig=tmp_path / "mesh", type="sidecar")
    config = Configuration(flags, {"OUTPUT_CERTS": "certs", **variables})

    assert reload_seconds(config, uses_grpc_bootstrap=False) == seconds
    assert reload_seconds(config, uses_grpc_bootstrap=True) == min(seconds, 5)


@asynccontextmanager
async def running(folder, now, had_files=True):
    """Yields a function that writes files, and returns when the wait for their readers ends."""
    loaded = Watched(ServedIdentity())
    readers = FileReaders(loaded, lambda: WAIT, Store(folder), FakeClock(now), had_files=had_files)

    async def write(signer, *trusted):
        key = pki.new_key()
        pair = KeyPair(key, (signer.sign(key.public_key(), pki.WEB),))
        loaded.set(ServedIdentity(pair, tuple(item.root for item in trusted)))
        async with asyncio.timeout(30):
            while readers.timed != loaded.value:
                await asyncio.sleep(0.001)
        return (delay := readers.delay()) and delay.until

    task = asyncio.create_task(readers.run())
    yield write
    task.cancel()


async def test_only_a_change_of_roots_starts_the_wait_and_a_restart_keeps_it(tmp_path):
    async with running(tmp_path, 1000, had_files=False) as write:
        assert await write(OLD, OLD) is None  # a new workload holds no rotation up
        assert await write(OLD, OLD, NEW) == 1000 + WAIT
    async with running(tmp_path, 2000) as write:
        assert await write(OLD, OLD, NEW) == 1000 + WAIT
    async with running(tmp_path, 1000 + WAIT) as write:
        assert await write(OLD, OLD, NEW) is None
        assert await write(NEW, OLD, NEW) == 1000 + 2 * WAIT


async def test_files_of_unknown_age_get_the_whole_wait(tmp_path):
    async with running(tmp_path, 1000) as write:
        assert await write(OLD, OLD, NEW) == 1000 + WAIT


async def test_a_stream_that_reconnects_does_not_wait_again(monkeypatch):
    propagation, bundle = BundlePropagation(), Bundle((), generation=3)
    propagation.silent_consumers.append(lambda: WAIT)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(propagation.wait(bundle), 0.01)

    monotonic = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + WAIT)

    await asyncio.wait_for(propagation.wait(bundle), 5)


def test_a_retry_does_not_signal_the_program_that_inherits_a_process_id(tmp_path, monkeypatch):
    running, signalled = set(), []

    def kill(pid, _number):
        if pid not in running:
            raise ProcessLookupError(errno.ESRCH, "No such process")
        signalled.append(pid)

    monkeypatch.setattr(os, "kill", kill)
    save(path := tmp_path / "pid", "4242\n")
    pid_file = _PidFile(path, signal.SIGHUP)
    for _ in range(2):
        with pytest.raises(MeshpassError, match=r"process 4242, from .*: No such process"):
            pid_file.send_signal()
        running.add(4242)

    save(path, "4242\n")  # as in a container, where the application gets the same id again
    pid_file.send_signal()

    assert signalled == [4242]
