from envoy.type.v3.http_status_pb2 import StatusCode

from meshpass_istiod.config.mesh import providers


def test_status_on_error_takes_exactly_the_final_statuses_that_envoy_has():
    assert {str(code) for code in StatusCode.values() if code >= 200} == providers._STATUSES
