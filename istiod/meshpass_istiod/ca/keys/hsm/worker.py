"""The child process that holds a PKCS#11 session. It ends when istiod closes its input."""

import os
import signal
import sys

import msgspec

from meshpass_istiod.ca.keys.hsm.messages import HsmError, PinRefusedError, Reply, Request
from meshpass_istiod.ca.keys.hsm.settings import HsmSettings

_NO_LIBRARY = "the package python-pkcs11 is missing. Install meshpass[pkcs11]."


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # istiod still signs while it drains
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # what a module prints must not pass for a reply
    try:
        from meshpass_istiod.ca.keys.hsm.session import Session
    except ImportError:
        for _ in sys.stdin.buffer:
            replies.write(msgspec.json.encode(Reply(error=_NO_LIBRARY)) + b"\n")
        return
    session = Session(HsmSettings.of_process())
    for line in sys.stdin.buffer:
        try:
            reply = Reply(session.carry_out(msgspec.json.decode(line, type=Request)))
        except HsmError as error:
            reply = Reply(error=str(error), is_pin_refused=isinstance(error, PinRefusedError))
        except Exception as error:  # its text could quote the PIN
            reply = Reply(error=f"the PKCS#11 call failed with {type(error).__name__}")
        replies.write(msgspec.json.encode(reply) + b"\n")
    session.close()


if __name__ == "__main__":
    main()
