"""A SoftHSM with a folder of its own."""

import os
import subprocess
import sys
from pathlib import Path

from cryptography.hazmat.primitives import serialization

from tests.support import needs, pki
from tests.support.programs import save

MODULE = "/usr/lib/softhsm/libsofthsm2.so"
PIN = "the-users-pin"

_LIST = """
import sys, pkcs11
from pkcs11 import Attribute as A
with pkcs11.lib(sys.argv[1]).get_token(token_label=sys.argv[2]).open(user_pin=sys.argv[3]) as s:
    for key in s.get_objects({A.CLASS: pkcs11.ObjectClass.PRIVATE_KEY}):
        print(key.label, key[A.NEVER_EXTRACTABLE] and key[A.ALWAYS_SENSITIVE])
"""


class SoftHsm:
    def __init__(self, folder, *labels):
        needs.programs("softhsm2-util", package="softhsm2")
        self.folder, self.tokens, self.pins = folder, folder / "tokens", folder / "pins"
        self.tokens.mkdir(parents=True)
        save(folder / "softhsm2.conf", f"directories.tokendir = {self.tokens}\n")
        self.variables = {
            "SOFTHSM2_CONF": str(folder / "softhsm2.conf"),
            "MESHPASS_PKCS11_MODULE": MODULE,
            "MESHPASS_PKCS11_PIN_FILE": str(self.pins),
        }
        self._folders = {}
        for label in labels:
            self._util("--init-token", "--free", "--so-pin=12345678", label=label, pin=label)
            [self._folders[label]] = set(self.tokens.iterdir()) - set(self._folders.values())
            save(self.pins / label, f"{PIN}-{label}\n")

    def unplug(self, label):
        self._folders[label].rename(self.folder / label)

    def plug_in(self, label):
        (self.folder / label).rename(self._folders[label])

    def keys(self, label):
        """Whether each private key has never been outside the token, by the key's label."""
        lines = self._run(sys.executable, "-c", _LIST, MODULE, label, f"{PIN}-{label}").splitlines()
        return {name: flag == "True" for name, flag in map(str.split, lines)}

    def put_issuer(self, folder, label, issuer, name="issuer"):
        """Imports its key, and writes the files of `cacerts` with a URI in the key's place."""
        form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
        save(
            key := self.folder / name, issuer.key.private_bytes(*form, serialization.NoEncryption())
        )
        key_id = name.encode().hex()
        self._util(f"--import={key}", f"--token={label}", f"--id={key_id}", label=name, pin=label)
        save(folder / "ca-cert.pem", pki.pem_of(issuer.certificate))
        save(folder / "root-cert.pem", pki.pem_of(issuer.root))
        save(folder / "ca-key.pem", f"pkcs11:token={label};object={name}\n")
        return issuer

    def _util(self, *arguments, label, pin):
        self._run("softhsm2-util", *arguments, f"--label={label}", f"--pin={PIN}-{pin}")

    def _run(self, *command):
        variables = os.environ | self.variables
        return subprocess.run(
            command, env=variables, check=True, capture_output=True, text=True
        ).stdout


def workers_of(istiod):
    """The ids of the processes that hold its sessions."""
    lists = Path(f"/proc/{istiod.pid}/task").glob("*/children")
    return [int(pid) for path in lists for pid in path.read_text().split()]
