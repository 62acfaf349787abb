"""The variables that say how this process reaches an HSM."""

import os
from typing import Self

from meshpass._internal.errors import MeshpassError
from meshpass._internal.settings import Layer, Setting, Settings, duration
from meshpass_istiod.ca.keys.hsm.uri import Pkcs11Uri


def _token(text: str) -> Pkcs11Uri | None:
    try:
        return Pkcs11Uri.of_token(text, "it") if text else None
    except MeshpassError as error:
        raise ValueError(str(error)) from None


class HsmSettings(Settings):
    module = Setting(
        "MESHPASS_PKCS11_MODULE", str, "", "The path of the PKCS#11 library of the CA's HSM."
    )
    pin_file = Setting(
        "MESHPASS_PKCS11_PIN_FILE",
        str,
        "",
        "The file with the token's user PIN, or a directory with a file for each token's label.",
        private=True,  # the PIN itself may have been put here by mistake
    )
    token = Setting(
        "MESHPASS_PKCS11_TOKEN",
        _token,
        "",
        "The pkcs11: URI of the token on which istiod makes the key of a self-signed root.",
        private=True,
    )
    timeout = Setting(
        "MESHPASS_PKCS11_TIMEOUT",
        duration(at_least=1),
        "10s",
        "How long istiod waits for the HSM before it gives up on the session.",
    )

    @classmethod
    def of_process(cls) -> Self:
        return cls(Layer("the environment", os.environ))
