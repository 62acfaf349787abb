import pytest

from meshpass._internal import settings
from meshpass._internal.errors import MeshpassError
from meshpass._internal.settings import Layer, Setting, Settings, layer_of


class Example(Settings):
    port = Setting("adminPort", settings.integer(1, 65535), "15000", "A port.")
    enabled = Setting("enabled", settings.boolean, "false", "A switch.")
    ratio = Setting("ratio", settings.fraction, "0.5", "A share.")
    wait = Setting("wait", settings.optional(settings.duration(at_least=1)), "", "A time.")
    kind = Setting("kind", settings.one_of("RSA", "ECDSA"), "RSA", "A choice.")


def test_later_layers_win_and_blank_is_unset():
    file = layer_of("file", {"admin_port": 1, "enabled": True, "ratio": 0.25, "wait": None})

    read = Example(file, Layer("shell", {"adminPort": " 2\n", "ratio": " ", "kind": "ecdsa"}))

    assert (read.port, read.enabled, read.ratio, read.wait) == (2, True, 0.25, None)
    assert read.kind == "ECDSA"
    assert read.origins["adminPort"] == "shell"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(("adminPort", "0"), ("adminPort", "1_0"), ("enabled", "maybe"), ("ratio", "nan")),
        *(("ratio", "1.1"), ("ratio", "0,5"), ("wait", "10ms"), ("kind", "DSA")),
    ],
)
def test_a_bad_value_is_named_with_its_origin(name, text):
    with pytest.raises(MeshpassError, match=f"{name} in shell is '{text}': expected"):
        Example(Layer("shell", {name: text}))


def test_help_gives_the_default():
    assert "adminPort (default 15000)\n      A port." in Example.describe()
