"""Join tokens, and `meshpass-agent certs`."""

import time

from meshpass._internal.addresses import Address
from meshpass_istiod.admin.join_tokens import JoinRequest, create_in_state_directory
from meshpass_istiod.authn.grant import Grant
from tests.support import pki
from tests.support.programs import BIN, Program, run, save
from tests.support.waiting import until

QUICK_KEY = {"ECC_SIGNATURE_ALGORITHM": "ECDSA"}


def join_token(istiod, account="db", *, uses=1, lifetime=3600, address=None, **grant):
    """As `meshpass token create --join` makes it, without the cost of a process."""
    where, grant = Address.parse(address or istiod.address), Grant(**{"opens_xds": False, **grant})
    request = JoinRequest(where, "shop", account, lifetime, uses, grant)
    return create_in_state_directory(istiod.state, request).text


def expired_token(istiod):
    token, end = join_token(istiod, lifetime=0), int(time.time()) + 1
    until(lambda: time.time() > end, "the token to expire")
    return token


def create_command(*arguments):
    return run(
        "meshpass", "token", "create", "--namespace=shop", "--service-account=db", *arguments
    )


def tree_of(folder):
    """Everything in a folder, with what each file or link holds."""
    return {
        path: path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


class Certs(Program):
    """`meshpass-agent certs`, with a token file and an output folder of its own."""

    def __init__(self, world, token, *flags, **variables):
        folder = world.new_folder("certs")
        self.token_file, self.output = folder / "token", folder / "made/certs"
        self._flags = [f"--token-file={self.token_file}", f"--output={self.output}"]
        command = [BIN / "meshpass-agent", "certs", *self._flags, *flags]
        super().__init__(folder, command, QUICK_KEY | variables)
        world.keep(self)
        save(self.token_file, token)

    @property
    def leaf(self):
        return pki.certificates_in((self.output / "cert-chain.pem").read_bytes())[0]

    def once(self, *flags):
        arguments = ("certs", *self._flags, "--once", *flags)
        return run("meshpass-agent", *arguments, cwd=self.folder, variables=self.environment())

    def ask(self, command, *flags):
        return run("meshpass-agent", command, f"--output={self.output}", *flags, cwd=self.folder)

    def ready(self):
        done = self.ask("wait", "--periodMillis=50", "--timeoutSeconds=30")
        assert done.returncode == 0, done.stderr + self.log
        return self

    def renewed(self):
        before = self.leaf
        self.until(lambda: self.leaf != before, "a renewal")
        return self.leaf
