import pytest

from meshpass._internal.addresses import Address, is_loopback, listen
from meshpass._internal.errors import MeshpassError


@pytest.mark.parametrize(("text", "host"), [(":80", ""), ("a.b:80", "a.b"), ("[::1]:80", "::1")])
def test_an_address_reads_and_prints_alike(text, host):
    assert Address.parse(text) == (host, 80)
    assert str(Address(host, 80)) == text


@pytest.mark.parametrize(
    "text",
    ["80", "a:", "a:65536", "::1:80", "[:::]:80", "[1.2.3.4]:80", "http://a:80", ":80", "a:0"],
)
def test_a_bad_remote_address_is_refused(text):
    with pytest.raises(ValueError, match="expected"):
        Address.parse_remote(text)


def test_only_loopback_is_loopback():
    assert all(map(is_loopback, ["localhost", "127.9.9.9", "::1", "::ffff:127.0.0.1"]))
    assert not any(map(is_loopback, ["", "0.0.0.0", "localhost.example", "unix:/tmp/0"]))


def test_a_port_in_use_names_its_setting():
    with (
        listen(Address("127.0.0.1", 0), "--first") as first,
        pytest.raises(MeshpassError, match=r"already in use.*--second"),
    ):
        listen(Address(*first.getsockname()), "--second")
