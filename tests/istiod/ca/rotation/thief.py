"""What someone can make from a copy of the CA's state."""

import shutil
import time

from cryptography import x509

from meshpass._internal import pem
from meshpass_istiod.authn.tokens import TokenKey
from meshpass_istiod.storage.state_directory import StateDirectory
from tests.support import pki
from tests.support.calls import sign_on


def token_from(folder, account="web"):
    return TokenKey.load(StateDirectory(folder)).create("shop", account, time.time(), 3600)


def copy_of(istiod):
    """As a backup has it."""
    ignored = shutil.ignore_patterns("*.sock", ".*")
    return shutil.copytree(istiod.state, istiod.folder / "copy", ignore=ignored)


def certificate_from(issuer, identity=pki.WEB):
    """Its key and chain."""
    key, name = pki.new_key(), x509.UniformResourceIdentifier(identity)
    leaf = issuer.issue(key.public_key(), [name], time.time(), 3600)
    return pki.key_pem(key), pem.encode([leaf, *issuer.intermediates])


def renew(istiod, pair):
    with istiod.channel(*pair) as channel:
        return sign_on(channel)
