"""One identity cannot fill the ledger, without which no rotation takes a step."""

import secrets

import pytest

from meshpass_istiod.ca.ledger import MANY, PLACE, Leaf, Ledger, WorkloadInstance
from meshpass_istiod.storage import documents
from meshpass_istiod.storage.state_directory import StateDirectory
from tests.support import pki

VM = WorkloadInstance("spiffe://cluster.local/ns/shop/sa/vm", "", "sidecar~10.0.0.1~vm.shop~shop")
POD = WorkloadInstance(pki.WEB, "web-1", "")


def leaf(issued, expiry):
    return Leaf(issued, issued, expiry, "root", frozenset({"root"}))


async def verify_that_made_up_instances_are_folded(document, count):
    ledger, reader = (Ledger(document, lambda *_: True) for _ in range(2))
    for instance in (VM, POD):
        ledger.note_leaf(instance, leaf(1, 10))
        ledger.note_answer(instance, 7)
    for number in range(count):
        ledger.note_leaf(
            WorkloadInstance(pki.WEB, "", secrets.token_urlsafe(150)), leaf(number, 9e4 - number)
        )
        ledger.note_answer(WorkloadInstance(pki.WEB, "", secrets.token_urlsafe(150)), 7)

    with pytest.raises(documents.TooLargeError, match="ledger"):
        await ledger.sync()
    await ledger.sync()
    await reader.sync()

    expiries = {instance: item.expiry for instance, item in reader.known.leaves.items()}
    assert expiries == {VM: 10, POD: 10, WorkloadInstance(pki.WEB, "", MANY): 9e4}
    assert reader.known.answered == {VM, POD}


async def test_a_file_is_never_written_larger_than_can_be_read(tmp_path, monkeypatch):
    monkeypatch.setattr(documents, "_MAX_FILE_BYTES", 10_000)
    document = documents.FileDocument(StateDirectory(tmp_path), PLACE.key)

    await verify_that_made_up_instances_are_folded(document, 50)
