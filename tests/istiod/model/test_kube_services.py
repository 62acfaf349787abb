from meshpass_istiod.model.kube_services import warnings_about_service


def test_a_services_field_that_has_no_effect_is_reported():
    metadata = {"namespace": "shop", "name": "api", "creationTimestamp": "2026-01-01T00:00:00Z"}
    spec = {"sessionAffinity": "ClientIP", "internalTrafficPolicy": "Cluster"}

    found = warnings_about_service({"metadata": metadata, "spec": spec})

    assert list(map(str, found)) == [
        "Service shop/api: spec.sessionAffinity: not supported, and has no effect"
    ]
