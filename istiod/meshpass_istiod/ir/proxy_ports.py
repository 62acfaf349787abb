"""The ports that a sidecar has for itself, by Istio's convention."""

OUTBOUND_CAPTURE = 15001
INBOUND_CAPTURE = 15006
FIRST_UNPRIVILEGED = 1024
_HEALTH, _METRICS = 15021, 15090
ADMIN, STATUS = 15000, 15020

# Envoy takes no second listener for one of these on the wildcard address, even an unbound one.
WILDCARD_LISTENERS = frozenset({OUTBOUND_CAPTURE, INBOUND_CAPTURE, _HEALTH, _METRICS})
BOUND = WILDCARD_LISTENERS | {ADMIN, STATUS}
