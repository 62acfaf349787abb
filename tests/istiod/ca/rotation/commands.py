"""`meshpass ca`, pointed at one mesh."""

import json
import re
from base64 import b64decode

from tests.support import pki
from tests.support.programs import BIN, Program, run, save
from tests.support.waiting import until


class Operator:
    def __init__(self, world, *where):
        self._world, self._where = world, where

    def __call__(self, *arguments, status=0):
        result = run("meshpass", "ca", *arguments, *self._where, timeout=120)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    def start(self, *arguments):
        command = [BIN / "meshpass", "ca", *arguments, *self._where]
        return self._world.keep(Program(self._world.new_folder("command"), command)).start()

    def facts(self):
        return json.loads(run("meshpass", "ca", "status", "--json", *self._where).stdout)

    def progress(self):
        return max(
            (item["progress"] for item in self.facts()["servers"]),
            key=lambda item: item["generation"],
        )

    def until_held_up(self, step, pattern):
        def is_so():
            progress = self.progress()
            named = (f"{name} {reason}" for name, reason in progress["named"].items())
            return progress["rotation"]["step"] == step and re.search(pattern, "\n".join(named))

        until(is_so, f"{step} to wait for {pattern}")


def replica_of(world, istiod):
    """A second server on the same state directory."""
    second = world.istiod(f"--state-dir={istiod.state}")
    second.state = istiod.state
    return second.start().ready()


def roots_in_envoy(agent):
    """As Envoy itself lists them."""
    dump = agent.admin("/config_dump?resource=dynamic_active_secrets").json["configs"]
    [roots] = [item["secret"] for item in dump if item["name"] == "ROOTCA"]
    return pki.certificates_in(b64decode(roots["validation_context"]["trusted_ca"]["inline_bytes"]))


def issuer_in(folder, **options):
    """An intermediate, under a root of its own."""
    issuer = pki.Authority(pki.Authority(key=pki.new_rsa_key()), **options)
    save(folder / "ca-cert.pem", pki.pem_of(issuer.certificate))
    save(folder / "ca-key.pem", pki.key_pem(issuer.key))
    save(folder / "root-cert.pem", pki.pem_of(issuer.root))
    return issuer
