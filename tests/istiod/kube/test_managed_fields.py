from meshpass_istiod.kube.managed_fields import as_applied_by


def test_an_owners_part_has_its_fields_and_nobody_elses():
    identity = {"name": "one", "resourceVersion": "7"}
    item = {
        "kind": "Thing",
        "metadata": identity | {"labels": {"own": "1", "other": "2"}, "finalizers": ["a", "b"]},
        "hooks": [
            {"name": "x", "client": {"url": "u", "caBundle": "c"}, "rules": [{"verb": "get"}]},
            {"name": "y", "policy": "Fail"},
            {"name": "z", "policy": "Fail"},
        ],
    }
    fields = {
        "f:metadata": {"f:labels": {"f:own": {}}, "f:finalizers": {'v:"b"': {}}},
        "f:hooks": {
            'k:{"name":"x"}': {".": {}, "f:name": {}, "f:client": {"f:url": {}}, "f:rules": {}},
            'k:{"name":"z"}': {},
        },
    }

    assert as_applied_by({"apiVersion": "v1", "fieldsV1": fields}, item) == {
        "apiVersion": "v1",
        "kind": "Thing",
        "metadata": identity | {"labels": {"own": "1"}, "finalizers": ["b"]},
        "hooks": [{"name": "x", "client": {"url": "u"}, "rules": [{"verb": "get"}]}, {"name": "z"}],
    }
