"""The webhook that keeps Helm and the chart's autoscalers from contending for a replica count."""

from meshpass_istiod.inject.admission import AdmissionRequest, Admitted


def keep_count(request: AdmissionRequest) -> Admitted:
    """It refuses nothing. The chart sends it only the Deployments that it gave an autoscaler."""
    match request.object, request.old_object:
        case {"kind": "Scale"}, _:
            # If the autoscaler owned the count, every revision that names one would conflict.
            return Admitted(patch=[{"op": "add", "path": "/metadata/managedFields", "value": []}])
        case (
            {"metadata": {"annotations": {"meshpass.io/autoscaled": "true"}}},
            {"spec": {"replicas": int(running)}},
        ):
            # A stored revision has the count of its own day, which may be too few for the load.
            return Admitted(patch=[{"op": "add", "path": "/spec/replicas", "value": running}])
    return Admitted()
