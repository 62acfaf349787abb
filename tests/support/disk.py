"""Small disks in memory, which can be filled without harm to this machine."""

import ctypes
import errno
import itertools
import os
import shutil
import subprocess

_CLONE_NEWNS = 0x20000
_BYTES, _FILES = 4 << 20, 200


def keep_mounts_private():
    """Call it before any thread starts. Mounts then end with this process, however it ends."""
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNS) != 0:
        raise OSError(ctypes.get_errno(), "cannot make a mount namespace")
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)


class Disk:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        limits = f"size={_BYTES},nr_inodes={_FILES}"
        subprocess.run(["mount", "-t", "tmpfs", "-o", limits, "soak", folder], check=True)
        self.folder, self._ballast = folder, folder / "ballast"
        self._names = itertools.count()

    def fill(self, *, inodes):
        """Takes every free block, and with `inodes` every free inode. Call it again to top up."""
        assert shutil.disk_usage(self.folder).total == _BYTES, "this is not the small disk"
        try:
            self._ballast.mkdir(exist_ok=True)
            with (self._ballast / "blocks").open("ab", buffering=0) as file:
                file.write(bytes(shutil.disk_usage(self.folder).free))
            for _ in range(os.statvfs(self.folder).f_ffree if inodes else 0):
                (self._ballast / str(next(self._names))).touch()
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise

    def free(self):
        shutil.rmtree(self._ballast)

    def close(self):
        subprocess.run(["umount", "--lazy", self.folder], check=True)
