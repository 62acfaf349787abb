"""What istiod and the process that holds its PKCS#11 session say, as lines of JSON."""

from typing import Literal

import msgspec

from meshpass._internal.errors import MeshpassError

Operation = Literal["sign-ecdsa", "sign-rsa", "generate", "destroy"]


class HsmError(MeshpassError):
    """The HSM cannot be used now. A later try may succeed."""


class PinRefusedError(HsmError):
    """The worker remembers it, and must live on: a new one would try that PIN again."""


class Request(msgspec.Struct):
    operation: Operation
    key: str  # its URI
    data: bytes = b""


class Reply(msgspec.Struct):
    result: bytes = b""  # a signature or a public key, in DER
    error: str = ""
    is_pin_refused: bool = False
