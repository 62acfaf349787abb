"""A switch of Istio's istiod is reported unless it asks for what Meshpass does anyway."""

import pytest

from meshpass._internal.compatibility import names

# Istio 1.29.6's defaults for the unsupported PILOT_* switches.
ON = """ENABLE_ALPN_FILTER ENABLE_CA_CRL ENABLE_IP_AUTOALLOCATE ENABLE_K8S_SELECT_WORKLOAD_ENTRIES
    ENABLE_METADATA_EXCHANGE ENABLE_MONGO_FILTER ENABLE_SERVICEENTRY_SELECT_PODS
    ENABLE_TELEMETRY_LABEL ENABLE_WORKLOAD_ENTRY_HEALTHCHECKS ENABLE_XDS_IDENTITY_CHECK
    ENDPOINT_TELEMETRY_LABEL SPAWN_UPSTREAM_SPAN_FOR_GATEWAY UNIFIED_SIDECAR_SCOPE
    ENABLE_ABSOLUTE_FQDN_VHOST_DOMAIN"""
OFF = """ALLOW_SIDECAR_SERVICE_INBOUND_LISTENER_MERGE DISABLE_MX_ALPN ENABLE_AGENTGATEWAY
    ENABLE_AMBIENT ENABLE_ANALYSIS ENABLE_EDS_FOR_HEADLESS_SERVICES ENABLE_MYSQL_FILTER
    ENABLE_NODE_UNTAINT_CONTROLLERS ENABLE_PERSISTENT_SESSION_FILTER ENABLE_QUIC_LISTENERS
    ENABLE_REDIS_FILTER FILTER_GATEWAY_CLUSTER_CONFIG HTTP10 SEND_UNHEALTHY_ENDPOINTS
    SIDECAR_USE_REMOTE_ADDRESS SKIP_VALIDATE_TRUST_DOMAIN"""
# Meshpass behaves as if these had the other value.
INVERTED = """ENABLE_ALPN_FILTER ENABLE_METADATA_EXCHANGE ENABLE_MONGO_FILTER ENABLE_TELEMETRY_LABEL
    ENDPOINT_TELEMETRY_LABEL DISABLE_MX_ALPN SEND_UNHEALTHY_ENDPOINTS"""
DEFAULTS = dict.fromkeys(ON.split(), True) | dict.fromkeys(OFF.split(), False)


def is_reported(name, value):
    return names("istiod", "variables")[name].is_unmet_by(value)


@pytest.mark.parametrize(("name", "default"), DEFAULTS.items())
def test_only_the_value_that_meshpass_does_not_follow_is_reported(name, default):
    followed = default != (name in INVERTED.split())

    assert not is_reported(f"PILOT_{name}", followed)
    assert is_reported(f"PILOT_{name}", not followed)


def test_a_limit_on_accepts_is_reported_as_listeners_have_none():
    assert is_reported("MAX_CONNECTIONS_PER_SOCKET_EVENT_LOOP", "1")
    assert not is_reported("MAX_CONNECTIONS_PER_SOCKET_EVENT_LOOP", "0")
