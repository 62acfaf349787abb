import pytest

from meshpass._internal.spiffe_id import SpiffeId


def test_an_id_reads_and_prints_alike():
    uri = "spiffe://cluster.local/ns/shop/sa/web.v1"

    assert SpiffeId.parse(uri) == ("cluster.local", "shop", "web.v1")
    assert str(SpiffeId.parse(uri)) == uri


@pytest.mark.parametrize(
    "rest",
    [
        *("d", "D/ns/a/sa/b", "u@d/ns/a/sa/b", "d:1/ns/a/sa/b", "d/ns//sa/b", "d/ns/../sa/b"),
        *("d/ns/a/sa/b/", "d/ns/a/sa/b?c", "d/ns/a/sa/b%2Fc", "d/ns/a/sa/b\n", "d/ns/a/sa/é"),
    ],
)
def test_anything_but_a_workloads_id_is_refused(rest):
    with pytest.raises(ValueError, match="expected"):
        SpiffeId.parse(f"spiffe://{rest}")


def test_a_name_cannot_carry_another_path():
    with pytest.raises(ValueError, match="expected a name"):
        SpiffeId.of("cluster.local", "shop/sa/admin", "web")
