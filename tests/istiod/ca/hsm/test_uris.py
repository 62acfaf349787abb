"""What a `pkcs11:` URI may say, and how it is stored."""

import json

import pytest

from meshpass._internal.errors import MeshpassError
from meshpass._internal.settings import Layer
from meshpass_istiod.ca.keys.hsm.key import HsmKey
from meshpass_istiod.ca.keys.hsm.settings import HsmSettings
from meshpass_istiod.ca.keys.hsm.uri import Pkcs11Uri, is_uri
from meshpass_istiod.ca.keys.issuer import Issuer
from meshpass_istiod.ca.keys.keyring import Keyring
from meshpass_istiod.ca.keys.keyring_format import decode_keyring, encode_keyring
from meshpass_istiod.ca.rotation.orders import Order
from tests.support import pki

KEY = b"pkcs11:token=mesh;object=ca"


def test_a_uri_as_p11tool_prints_it_and_an_editor_saves_it():
    text = b"\xef\xbb\xbfpkcs11:model=SoftHSM%20v2;serial=1f;token=a%3Bb;id=%00%FF;type=private\r\n"
    uri = Pkcs11Uri.of_key(text, "ca-key.pem")

    assert is_uri(text)
    assert (uri.get("token"), uri.get("id")) == (b"a;b", b"\x00\xff")
    assert Pkcs11Uri.of_key(str(uri).encode(), "") == uri
    assert str(uri.token) == "pkcs11:token=a%3Bb;model=SoftHSM%20v2;serial=1f"


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (KEY + b"?pin-value=s3cret", "MESHPASS_PKCS11_PIN_FILE"),
        (KEY + b"&pin-value=s3cret", "MESHPASS_PKCS11_PIN_FILE"),
        (KEY + b"?module-path=/s3cret.so", "MESHPASS_PKCS11_MODULE"),
        (KEY + b";s3cret", "unknown name in attribute 3"),
        (KEY + b"\ns3cret", "line break"),
        (KEY + b";object=s3cret", "exactly one value for object"),
        (KEY + b";id=%s3cret", "stray %"),
        (KEY + b";type=cert", "other than private"),
        (KEY + b";slot-id=s3cret", "decimal"),
        (KEY + b"\xff", "not UTF-8"),
        (KEY + b"s3cret" * 400, "longer than"),
        (b"pkcs11:token=s3cret", "names no key"),
        (b"pkcs11:object=s3cret", "names no token"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_uri_is_refused_and_never_quoted(text, fault):
    with pytest.raises(MeshpassError, match=fault) as caught:
        Pkcs11Uri.of_key(text, "ca-key.pem")

    assert "ca-key.pem" in str(caught.value)
    assert "s3cret" not in str(caught.value)


def test_the_variable_is_not_quoted_either():
    variables = {"MESHPASS_PKCS11_TOKEN": "pkcs11:token=mesh?pin-value=s3cret"}
    with pytest.raises(MeshpassError, match="MESHPASS_PKCS11_TOKEN") as caught:
        HsmSettings(Layer("the environment", variables))

    assert "s3cret" not in str(caught.value)


def test_only_what_names_an_hsm_has_a_version_that_the_last_release_refuses():
    root = pki.Authority()
    in_hsm = Keyring(Issuer.of_root(root.certificate, HsmKey.of(KEY, root.certificate, "")))
    in_software = Keyring(Issuer.of_root(root.certificate, root.key))

    assert decode_keyring(encode_keyring(in_hsm), "") == in_hsm != in_software
    assert [json.loads(encode_keyring(x))["version"] for x in (in_software, in_hsm)] == [1, 3]
    assert [Order.new(1, None, key).version for key in ("", "pkcs11:token=mesh")] == [1, 3]


async def test_no_code_can_wait_for_an_hsm_on_the_event_loop():
    with pytest.raises(RuntimeError, match="would block the event loop"):
        HsmKey.of(KEY, pki.Authority().certificate, "").sign(b"")
