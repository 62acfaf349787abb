"""The `pkcs11:` URIs of RFC 7512. No error quotes one, as it may hold a PIN."""

import re
from dataclasses import dataclass
from typing import Self
from urllib.parse import quote, unquote_to_bytes

from meshpass._internal.errors import MeshpassError

SCHEME = "pkcs11:"

_OF_A_TOKEN = ("token", "manufacturer", "model", "serial", "slot-id")
_KNOWN = (*_OF_A_TOKEN, "object", "id", "type")
_LONGEST = 2048
_BAD_TEXT = re.compile(r"%(?![0-9a-fA-F]{2})|[\x00-\x1f\x7f]")
# A URI is stored and shared, so it may neither hold a secret nor make istiod load a library.
_LOCAL_ONLY = re.compile(r"\?|pin-(value|source)|module-(path|name)", re.IGNORECASE)


def is_uri(content: bytes) -> bool:
    return content.decode("utf-8-sig", "replace").lstrip().lower().startswith(SCHEME)


@dataclass(frozen=True)
class Pkcs11Uri:
    """Names a token, or a private key on one."""

    attributes: tuple[tuple[str, bytes], ...]

    @classmethod
    def of_key(cls, content: bytes, source: object) -> Self:
        try:
            uri = cls._parse(content.decode("utf-8-sig"), source)
        except UnicodeDecodeError:
            raise _invalid(source, "is not UTF-8") from None
        if not (uri.get("object") or uri.get("id")):
            raise _invalid(source, "names no key", "Add object=LABEL or id=ID.")
        return uri

    @classmethod
    def of_token(cls, text: str, source: object) -> Self:
        uri = cls._parse(text, source)
        if uri != uri.token:
            raise _invalid(
                source, "names a key", "Name only the token, as istiod makes the key itself."
            )
        return uri

    @classmethod
    def _parse(cls, text: str, source: object) -> Self:
        text = text.strip()
        if not text.lower().startswith(SCHEME):
            raise MeshpassError(f"{source} is not a URI such as {SCHEME}token=LABEL")
        if len(text) > _LONGEST:
            raise _invalid(source, f"is longer than {_LONGEST} characters")
        if _LOCAL_ONLY.search(text):
            raise _invalid(
                source,
                "has a query, a PIN or a module",
                "Give those to istiod in MESHPASS_PKCS11_PIN_FILE and MESHPASS_PKCS11_MODULE.",
            )
        if _BAD_TEXT.search(text) or not text.isprintable():
            raise _invalid(source, "has a line break, a control character or a stray %")
        found = _attributes_in(text[len(SCHEME) :], source)
        if found.get("type", b"private") != b"private":
            raise _invalid(source, "has a type other than private")
        if not found.get("slot-id", b"0").isdigit():
            raise _invalid(source, "has a slot-id that is not a decimal number")
        if found.keys().isdisjoint({"token", "serial", "slot-id"}):
            raise _invalid(source, "names no token", "Add token=LABEL or serial=NUMBER.")
        return cls(tuple((name, found[name]) for name in _KNOWN if name in found))

    def get(self, name: str) -> bytes | None:
        return dict(self.attributes).get(name)

    @property
    def token(self) -> Self:
        return type(self)(tuple(item for item in self.attributes if item[0] in _OF_A_TOKEN))

    def with_label(self, label: str) -> Self:
        return type(self)((*self.token.attributes, ("object", label.encode())))

    def __str__(self) -> str:
        return SCHEME + ";".join(f"{name}={quote(value, '')}" for name, value in self.attributes)


def _attributes_in(path: str, source: object) -> dict[str, bytes]:
    found: dict[str, bytes] = {}
    for number, part in enumerate(filter(None, path.split(";")), 1):
        name, _, value = part.partition("=")
        if name not in _KNOWN:
            remedy = f"Use {', '.join(_KNOWN)}."
            raise _invalid(source, f"has an unknown name in attribute {number}", remedy)
        if name in found or not value:
            raise _invalid(source, f"needs exactly one value for {name}")
        found[name] = unquote_to_bytes(value)
    return found


def _invalid(source: object, fault: str, remedy: str = "") -> MeshpassError:
    return MeshpassError(f"the PKCS#11 URI in {source} {fault}", remedy)
