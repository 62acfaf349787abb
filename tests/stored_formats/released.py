"""The files in `0.1.0/`, which that release's programs wrote under `tests/upgrade/record.py`.

Their keys guard nothing. The tests take the time from `RECORDED_AT`, so nothing expires.
"""

import json
import shutil
from pathlib import Path

from cryptography.hazmat.primitives.serialization import load_pem_private_key

from meshpass._internal import pem

FOLDER = Path(__file__).with_name("0.1.0")
RECORDED_AT = int((FOLDER / "recorded-at").read_text())
WEB, GUEST = (f"spiffe://cluster.local/ns/shop/sa/{name}" for name in ("web", "guest"))
NODE_ID = "sidecar~127.0.0.1~web.shop~shop.svc.cluster.local"


def content(name):
    return (FOLDER / name).read_bytes()


def fields(name):
    return json.loads(content(name))


def copied(name, folder):
    folder.mkdir(mode=0o700, exist_ok=True)
    Path(shutil.copy(FOLDER / name, folder)).chmod(0o600)
    return folder


def text_of(certificates):
    return pem.encode(certificates).decode()


def is_same_key(key, text):
    return key.private_numbers() == load_pem_private_key(text.encode(), None).private_numbers()
