"""The worker's session, in this process."""

import pkcs11
import pytest

from meshpass_istiod.ca.keys.hsm.messages import HsmError, Request
from meshpass_istiod.ca.keys.hsm.session import Session
from meshpass_istiod.ca.keys.hsm.settings import HsmSettings
from tests.istiod.ca.hsm.softhsm import MODULE, PIN, SoftHsm
from tests.support.programs import save

pytestmark = pytest.mark.system

KEY = "pkcs11:token=mesh;object=ca"
SIGN = Request("sign-ecdsa", KEY, b"data")


@pytest.fixture
def hsm(tmp_path, monkeypatch):
    hsm = SoftHsm(tmp_path, "mesh")
    for name, value in hsm.variables.items():
        monkeypatch.setenv(name, value)
    return hsm


@pytest.fixture
def session(hsm):
    session = Session(HsmSettings.of_process())
    session.carry_out(Request("generate", KEY))
    yield session
    session.close()


def test_a_lost_session_is_opened_again_within_the_request(session):
    assert session.carry_out(SIGN)

    pkcs11.lib(MODULE).reinitialize()  # as when the HSM restarts

    assert session.carry_out(SIGN)


def test_a_wrong_pin_is_tried_only_once(hsm, session, monkeypatch):
    """More tries would lock the token."""
    logins, tokens = [], session._tokens

    class Counting:
        def __init__(self, token):
            self._token = token

        def __getattr__(self, name):
            logins.extend([name] * (name == "open"))
            return getattr(self._token, name)

    monkeypatch.setattr(session, "_tokens", lambda: [*map(Counting, tokens())])
    save(hsm.pins / "mesh", "mistyped")
    for _ in range(3):
        with pytest.raises(HsmError, match="refused the PIN"):
            session.carry_out(SIGN)

    assert len(logins) == 1
    save(hsm.pins / "mesh", f"{PIN}-mesh\r\n")
    assert session.carry_out(SIGN)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("MESHPASS_PKCS11_PIN_FILE", PIN, "cannot read the PIN in MESHPASS_PKCS11_PIN_FILE"),
        ("MESHPASS_PKCS11_PIN_FILE", "", "the token needs a PIN"),
        ("MESHPASS_PKCS11_PIN_FILE", "/dev/null", "one line"),
        ("MESHPASS_PKCS11_MODULE", "/no/module.so", "/no/module.so"),
    ],
)
def test_a_wrong_setting_is_named(hsm, monkeypatch, name, value, cause):
    monkeypatch.setenv(name, value)
    session = Session(HsmSettings.of_process())
    with pytest.raises(HsmError, match=cause) as caught:
        session.carry_out(SIGN)
    session.close()

    assert PIN not in str(caught.value)
