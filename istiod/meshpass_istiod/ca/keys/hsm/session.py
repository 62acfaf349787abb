"""A logged-in PKCS#11 session, which is opened again when it is lost. Only the worker has one."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import pkcs11
from pkcs11 import Attribute, KeyType, Mechanism, MechanismFlag, ObjectClass, TokenFlag
from pkcs11.util import ec

from meshpass._internal.files import stamp_of
from meshpass_istiod.ca.keys.hsm.messages import HsmError, PinRefusedError, Request
from meshpass_istiod.ca.keys.hsm.settings import HsmSettings
from meshpass_istiod.ca.keys.hsm.uri import Pkcs11Uri

_PIN_FILE = "MESHPASS_PKCS11_PIN_FILE"
_LONGEST_PIN = 1024


class Session:
    """Carries out requests on one token."""

    def __init__(self, settings: HsmSettings) -> None:
        self._settings = settings
        self._library: Any = None
        self._session: Any = None
        self._keys: dict[Pkcs11Uri, Any] = {}
        self._refused_pin: object = None

    def carry_out(self, request: Request) -> bytes:
        uri = Pkcs11Uri.of_key(request.key.encode(), "the request")
        if self._session and request.operation != "generate":
            with suppress(HsmError):  # the session may be stale, and a new one may work
                return self._try(request, uri)
        self.close()  # a key is made in a new session, as a second try could leave two
        return self._try(request, uri)

    def close(self) -> None:
        """A module finds a token that has come back only once it is initialized again."""
        session, library = self._session, self._library
        self._session, self._library, self._keys = None, None, {}
        if session:
            with suppress(pkcs11.PKCS11Error):
                session.close()
        if library:
            with suppress(pkcs11.PKCS11Error):
                library.finalize()

    def _try(self, request: Request, uri: Pkcs11Uri) -> bytes:
        try:
            if request.operation in ("generate", "destroy"):
                return self._write(request, uri)
            self._session = self._session or self._open(uri, writes=False)
            return self._sign(request, uri)
        except pkcs11.PKCS11Error as error:
            cause = ": ".join(filter(None, (type(error).__name__, str(error))))
            raise HsmError(f"the PKCS#11 module reports {cause}") from None

    def _sign(self, request: Request, uri: Pkcs11Uri) -> bytes:
        if uri not in self._keys:
            found = self._objects(uri, ObjectClass.PRIVATE_KEY)
            if len(found) != 1:
                raise HsmError(f"the token has {len(found) or 'no'} private keys that match")
            self._keys[uri] = found[0]
        key = self._keys[uri]
        if not hasattr(key, "sign"):
            raise HsmError("the key lacks the attribute CKA_SIGN")
        if request.operation == "sign-rsa":
            return bytes(key.sign(request.data, mechanism=Mechanism.SHA256_RSA_PKCS))
        digest = hashlib.sha256(request.data).digest()  # many tokens have only the raw mechanism
        return ec.encode_ecdsa_signature(key.sign(digest, mechanism=Mechanism.ECDSA))

    def _write(self, request: Request, uri: Pkcs11Uri) -> bytes:
        """Only this needs a session that may write, so a read-only token can still sign."""
        self.close()
        try:
            self._session = self._open(uri, writes=True)
            if request.operation == "generate":
                return self._generate(uri)
            for kind in (ObjectClass.PRIVATE_KEY, ObjectClass.PUBLIC_KEY):
                for item in self._objects(uri, kind):
                    item.destroy()
            return b""
        finally:
            self.close()

    def _generate(self, uri: Pkcs11Uri) -> bytes:
        curve = {Attribute.EC_PARAMS: ec.encode_named_curve_parameters("secp256r1")}
        parameters = self._session.create_domain_parameters(KeyType.EC, curve, local=True)
        public, _ = parameters.generate_keypair(
            id=os.urandom(16),
            label=(uri.get("object") or b"").decode(),
            store=True,
            capabilities=MechanismFlag.SIGN | MechanismFlag.VERIFY,
            private_template={
                Attribute.PRIVATE: True,
                Attribute.SENSITIVE: True,
                Attribute.EXTRACTABLE: False,
            },
        )
        return ec.encode_ec_public_key(public)

    def _objects(self, uri: Pkcs11Uri, kind: ObjectClass) -> list[Any]:
        wanted: dict[Attribute, object] = {Attribute.CLASS: kind}
        if label := uri.get("object"):
            wanted[Attribute.LABEL] = label.decode(errors="replace")
        if key_id := uri.get("id"):
            wanted[Attribute.ID] = key_id
        return list(self._session.get_objects(wanted))

    def _open(self, uri: Pkcs11Uri, *, writes: bool) -> Any:
        self._library = pkcs11.lib(self._settings.module)
        tokens = [token for token in self._tokens() if _matches(token, uri)]
        if not tokens:
            raise HsmError("the token is not present")
        if len(tokens) > 1:
            raise HsmError(f"{len(tokens)} tokens match", "Add serial=NUMBER to the URI.")
        [token] = tokens
        if not self._settings.pin_file:
            if token.flags & TokenFlag.LOGIN_REQUIRED:
                raise HsmError("the token needs a PIN", f"Set {_PIN_FILE}.")
            return token.open(rw=writes)
        path = Path(self._settings.pin_file)
        path = path / token.label if os.path.isdir(path) else path  # noqa: PTH112 (never raises)
        pin = _read_pin(path)
        # A token locks its user out after a few wrong PINs.
        if (attempt := (pin, stamp_of(path))) != self._refused_pin:
            try:
                return token.open(rw=writes, user_pin=pin)
            except (pkcs11.PinIncorrect, pkcs11.PinInvalid, pkcs11.PinLenRange):
                self._refused_pin = attempt
        raise PinRefusedError(
            f"the token refused the PIN in {_PIN_FILE}", "istiod tries again once the file changes."
        )

    def _tokens(self) -> list[Any]:
        tokens = []
        for slot in self._library.get_slots(token_present=True):
            with suppress(pkcs11.TokenNotPresent, pkcs11.TokenNotRecognised):
                tokens.append(slot.get_token())
        return [token for token in tokens if token.flags & TokenFlag.TOKEN_INITIALIZED]


def _matches(token: Any, uri: Pkcs11Uri) -> bool:
    actual = {
        "token": token.label.encode(),
        "manufacturer": token.manufacturer_id.encode(),
        "model": token.model.encode(),
        "serial": token.serial,
        "slot-id": b"%d" % token.slot.slot_id,
    }
    return all(actual[name] == value for name, value in uri.token.attributes)


def _read_pin(path: Path) -> str:
    """No error has the path, as the PIN itself may have been given in its place."""
    try:
        with path.open("rb") as file:
            pin = file.read(_LONGEST_PIN + 1).decode("utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise HsmError(f"cannot read the PIN in {_PIN_FILE}: {error.strerror}") from None
    except UnicodeDecodeError:
        pin = ""
    if not (0 < len(pin) < _LONGEST_PIN and pin.isprintable()):
        raise HsmError(f"the file in {_PIN_FILE} must hold the PIN as one line of UTF-8")
    return pin
