import asyncio
import errno
import os

from meshpass._internal import followed_files
from meshpass._internal.files import read_file
from meshpass._internal.followed_files import FollowedFiles
from meshpass._internal.tasks import first_of
from tests.support.waiting import PATIENCE


async def test_a_file_that_met_a_lack_of_descriptors_is_read_again(tmp_path, monkeypatch):
    (path := tmp_path / "ca-crl.pem").write_bytes(b"new")
    real_open, failures = os.open, []

    def open_after_one_failure(name, *arguments, **options):
        if name == str(path) and not failures:
            raise OSError(errno.EMFILE, "Too many open files")
        return real_open(name, *arguments, **options)

    monkeypatch.setattr(followed_files, "LOOK_SECONDS", 0.01)
    monkeypatch.setattr(os, "open", open_after_one_failure)
    files = FollowedFiles([path], lambda: read_file(path, 100), lambda: failures.append(path))

    async with asyncio.timeout(PATIENCE):
        assert await first_of(files.latest.changed_from(None), files.follow()) == b"new"
    assert (failures, files.problem) == ([path], None)
