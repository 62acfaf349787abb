from meshpass_istiod.model.kube_services import definition_of_service


def test_a_services_field_that_has_no_effect_is_reported(caplog):
    metadata = {"namespace": "shop", "name": "api", "creationTimestamp": "2026-01-01T00:00:00Z"}
    spec = {"sessionAffinity": "ClientIP", "internalTrafficPolicy": "Cluster"}

    definition_of_service({"metadata": metadata, "spec": spec}, "cluster.local")

    assert caplog.messages == [
        "Service shop/api: spec.sessionAffinity: not supported, and has no effect"
    ]
